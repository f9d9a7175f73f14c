"""Each pair in the manual's list of refused pairs is refused, with an error that names the cause.

A case is found by the first cell of its row. The tests of each feature have the finer points.
"""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse

import gillespie_dask as gd

pytestmark = pytest.mark.filterwarnings("ignore::gillespie_dask.runs.verdict.UntrustedFitWarning")

PAGE = Path(__file__).parents[2] / "docs/reference/combinations.md"
ROWS = re.findall(r"^\| (?!Refused)(.*?) \|", PAGE.read_text(encoding="utf-8"), re.MULTILINE)

DATA = pd.DataFrame({"time": [1, 2], "seen": [4, 5]})
BY_TOWN = pd.DataFrame({"time": [1, 2], "ill[a]": [4, 5], "ill[b]": [1, 0]})
PRIORS = {"k": "uniform(0.1, 1)"}
STEPS = {"method": "binomial", "dt": 0.5}
ALONG_DOSE = xr.DataArray([1, 2], dims="dose")


def model(go="A -> B @ k * A", **sections):
    """Return a small model with this reaction, and with these sections added to its own."""
    plain = {
        "axes": {"town": ["a", "b"]},
        "species": {"A": 9, "B": 0, "C[town]": 3},
        "parameters": {"k": 0.5, "m": {"steps": {0: 1, 1: 2}}},
        "reactions": {"go": go, "leave[town]": "C[town] -> 0 @ 0.1 * C[town] * sum(C)"},
        "observations": {"seen": "poisson(B + 1)", "ill[town]": "poisson(C[town] + 1)"},
    }
    return gd.Model(**sections | {key: plain[key] | sections.get(key, {}) for key in plain})


def event(**keys):
    return model(events={"e": {"set": {"k": 1}} | keys})


def with_register(go="A -> B @ k * A", move=("C",)):
    table = pd.DataFrame({"time": [1], "from": "a", "to": "b", "count": 1})
    return model(go, species={"D[town]": 3}, events={"e": {"table": table, "move": list(move)}})


def half_of_a(state):
    return 0.5 * state[0]


PLAIN = model()
VARIABLE = model(variables={"v": {"initial": 1, "rate": "-v"}})
CALLABLE = model(("A -> B", half_of_a))
DELAYED = model("A -> B @ A after 1")
DELAYED_EVENT = event(at=1, after=1)
GAMMA_STAY = "A -> B after gamma(shape=2, mean=3)"
STAGED = model(GAMMA_STAY)
CHANGING_STAY = model("A -> B after exponential(mean=m)")
DRAWN_TIME = model(
    parameters={"day": {"initial": "1 + poisson(1)"}}, events={"e": {"at": "day", "set": {"A": 1}}}
)
WITH_TOTAL = model(observations={"seen": "poisson(sum(C) + 1)"})
COVARIATE = model(parameters={"p": 1}, observations={"seen": "poisson(p * B + 1)"})


def run(model=PLAIN, engine="auto", **options):
    options = {"times": [1, 2], "replicates": 2, "seed": 1} | options
    return gd.Ensemble(model, **options).run(engine=engine, workers=1)


def states(model=PLAIN, **options):
    return run(model, **{"times": [0.5]} | options).gillespie.states()


def joined(first, second):
    return xr.concat([first, second.assign_coords(replicate=[2, 3])], "replicate")


def summary():
    return run(keep="summary", sweep={"k": [1, 2]}).gillespie


def equations(model=PLAIN, **options):
    return gd.mean_field(model, times=[1, 2], workers=1, **options)


def law(model=PLAIN, **options):
    return gd.master_equation(model, times=[1], **options)


def filters(model=PLAIN, data=DATA, **options):
    return gd.Filter(model, data, particles=20, seed=1, **options)


def by_block(model=PLAIN, data=BY_TOWN, **options):
    return filters(model, data, blocks="town", **options)


@cache
def posterior(likelihood):
    return gd.Fit(likelihood(PLAIN, DATA), PRIORS, draws=20, chains=1, seed=1).run(workers=1)


def replay_of_a_filter():
    filters().run("filter.zarr", workers=1)
    gd.replay("filter.zarr", replicate=0)


def as_sbml(model):
    model.save("model.xml")


# By row: words of the error, and then a call for each pair that the row stands for.
METHODS = {
    "Variables with `direct`, `rejection`, `nodes`, `binomial` or `tau`": (
        "cannot run variables",
        *(
            lambda method=method: run(VARIABLE, method=method)
            for method in ("direct", "rejection", "nodes", "binomial", "tau")
        ),
    ),
    "`continuous=` with one of those methods": (
        "cannot run continuous species",
        lambda: run(continuous="A", method="tau"),
    ),
    "`hybrid` with neither variables nor `continuous=`": (
        "needs a model with variables",
        lambda: run(method="hybrid"),
    ),
    "A Python callable with `rejection`, `nodes` or `tau`": (
        "cannot run a Python callable",
        lambda: run(CALLABLE, method="rejection"),
        lambda: run(CALLABLE, method="nodes"),
        lambda: run(CALLABLE, method="tau"),
    ),
    'A Python callable with `engine="compiled"`': (
        "compiled engine cannot run a Python callable",
        lambda: run(CALLABLE, "compiled"),
    ),
    '`nodes` or `tau` with `engine="numpy"`': (
        "which the NumPy engine does not have",
        lambda: run(engine="numpy", method="nodes"),
        lambda: run(engine="numpy", method="tau"),
    ),
    "A rate that moves smoothly with time, with `nodes`": (
        "moves smoothly with time",
        lambda: run(model("A -> B @ A * time"), method="nodes"),
    ),
    "A reaction that uses up two individuals, with `binomial`": (
        "cannot step reaction go",
        lambda: run(model("2 A -> B @ mass_action(k)"), **STEPS),
    ),
    "An `over` that begins between two steps, with `binomial`": (
        "make each 'over' a whole number of steps",
        lambda: run(
            model(observations={"seen": {"law": "poisson(go)", "over": 0.7}}),
            record="seen",
            **STEPS,
        ),
    ),
    "`dt` with any method but `binomial`": ("dt belongs to", lambda: run(method="tau", dt=1)),
    "`tolerance` with `direct`, `rejection`, `nodes` or `binomial`": (
        "tolerance belongs to",
        lambda: run(method="direct", tolerance=0.1),
        lambda: run(tolerance=0.1, **STEPS),
    ),
    "`peaks` of a definition that reads time, with `direct`, `rejection` or `nodes`": (
        "peaks: d reads time",
        lambda: run(model(definitions={"d": "A * time"}), peaks="d"),
    ),
}
MEAN_FIELD = {
    "Scenarios with steps at different times, for a parameter that an event sets": (
        "an event sets this parameter too",
        lambda: run(event(at=1), sweep={"k": {"held": 1, "raised": {"steps": {0: 1, 1.5: 2}}}}),
    ),
    "A delayed reaction in the mean field": ("reaction go has a delay", lambda: equations(DELAYED)),
    "A delayed event in the mean field": ("event e has a delay", lambda: equations(DELAYED_EVENT)),
    "A stay that is neither exponential nor gamma": (
        "go is a stay that is neither",
        lambda: equations(model("A -> B after 2")),
        lambda: run(model("A -> B after 2"), continuous="A"),
    ),
    "A gamma shape that is not whole, or is above 200": (
        "need a whole shape from 1 to 200",
        lambda: equations(model("A -> B after gamma(shape=2.5, mean=1)")),
        lambda: equations(model("A -> B after gamma(shape=201, mean=1)")),
    ),
    "A gamma shape that reads anything but parameters": (
        "can read only parameters",
        lambda: equations(model("A -> B after gamma(shape=1 + B, mean=1)")),
    ),
    "A stay whose mean changes along the path": (
        "m changes over time",
        lambda: equations(CHANGING_STAY),
    ),
    "A stay whose mean each individual draws": (
        "whose mean each individual draws",
        lambda: equations(model("A -> B after exponential(mean=uniform(1, 2))")),
    ),
    "A stay with a mean of 0": (
        "go is a stay of mean 0",
        lambda: equations(model("A -> B after exponential(mean=0)")),
    ),
    "Two gamma stays that compete in one species": (
        "two gamma stays that compete in A",
        lambda: equations(model(GAMMA_STAY, reactions={"too": GAMMA_STAY})),
    ),
    "A gamma stay in a model with a register": (
        "A has a gamma stay and the model has a register",
        lambda: equations(with_register(GAMMA_STAY)),
    ),
    "A gamma stay in a species that a Python callable takes from": (
        "callable propensity and takes from A",
        lambda: equations(model(GAMMA_STAY, reactions={"die": ("A -> 0", half_of_a)})),
    ),
    "A gamma stay under `continuous=`": ("A has a gamma stay", lambda: run(STAGED, continuous="A")),
    "A Python callable on a flow whose products vary in number": (
        "callable propensity and a varying number",
        lambda: equations(model(("A -> poisson(2) B", half_of_a))),
    ),
    "A register that moves both whole and continuous species": (
        "register e draws from all that it moves",
        lambda: run(with_register(move="CD"), continuous="C"),
    ),
    "Only some elements of an array under `continuous=`": (
        "name all of C",
        lambda: run(continuous="C[a]"),
    ),
    "`continuous=` in the mean field": (
        "all species are continuous",
        lambda: run(method="mean_field", continuous="A"),
    ),
    "Inputs that vary by replicate, in `gd.mean_field`": (
        "no replicates for k",
        lambda: equations(parameters={"k": [1]}),
    ),
}
MASTER_EQUATION = {
    "Variables": (
        "v is a continuous variable",
        lambda: law(VARIABLE),
        lambda: gd.Snapshots(VARIABLE, DATA),
    ),
    "Draws of real numbers": (
        "draws a real number",
        lambda: law(event(at=1, set={"k": "uniform(0, 1)"})),
    ),
    "A stay that is not exponential": ("go is a stay that is not exponential", lambda: law(STAGED)),
    "An exponential stay whose mean changes along the path": (
        "m changes over time",
        lambda: law(CHANGING_STAY),
    ),
    "A delayed reaction": ("reaction go has a delay", lambda: law(DELAYED)),
    "A delayed event": ("event e has a delay", lambda: law(DELAYED_EVENT)),
    "A register": ("e is a register", lambda: law(with_register())),
    "Times of events or steps that are drawn": ("times of e are drawn", lambda: law(DRAWN_TIME)),
    "A burst whose size reads time": (
        "product of reaction go reads time",
        lambda: law(model("A -> poisson(time) B @ A")),
    ),
    "An event that waits for counts and sets a value that reads time": (
        "e waits for the counts",
        lambda: law(event(when="B > 1", set={"k": "time"})),
    ),
    "Recording firings": ("how often go has fired", lambda: law(record="go")),
    "Recording an observation": ("seen is an observation", lambda: law(record="seen")),
    "Inputs that vary by replicate": ("no replicates for k", lambda: law(parameters={"k": [1]})),
    "States as `start`": ("takes no states", lambda: law(start=states())),
    "Snapshots of an observation of firings": (
        "seen counts firings",
        lambda: gd.Snapshots(model(observations={"seen": "poisson(go)"}), DATA),
    ),
    "Snapshots with periods": (
        "its rows are periods",
        lambda: gd.Snapshots(
            model(calendar="2024-01-01"), DATA.assign(time=["2024-W02", "2024-W03"])
        ),
    ),
    "Snapshots with running totals": (
        "none is a running total",
        lambda: gd.Snapshots(PLAIN, gd.Data(DATA, cumulative=["seen"])),
    ),
    "Snapshots with an input that varies": (
        "k varies along 'dose'",
        lambda: gd.Snapshots(PLAIN, DATA, parameters={"k": ALONG_DOSE}),
    ),
}
STATES = {
    "`start` with `t_start`": (
        "start or t_start, not both",
        lambda: run(start=states(), t_start=0),
    ),
    '`start="stationary"` in an ensemble or a filter': (
        "that of gd.master_equation",
        lambda: run(start="stationary"),
        lambda: filters(start="stationary"),
    ),
    "States from different methods, with `auto`": (
        "come from different methods",
        lambda: run(start=joined(states(), states(**STEPS))),
    ),
    "Pending gamma stays, into the mean field": (
        "partway through the gamma stay go",
        lambda: equations(STAGED, start=states(STAGED)),
    ),
    "The stages of a gamma stay, into another method": (
        "in the stages of a gamma stay",
        lambda: run(STAGED, start=states(STAGED, method="mean_field"), method="direct"),
    ),
    "States with different times, in a filter": (
        "particles set out together",
        lambda: filters(start=joined(states(), states(times=[0.25]))),
    ),
    "A posterior's states with its draws as `parameters`": (
        "each state already has the draw of k",
        lambda: run(
            start=posterior(filters).gillespie.states(), parameters=posterior(filters), times=[3]
        ),
    ),
}
INFERENCE = {
    "A lower limit such as `>20`, in a filter": (
        ">20 in column 'seen' is a lower limit",
        lambda: filters(data=DATA.assign(seen=">20")),
    ),
    "A limit such as `<0.5` on a distribution of real numbers": (
        "only a distribution of counts takes",
        lambda: filters(model(observations={"seen": "normal(B, 1)"}), DATA.assign(seen="<0.5")),
        lambda: gd.Snapshots(model(observations={"seen": "normal(B, 1)"}), DATA.assign(seen=">2")),
    ),
    "A parameter that a rate reads, as a column of a filter's data": (
        "k can be a column of data only if",
        lambda: filters(data=gd.Data(DATA.assign(x=1), columns={"k": "x"})),
    ),
    "Fitting a parameter that is a column of the data": (
        "p is a column of the data",
        lambda: gd.Fit(filters(COVARIATE, DATA.assign(p=1)), {"p": "uniform(0, 1)"}),
    ),
    "Fitting a filter that has a sweep": (
        "one value for each input",
        lambda: gd.Fit(filters(sweep={"A": [5, 6]}), PRIORS),
    ),
    "Fitting a sparse array as a whole": (
        "entries only in some places",
        lambda: gd.Fit(
            filters(model(parameters={"w[town, town]": sparse.csr_array(np.eye(2))})),
            {"w": "uniform(0, 1)"},
        ),
    ),
    "Fitting the shape of a gamma stay in the mean field": (
        "n sets the shape of a gamma stay",
        lambda: gd.Maximize(
            filters(
                model("A -> B after gamma(shape=n, mean=1)", parameters={"n": 2}),
                method="mean_field",
            ),
            {"n": (1, 4)},
        ),
    ),
    "A profile of a whole array": (
        "a profile is of one number",
        lambda: gd.Maximize(filters(), {}, profile={"C": [1, 2]}),
    ),
    "`shard_size` in a fit or a maximum": (
        "takes no shard_size",
        lambda: gd.Fit(filters(), PRIORS).run(shard_size=1),
    ),
    "`blocks=` with data on a total over the labels": (
        "seen reads the labels of town",
        lambda: by_block(WITH_TOTAL, BY_TOWN.assign(seen=5)),
    ),
    "`blocks=` with a recorded report of such a total": (
        "report seen reads several blocks",
        lambda: by_block(WITH_TOTAL, record="seen").run(workers=1),
    ),
    "`blocks=` with times of events or steps that are drawn": (
        "share one timetable",
        lambda: by_block(DRAWN_TIME).run(workers=1),
    ),
    "`blocks=` with states that differ in an input": (
        "the states differ in k",
        lambda: by_block(start=states(parameters={"k": [1, 2]})),
    ),
    "`blocks=` with a maximum over a name that an event sets": (
        "k is set by an event",
        lambda: gd.Maximize(by_block(event(at=1)), {"k": (0.1, 1)}, starts=1).run(workers=1),
    ),
}
ANALYSES = {
    "The values or the `states()` of a summary": (
        "a summary does not keep",
        lambda: summary()["A"],
        lambda: summary().states(),
    ),
    "A contrast, a sensitivity, a joint distribution or an autocorrelation of a summary": (
        "which values belong to the same replicate",
        lambda: summary().contrast("A"),
        lambda: summary().sensitivity("A"),
        lambda: summary().joint_distribution("A", "B"),
        lambda: summary().autocorrelation("A"),
    ),
    "`total=` on a summary": (
        "the total of each replicate",
        lambda: summary().summary("C", total=True),
    ),
    '`gd.compare` with `keep="summary"`': (
        "compare needs each replicate",
        lambda: gd.compare(PLAIN, times=[1], keep="summary", **STEPS),
    ),
    "`gd.compare` with an exact method": (
        "needs an approximate method",
        lambda: gd.compare(PLAIN, times=[1], method="direct"),
    ),
    '`against="half"` with continuous species': (
        "no step to halve",
        lambda: gd.compare(PLAIN, times=[1], continuous="A", against="half"),
    ),
    "`extinction` of a continuous species": (
        "may fade and never reach zero",
        lambda: run(continuous="A").gillespie.extinction("A"),
    ),
    "`extinction()` with no names, on a path that is integrated": (
        "is never absorbed",
        lambda: run(VARIABLE).gillespie.extinction(),
    ),
    "Statistics of a result of `gd.mean_field`": (
        "A mean field has none",
        lambda: equations().gillespie.first_passage("B", at_least=1),
    ),
    "A contrast, a sensitivity or a score of the master equation": (
        "the master equation has no",
        lambda: law().gillespie.contrast,
        lambda: law().gillespie.sensitivity,
        lambda: law().gillespie.score,
    ),
    "Another passage of a master equation that has `stop_when`": (
        "what they do later is unknown",
        lambda: law(stop_when="B > 1").gillespie.extinction("A"),
    ),
    "A filter's bands, added up over time": (
        "none adds up over time",
        lambda: filters().run(workers=1).gillespie.filtered("go", total="time"),
    ),
    "`extinction()` with no names, on the `paths()` of a filter": (
        "do not tell when nothing could fire",
        lambda: filters().run(workers=1).gillespie.paths(replicates=2).gillespie.extinction(),
    ),
    "Bands, paths or states of a fit to snapshots": (
        "come from a filter",
        lambda: posterior(gd.Snapshots).gillespie.smoothed(),
        lambda: posterior(gd.Snapshots).gillespie.paths(),
        lambda: posterior(gd.Snapshots).gillespie.states(),
    ),
    "Bands, paths or states of a maximum": (
        "a maximum has no states",
        lambda: gd.Maximize(filters(), {}, profile={"k": [1]}).run(workers=1).gillespie.states(),
    ),
    "`gd.replay` on the store of a filter, a fit or a maximum": (
        "no path to replay",
        replay_of_a_filter,
    ),
    "`gd.simulate` with an input that varies": (
        "gives one path",
        lambda: gd.simulate(PLAIN, t_end=1, parameters={"k": ALONG_DOSE}),
    ),
    "The `events` of a path under `binomial` or `tau`": (
        "fires many reactions at once",
        lambda: gd.simulate(PLAIN, t_end=1, **STEPS).events,
    ),
}
SAVING = {
    "A Python callable in any file": ("is a Python callable", lambda: CALLABLE.save("model.yaml")),
    "Draws in SBML": ("a random draw", lambda: as_sbml(model(species={"A": "poisson(9)"}))),
    "A varying number of products in SBML": (
        "number varies",
        lambda: as_sbml(model("A -> (B) B @ A")),
    ),
    "Delayed reactions and stays in SBML": (
        "a delayed reaction or a stay",
        lambda: as_sbml(DELAYED),
        lambda: as_sbml(STAGED),
    ),
    "An event with `every` in SBML": ("cannot hold 'every'", lambda: as_sbml(event(every=1))),
    "A register in SBML": ("cannot hold a register", lambda: as_sbml(with_register())),
    "A table over time in SBML": (
        "a table over time",
        lambda: as_sbml(
            model(
                parameters={"m": {"table": DATA, "time": "time", "value": "seen", "beyond": "hold"}}
            )
        ),
    ),
    "A delayed event that sets a stepped parameter from its trigger, in SBML": (
        "sets the stepped parameter m",
        lambda: as_sbml(event(when="B > 1", after=1, values_from_trigger=True, set={"m": "B"})),
    ),
}
CASES = METHODS | MEAN_FIELD | MASTER_EQUATION | STATES | INFERENCE | ANALYSES | SAVING


def test_the_page_has_a_row_for_each_case():
    assert list(CASES) == ROWS


@pytest.mark.slow
@pytest.mark.parametrize("row", CASES)
def test_a_listed_pair_is_refused_by_name(row, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cause, *calls = CASES[row]
    for call in calls:
        with pytest.raises(gd.Error, match=re.escape(cause)):
            call()
