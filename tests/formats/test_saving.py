import dataclasses
import os
import re

import libsbml
import numpy as np
import pytest
from click.testing import CliRunner
from importing import rates, slopes, value
from random_models import random_model

import gillespie_dask as gd
from gillespie_dask.cli.main import main
from gillespie_dask.model.network.flat import written_out
from gillespie_dask.model.network.network import Network
from gillespie_dask.model.saving.sbml import support

EXTENSIONS = [".yaml", ".json", ".xml"]
DECAY = {"species": {"A[i]": 5}, "axes": {"i": 1}, "reactions": {"r": "A[0] -> 0 @ 0.5 * A[0]"}}


def saved(model, path):
    model.save(path)
    return path


def as_other_tools_see_it(path, **options):
    text = re.sub("<annotation>.*</annotation>", "", path.read_text("utf-8"))
    return gd.loads(text, "sbml", **options)


def assert_valid(path):
    document = libsbml.readSBMLFromFile(str(path))
    document.setConsistencyChecks(libsbml.LIBSBML_CAT_UNITS_CONSISTENCY, False)
    document.setConsistencyChecks(libsbml.LIBSBML_CAT_MODELING_PRACTICE, False)
    assert document.checkConsistency() == 0, document.getErrorLog().toString()


def paths(model):
    times = np.linspace(0, 2.5, 11)
    # One of the random models grows without bound.
    ensemble = gd.Ensemble(
        model, times=times, replicates=8, seed=1, method="direct", max_events=500
    )
    return ensemble.run(engine="numpy").counts.values


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_a_saved_model_loads_as_itself(extension, examples, tmp_path):
    for model in [*map(gd.load, examples.glob("*.yaml")), *map(random_model, range(12))]:
        loaded = gd.load(saved(model, tmp_path / f"model{extension}"))
        assert loaded == model
        assert loaded.to_dict() == model.to_dict()


@pytest.mark.parametrize("seed", range(16))
def test_the_sbml_alone_is_valid_and_gives_the_same_paths(seed, tmp_path):
    model = random_model(seed)
    path = saved(model, tmp_path / "model.sbml")
    assert_valid(path)
    np.testing.assert_array_equal(paths(as_other_tools_see_it(path)), paths(model))


GROWING = {
    "axes": {"side": ["in", "out"]},
    "species": {"P": 4},
    "variables": {
        "volume": {"initial": "P / 2", "rate": "growth * volume * (time < 2)"},
        "charge[side]": {"initial": [-1.5, 0], "rate": ["P - charge[side]", 0]},
    },
    "parameters": {"growth": 0.5},
    "reactions": {"make": "0 -> P @ 3 * volume * (time < volume)"},
    "events": {"divide": {"when": "volume >= 3", "set": {"volume": "volume / 2"}}},
}


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_a_model_with_variables_loads_as_itself(extension, tmp_path):
    for model in (gd.Model(**GROWING), gd.Model(variables={"x": {"initial": 1, "rate": "-x"}})):
        loaded = gd.load(saved(model, tmp_path / f"model{extension}"))
        assert (loaded, loaded.to_dict()) == (model, model.to_dict())


def test_in_the_sbml_alone_variables_have_rate_rules(tmp_path):
    path = saved(gd.Model(**GROWING), tmp_path / "model.xml")
    assert_valid(path)
    plain = as_other_tools_see_it(path)
    assert plain.variables == {"volume": 2, "charge_in": -1.5, "charge_out": 0}
    assert slopes(plain) == {"volume": 1, "charge_in": 5.5, "charge_out": 0}
    assert slopes(plain, time=2)["volume"] == 0
    assert rates(plain) == {"make": 6}
    # The rate's jump is marked for other simulators; `time < volume` has no fixed time.
    assert list(plain.to_dict()["events"]) == ["divide", "jump_1"]


def test_yaml_reads_as_a_person_would_write_it(tmp_path):
    text = (
        "axes:\n  age: [child, adult]\n"
        "species:\n  S[age]: [4, 5]\n"
        "parameters:\n  β: 0.3\n"
        "reactions:\n  die[age]: S[age] -> 0 @ mass_action(β)\n"
    )
    assert saved(gd.loads(text, "yaml"), tmp_path / "model.YML").read_text("utf-8") == text


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_any_label_survives(extension, tmp_path):
    labels = ["a\tb", "line\nbreak", "\x01", "\ud800", "]]>", "", " x", "0x1", "2020-01-01", 1e-5]
    model = gd.Model(axes={"i": labels}, species={"A[i]": 1})
    assert gd.load(saved(model, tmp_path / f"model{extension}")).axes == model.axes


def test_ids_are_readable_and_numbers_exact(tmp_path):
    numbers = {"β": 0.1 + 0.2, "é 1": 1e-300, "e_1": 1.7e308}
    model = gd.Model(
        axes={"age": ["0-4"]},
        species={"S[age]": 2**53},
        parameters=numbers,
        reactions={"r": '0 -> S["0-4"] @ 1.2345678901234567e-20'},
    )
    plain = as_other_tools_see_it(saved(model, tmp_path / "model.xml"))
    assert plain.species == {"S_0_4": 2**53}
    assert [plain.parameters[name] for name in ("beta", "e_1_2", "e_1")] == [*numbers.values()]
    assert rates(plain) == {"r": 1.2345678901234567e-20}


def test_a_long_table_of_steps_stays_within_the_readers_depth(tmp_path):
    model = gd.Model(species={"A": 0}, parameters={"k": {"steps": {t: t * t for t in range(300)}}})
    plain = as_other_tools_see_it(saved(model, tmp_path / "model.xml"))
    rule = plain.network.definitions["k"]
    assert [value(plain, rule, time=t) for t in (0, 16.9, 17, 500)] == [0, 256, 289, 299**2]


def test_an_edit_of_the_sbml_wins_over_the_annotation(tmp_path):
    model = gd.Model(**DECAY)
    content = saved(model, tmp_path / "model.xml").read_bytes()
    assert gd.loads(content.replace(b"\n", b"\r\n"), "sbml") == model
    assert rates(gd.loads(content.replace(b"<cn>0.5<", b"<cn>2<"), "sbml")) == {"r": 10}
    forged = content.replace(b"0.5 * A[0]", b"9 * A[0]")
    assert forged != content
    assert rates(gd.loads(forged, "sbml")) == {"r": 2.5}


DYING = "r: => X; (b - d) * X; X = 50; b = 1; d = 2"


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_advice_in_a_saved_model_leads_to_the_original_file(extension, tmp_path):
    path = saved(gd.loads(DYING, "antimony"), tmp_path / f"model{extension}")
    with pytest.raises(gd.Error, match="import the original file with split"):
        paths(gd.load(path))
    for keyword in ({"split": {"r": True}}, {"molecules_per_unit": 10}, {"round_to_zero": True}):
        with pytest.raises(gd.Error, match="convert the original file again"):
            gd.load(path, **keyword)


def test_the_sbml_alone_hides_no_negative_rate(tmp_path):
    path = saved(gd.loads(DYING, "antimony"), tmp_path / "model.xml")
    assert rates(as_other_tools_see_it(path)) == {"r": -50}
    split = as_other_tools_see_it(path, split={"r": True})
    assert rates(split) == {"r_forward": 0, "r_backward": 50}


@pytest.mark.parametrize(("t_start", "count"), [(0, 12), (1, 12), (5, 11)])
def test_in_the_sbml_alone_an_event_before_the_start_has_lapsed(t_start, count, tmp_path):
    model = gd.Model(species={"A": 10}, events={"e": {"at": [1, 6], "set": {"A": "A + 1"}}})
    plain = as_other_tools_see_it(saved(model, tmp_path / "model.xml"))
    ensemble = gd.Ensemble(plain, times=[7], t_start=t_start, replicates=1, seed=1)
    assert ensemble.run(engine="numpy").counts.item() == count


CHANCE_AND_DELAYS = {
    "a random draw, here from poisson": {"species": {"A": "poisson(5)", "B": 0}},
    "a random draw, here from gamma": {"parameters": {"k": {"initial": "gamma(shape=2, mean=3)"}}},
    "a product whose number varies": {"reactions": {"r": "A -> geometric(mean=2) B @ A"}},
    "a delayed reaction": {"reactions": {"r": "A -> B @ A after 0.5"}},
    "or a stay": {"reactions": {"r": "A -> B after weibull(shape=2, scale=1)"}},
    "a random draw;": {"events": {"e": {"at": 1, "draw": {"n": "poisson(2)"}, "set": {"B": "n"}}}},
    "from binomial": {"events": {"e": {"at": 1, "set": {"A": "binomial(A, 0.5)"}}}},
    "from uniform": {"events": {"e": {"at": 1, "after": "uniform(0, 1)", "set": {"A": 0}}}},
    "sets the stepped parameter k": {
        "parameters": {"k": {"steps": {0: 1, 1.5: 2}}},
        "events": {"e": {"at": 1, "after": 1, "set": {"k": 5}, "values_from_trigger": True}},
    },
}


@pytest.mark.parametrize("refusal", CHANCE_AND_DELAYS)
def test_draws_and_delays_are_saved_natively_and_refused_in_sbml(refusal, tmp_path):
    model = gd.Model(**{"species": {"A": 9, "B": 0}} | CHANCE_AND_DELAYS[refusal])
    for name in ("model.yaml", "model.json"):
        loaded = gd.load(saved(model, tmp_path / name))
        assert (loaded.network, loaded.to_dict()) == (model.network, model.to_dict())
    with pytest.raises(gd.Error, match=f"SBML cannot hold .*{refusal}"):
        model.save(tmp_path / "model.xml")


def test_in_the_sbml_alone_delayed_events_keep_their_times_and_order(tmp_path):
    model = gd.Model(
        species={"A": 20, "B": 1},
        reactions={"r": "A -> 0 @ A"},
        events={
            "late": {"at": [0.5, 1], "after": 0.5, "set": {"B": "2 * B"}},
            "prompt": {"at": 1, "set": {"B": "B + 1"}},
            "refill": {
                "when": "A < 10",
                "after": "A / 20",
                "set": {"A": "A + 9"},
                "values_from_trigger": True,
            },
        },
    )
    plain = as_other_tools_see_it(saved(model, tmp_path / "model.xml"))
    assert (paths(plain) == paths(model)).all()
    assert (paths(plain)[:, -1, 1] == 8).all()


@dataclasses.dataclass(frozen=True)
class LaterNetwork(Network):
    compartments: dict = dataclasses.field(default_factory=dict)


def test_what_the_language_gains_is_refused_until_the_writer_knows_it(tmp_path, monkeypatch):
    monkeypatch.setitem(support._FIELDS, LaterNetwork, support._FIELDS[Network])
    base = gd.Model(**DECAY)
    flat = written_out(base.network)
    parts = {field.name: getattr(flat, field.name) for field in dataclasses.fields(Network)}

    def save(spec=(), **changes):
        model = gd.Model(**DECAY)
        model._spec.update(spec)
        model._network = LaterNetwork(**parts | changes)
        model.save(tmp_path / "model.xml")

    save()  # a new field that is not used does no harm
    for changes, named in [
        ({"spec": {"regions": ["north"]}}, "'regions'"),
        ({"spec": {"events": {"pulse": {"every": 7}}}}, "events.pulse: .*'every'"),
        ({"compartments": {"cell": 1}}, "'compartments'"),
        ({"parameters": {"k": range(3)}}, "parameters.k: .*'range'"),
    ]:
        with pytest.raises(gd.Error, match=named):
            save(**changes)


LONG_TABLE = {"k": {"times": np.arange(50_000), "values": np.ones(50_000)}}


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("m.yaml", {"reactions": {"r": ("A[0] -> 0", len)}}, "of r is a Python callable"),
        ("m.json", {"invariants": [len]}, "an invariant is a Python callable"),
        ("m.xml", {"species": {"A[i]": 2**53 + 1}}, "cannot hold the count 9007199254740993"),
        ("m.yaml", {"parameters": LONG_TABLE}, r"holds 100,0\d\d values.*save it as .json"),
        ("m.ant", {}, "cannot write the extension '.ant'; choose from .yaml"),
    ],
)
def test_a_refused_save_leaves_the_old_file(name, changes, message, tmp_path):
    (tmp_path / name).write_text("old")
    with pytest.raises(gd.Error, match=message):
        gd.Model(**DECAY | changes).save(tmp_path / name)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "old"}


def test_a_write_that_fails_half_way_leaves_the_old_file(tmp_path):
    resource = pytest.importorskip("resource")
    path = tmp_path / "model.xml"
    path.write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(gd.Error, match="cannot write .*model.xml: File too large"):
            gd.Model(**DECAY).save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (os.listdir(tmp_path), path.read_text()) == (["model.xml"], "old")
    with pytest.raises(gd.Error, match="No such file or directory"):
        gd.Model(**DECAY).save(tmp_path / "missing" / "model.xml")


def test_saving_keeps_a_link_and_the_files_mode(tmp_path):
    target, link = tmp_path / "target.json", tmp_path / "link.json"
    target.touch(0o600)
    link.symlink_to(target)
    gd.Model(**DECAY).save(link)
    assert gd.load(target) == gd.Model(**DECAY)
    assert target.stat().st_mode & 0o777 == 0o600


def test_convert(tmp_path):
    source, target = tmp_path / "in.ant", tmp_path / "out.yaml"
    source.write_text("A => B; k * A; A = 0.5; k = 2")
    words = ["convert", str(source), str(target), "--molecules-per-unit", "100"]
    assert CliRunner().invoke(main, words).exit_code == 0
    assert gd.load(target) == gd.load(source, molecules_per_unit=100)

    target.write_text("edited")
    refused = CliRunner().invoke(main, words)
    assert (refused.exit_code, target.read_text()) == (1, "edited")
    assert "--overwrite" in refused.output
    assert CliRunner().invoke(main, [*words, "--overwrite"]).exit_code == 0
    assert gd.load(target).species["A"] == 50
