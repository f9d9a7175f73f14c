"""A large model with one feature, from its sections or its file to a few paths."""

import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import gillespie_dask as gd
from benchmarks.features.rows import Pair, Work, add_row, district, district_sections, row, running

TIMES = range(0, 29, 7)
PATHS = 8
STEPS = {"method": "binomial", "dt": 0.5}
PLAIN = "a plain model with an axis"


def _work(sections: dict[str, Any], **options: Any) -> Work:
    options = {"replicates": PATHS, "times": TIMES} | options
    return lambda: running(gd.Model(**sections), **options)()


def _plain(places: int, **options: Any) -> Work:
    return _work(district_sections(places), **options)


def _infection(rate: str) -> dict[str, str]:
    return {"infection[place]": f"S[place] -> I[place] @ {rate} * S[place] / 200"}


def flat_sections(places: int, factor: str = "1") -> dict[str, Any]:
    """Return the district written out without an axis, as an imported model is."""
    sections = {"species": {}, "parameters": {"gamma": 0.14, "omega": 0.028}, "reactions": {}}
    for n in range(places):
        sections["species"] |= {f"S{n}": 80, f"I{n}": 20, f"R{n}": 100}
        sections["parameters"] |= {f"beta{n}": 0.35 + n * 1e-6, f"open{n}": int(n % 10 > 0)}
        rate = f"{factor.format(n=n)} * beta{n} * S{n} * I{n} / 200"
        sections["reactions"] |= {
            f"infection{n}": f"S{n} -> I{n} @ {rate}",
            f"recovery{n}": f"I{n} -> R{n} @ gamma * I{n}",
            f"waning{n}": f"R{n} -> S{n} @ omega * R{n}",
        }
    return sections


def _flat(factor: str, options: dict[str, Any], places: int) -> Pair:
    return _work(flat_sections(places, factor), **options), _work(flat_sections(places), **options)


for _name, _factor in {
    "pruned": "open{n}",
    "gated": "(S{n} >= 2 and I{n} < 150)",
    "saturating": "min(1, 40 / (1 + I{n}))",
}.items():
    for _suffix, _options in {"": {}, "_in_steps": STEPS}.items():
        _prepare = partial(_flat, _factor, _options)
        add_row(f"flat_{_name}{_suffix}", _prepare, 50, "places", "a plain flat model")


@row(50, "places", PLAIN)
def flat(places: int) -> Pair:
    return _work(flat_sections(places)), _plain(places)


def _from_file(suffix: str, places: int) -> Pair:
    sections = flat_sections(places)
    gd.Model(**sections).save(path := Path(f"flat{places}.{suffix}"))
    return lambda: running(gd.load(path), PATHS, times=TIMES)(), _work(sections)


def _saving(suffix: str, places: int) -> Pair:
    sections = flat_sections(places)
    return lambda: gd.Model(**sections).save(f"saved.{suffix}"), lambda: gd.Model(**sections)


for _suffix in ["yaml", "json"] + (["xml"] if find_spec("libsbml") else []):
    add_row(f"load_{_suffix}", partial(_from_file, _suffix), 50, "places", "its sections")
    add_row(f"save_{_suffix}", partial(_saving, _suffix), 50, "places", "building it")


def _load_antimony(places: int) -> Pair:
    sections = flat_sections(places)
    lines = [f"{name}: {text.replace(' @', ';')}" for name, text in sections["reactions"].items()]
    for name, value in (sections["species"] | sections["parameters"]).items():
        lines.append(f"{name} = {value}")
    text = "\n".join(lines).replace("gamma", "recovers")
    program = "import antimony as a, sys; a.loadAntimonyString(sys.stdin.read()); a.getSBMLString()"
    return (
        lambda: gd.loads(text, "antimony"),
        lambda: subprocess.run([sys.executable, "-c", program], input=text, text=True, check=True),
    )


if find_spec("antimony"):
    add_row("load_antimony", _load_antimony, 20, "places", "its library's translation")


@row(50, "places", "its sections")
def load_bionetgen(places: int) -> Pair:
    blocks = {"parameters": ["beta 0.00175", "recovers 0.14", "omega 0.028"]}
    blocks |= {"species": [], "reactions": []}
    for n in range(places):
        s, i, r = range(3 * n + 1, 3 * n + 4)
        blocks["species"] += [f"S{n}() 80", f"I{n}() 20", f"R{n}() 100"]
        blocks["reactions"] += [f"{s},{i} {i},{i} beta", f"{i} {r} recovers", f"{r} {s} omega"]
    lines = []
    for name, entries in blocks.items():
        numbered = [f"{number} {entry}" for number, entry in enumerate(entries, 1)]
        lines += [f"begin {name}", *numbered, f"end {name}"]
    text = "\n".join(lines)
    return (
        lambda: running(gd.loads(text, "net"), PATHS, times=TIMES)(),
        _work(flat_sections(places)),
    )


def _from_op_system(places: int) -> Pair:
    import op_system

    sections = flat_sections(2 * places // 3)  # which has as many reactions
    spec = {
        "kind": "transitions",
        "axes": [{"name": "place", "coords": [f"p{number}" for number in range(places)]}],
        "state": ["S[place]", "I[place]"],
        "transitions": [
            {"name": "infect", "from": "S[place]", "to": "I[place]", "rate": "beta * I[place]"},
            {"name": "recover", "from": "I[place]", "to": "S[place]", "rate": "gamma"},
        ],
    }
    inputs = {
        "parameters": {"beta": 0.002, "gamma": 0.14},
        "initial": {"S": [80] * places, "I": [20] * places},
    }
    return (
        lambda: gd.from_op_system(op_system.compile_spec(spec), **inputs),
        lambda: (op_system.compile_spec(spec), gd.Model(**sections)),
    )


if find_spec("op_system"):
    add_row("from_op_system", _from_op_system, 20, "places", "its compiling, and a flat model")


def _by_place_and_day(places: int) -> dict[str, Any]:
    index = pd.MultiIndex.from_product([range(29), district(places).axes["place"]])
    table = pd.DataFrame({"beta": np.random.default_rng(1).uniform(0.3, 0.4, len(index))}, index)
    table.to_csv(f"beta{places}.csv", index_label=["day", "place"])
    return {"table": f"beta{places}.csv", "time": "day", "value": "beta"}


def _features(places: int) -> dict[str, tuple[dict[str, Any], dict[str, Any]]]:
    """Return each feature's changes to the model, and its keywords for the ensemble."""
    sources = np.arange(places).repeat(3)
    targets = (sources + np.tile([1, 7, 23], places)) % places
    roads = pd.DataFrame({"a": sources, "b": targets, "share": 0.01})
    roads[["a", "b"]] = "p" + roads[["a", "b"]].astype(str)
    matrix = {"M[place, place]": {"table": roads, "from": "a", "to": "b", "value": "share"}}
    travel = {"travel[p in place, q in place]": "I[p] -> I[q] @ M[p, q] * I[p]"}
    register = {"table": roads.assign(day=sources % 28 + 0.5, heads=1), "time": "day"}
    register |= {"from": "a", "to": "b", "count": "heads", "move": ["S", "I", "R"]}
    series = _by_place_and_day(places)
    varying = _infection("contact[place] * I[place]")
    force = _infection("beta * (I[place] + sum(M[place, q] * I[q] for q in place))")
    linear = series | {"between": "linear"}
    dose = {"S[place]": "max(S[place] - 1, 0)"}
    return {
        "series": ({"parameters": {"contact[place]": series}, "reactions": varying}, {}),
        "linear_series": ({"parameters": {"contact[place]": linear}, "reactions": varying}, {}),
        "recorded_series": (
            {"parameters": {"contact[place]": series}, "reactions": varying},
            {"record": ["I", "contact"]},
        ),
        "cosine": ({"reactions": _infection("beta * (1 + 0.2 * cos(time / 3)) * I[place]")}, {}),
        "force": ({"parameters": matrix, "reactions": force}, {}),
        "movement": ({"parameters": matrix, "reactions": travel}, {"record": ["I", "travel"]}),
        "register": ({"events": {"trade": register}}, {}),
        "timed_events": ({"events": {"dose[place]": {"every": 7, "set": dose}}}, {}),
        "triggers": ({"events": {"alarm[place]": {"when": "I[place] > 25", "set": dose}}}, {}),
        "reports": (
            {"observations": {"cases[place]": "poisson(rho * infection[place])"}},
            {"record": ["cases"]},
        ),
        "peaks": ({}, {"peaks": ["I"]}),
        "peak_of_total": ({"definitions": {"ill": "sum(I)"}}, {"peaks": ["ill"]}),
        "weekends": ({"reactions": _infection("beta * (1 - (time % 7 > 5) / 4) * I[place]")}, {}),
        "flows": ({"reactions": {"dose[place]": "S[place] -> R[place] @ 1 * (S[place] > 0)"}}, {}),
        "capacity": ({"reactions": _infection("beta * I[place] * (sum(I) < 1e6)")}, {}),
        "swept_array": ({}, {"sweep": {"S": {"few": 70, "more": 80}}, "replicates": PATHS // 2}),
        "stop": ({}, {"stop_when": "sum(I) == 0"}),
        "summary": ({}, {"keep": "summary"}),
    }


def _with_feature(name: str, method: dict[str, Any], places: int) -> Pair:
    changes, options = _features(places)[name]
    return _work(district_sections(places, **changes), **options, **method), _plain(
        places, **method
    )


for _name in (
    "series", "linear_series", "recorded_series", "cosine", "force", "movement", "register",
    "timed_events", "triggers", "reports", "peaks", "peak_of_total", "weekends", "flows",
    "capacity", "swept_array", "stop", "summary",
):  # fmt: skip
    add_row(_name, partial(_with_feature, _name, {}), 50, "places", PLAIN)
    add_row(f"{_name}_in_steps", partial(_with_feature, _name, STEPS), 50, "places", "the same")


for _name in ("series", "force", "movement", "register", "triggers", "capacity", "stop"):
    _prepare = partial(_with_feature, _name, {"method": "tau"})
    add_row(f"{_name}_in_leaps", _prepare, 50, "places", "the same")


def _dense_contacts(method: dict[str, Any], places: int) -> Pair:
    contacts = np.random.default_rng(1).uniform(0, 2 / places, (places, places))
    force = _infection("beta * sum(C[place, q] * I[q] for q in place)")
    sections = district_sections(places, parameters={"C[place, place]": contacts}, reactions=force)
    return _work(sections, **method), _plain(places, replicates=PATHS * places // 8, **method)


for _suffix, _options in {"": {}, "_in_steps": STEPS}.items():
    _against = "a plain one, with a path for each place"
    add_row(f"dense{_suffix}", partial(_dense_contacts, _options), 16, "places", _against)


@row(50, "places", "an exact method")
def steps(places: int) -> Pair:
    return _plain(places, **STEPS), _plain(places)


@row(20, "places", "an exact method")
def leaps(places: int) -> Pair:
    return _plain(places, method="tau"), _plain(places)


@row(20, "places", "the same places apart")
def leaps_with_one_small_place(places: int) -> Pair:
    sizes = np.array([1] + [1000] * (places - 1))
    initial = {"S": 80 * sizes, "I": 20 * sizes, "R": 100 * sizes}
    rate = "beta * S[place] * I[place] / (S[place] + I[place] + R[place])"
    reactions = {"infection[place]": f"S[place] -> I[place] @ {rate}"}

    def leaping(chosen: slice) -> Work:
        counts = {name: values[chosen] for name, values in initial.items()}
        sections = district_sections(len(sizes[chosen]), reactions=reactions)
        return _work(sections, method="tau", initial=counts)

    small, others = leaping(slice(1)), leaping(slice(1, None))
    return leaping(slice(None)), lambda: (small(), others())


@row(50, "places", "the rejection method")
def nodes(places: int) -> Pair:
    return _plain(places, method="nodes"), _plain(places, method="rejection")


@row(50, "places", "an ensemble of that one path")
def single_path(places: int) -> Pair:
    model = district(places)
    record = ["I[p0]"]
    return (
        lambda: gd.simulate(model, t_end=28, seed=1, record=record),
        running(model, 1, times=TIMES, record=record),
    )


@row(50, "places", "a run from the start")
def continued(places: int) -> Pair:
    model = district(places)
    past = running(model, PATHS, times=[1])()
    return (
        lambda: running(model, None, start=past.gillespie.states(), times=TIMES[1:])(),
        running(model, PATHS, times=TIMES),
    )
