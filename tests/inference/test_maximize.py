"""`gd.Maximize` on particle filters, against the master equation and other exact answers."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from master_equation import DATA, MODEL, exact_filter
from scipy import optimize, stats
from test_costly_priors import COUNTS, exact_likelihood, growth
from test_fit import interrupt_in_round_3, still
from test_fitted_dates import CASES, DATED

import gillespie_dask as gd
from gillespie_dask.analysis.lookup.selection import label_place
from gillespie_dask.cli.main import main
from gillespie_dask.errors import InputError, InputTypeError, SimulationError, StoreError
from gillespie_dask.runs.verdict import UntrustedFitWarning

BOUNDS = {"beta": (0.1, 50), "gamma": (0.01, 10)}
FILTER = gd.Filter(MODEL, DATA, seed=1)
# A likelihood ratio of 0.97, which is an error of a quarter of a standard error in one number.
NEAR = 0.03
CUTOFF = stats.chi2(1).ppf(0.95) / 2


@pytest.fixture(scope="module")
def highest():
    found = optimize.minimize(lambda z: -exact_filter(*np.exp(z))[0], [1, -1])
    return -found.fun


@pytest.fixture(scope="module")
def found():
    return gd.Maximize(FILTER, BOUNDS, starts=4).run(workers=1)


def test_the_maximum_is_that_of_the_master_equation(found, highest):
    assert found.trusted == "yes"
    exact = [exact_filter(*pair)[0] for pair in zip(found.beta, found.gamma, strict=True)]
    finished = found.outcome == "finished"
    assert finished.sum() == 3
    assert (highest - np.array(exact)[finished] < NEAR).all()
    deviation = np.std(
        [FILTER.log_likelihood(found.gillespie.best(), replicate=n) for n in range(30)]
    )
    assert (abs(found.log_likelihood - exact) < 4.5 * deviation / np.sqrt(found.scores)).all()
    assert deviation / 6 < found.log_likelihood_sem.mean() < deviation
    assert found.steps[~finished] < found.steps[finished].min()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["rejection", "nodes", "tau"])
def test_every_method_finds_it(method, highest):
    filters = gd.Filter(MODEL, DATA, method=method, seed=1)
    best = gd.Maximize(filters, BOUNDS, starts=1).run(workers=1).gillespie.best()
    assert highest - exact_filter(**best)[0] < NEAR


def test_the_best_values_pass_on_an_approximate_method(found):
    in_steps = found.assign_attrs(method="binomial", dt=0.5).gillespie.best()
    options = {"times": [1], "replicates": 20, "seed": 1}
    results = gd.Ensemble(MODEL, parameters=in_steps | {"gamma": 1}, **options).run()
    assert (results.method, results.dt) == ("binomial", 0.5)
    assert gd.Ensemble(MODEL, parameters=in_steps, method="direct", **options).method == "direct"
    assert gd.Ensemble(MODEL, parameters=found.gillespie.best(), **options).method == "direct"
    assert "direct" in repr(gd.compare(MODEL, parameters=in_steps, **options))


def test_the_results_show_each_search(found):
    first = found.course.isel(step=0)
    parts = np.log(first.sel(name="beta") / 0.1) / np.log(500) * 4
    assert sorted(parts.astype(int).values) == [0, 1, 2, 3]
    assert found.course_log_likelihood.count("step").equals(found.steps)
    summary = found.gillespie.summary()
    assert (summary.log_likelihood.diff("start") <= 0).all()
    assert found.gillespie.best() == {name: summary[name][0] for name in BOUNDS}
    shown = repr(found.gillespie)
    assert "beta = 2." in shown
    assert "3 finished, 1 given up\n" in shown
    finished = summary.log_likelihood[summary.outcome == "finished"].values
    assert f"heights         {', '.join(f'{height:.1f}' for height in finished)}\n" in shown
    figure = found.gillespie.plot()
    assert [ax.get_title() for ax in figure.axes[1:]] == ["beta", "gamma"]
    assert len(figure.axes[1].lines) == 4 + 2
    with pytest.raises(InputError, match="no profile"):
        found.gillespie.interval()
    with pytest.raises(InputError, match="'bet' was not maximised over.*beta"):
        found.gillespie.plot("bet")
    with pytest.raises(InputError, match="a maximum has no states"):
        found.gillespie.states()


@pytest.mark.slow
def test_the_interval_of_a_profile_is_that_of_the_master_equation(highest):
    values = np.geomspace(0.08, 2, 12)
    profile = gd.Maximize(FILTER, BOUNDS, profile={"gamma": values}, starts=1).run()

    def depth(gamma):
        top = optimize.minimize_scalar(
            lambda z: -exact_filter(np.exp(z), gamma)[0], bounds=np.log(BOUNDS["beta"])
        )
        return -top.fun - highest + CUTOFF

    interval = profile.gillespie.interval()
    assert profile.trusted == "yes"
    # An end that is 0.2 off in depth has the level 93.7% or 96.1%.
    assert abs(depth(float(interval.lower))) < 0.2
    assert abs(depth(float(interval.upper))) < 0.2
    assert depth(float(interval.estimate)) > CUTOFF - NEAR


def test_an_interrupted_search_resumes_to_the_same_numbers(found, tmp_path):
    store = tmp_path / "best.zarr"
    interrupt_in_round_3(gd.Maximize(FILTER, BOUNDS, starts=4), store)
    assert "point 0: round 4, climbing" in repr(gd.status(store))
    assert gd.verify(store).faults == ()
    with pytest.warns(UntrustedFitWarning, match="unfinished"):
        assert gd.open(store, partial=True).log_likelihood.isnull().all()
    xr.testing.assert_equal(gd.resume(store, workers=2), found)
    assert gd.verify(store).faults == ()
    (store / "beta/c.0.0").unlink()
    assert gd.verify(store).faults
    gd.verify(store, repair=True)
    xr.testing.assert_equal(gd.open(store), found)
    with pytest.raises(StoreError, match="starts: 4 in the store, 5 here"):
        gd.Maximize(FILTER, BOUNDS, starts=5).run(store)
    with pytest.raises(StoreError, match="gamma from 0.01 to 10 in the store, .* to 9 here"):
        gd.Maximize(FILTER, BOUNDS | {"gamma": (0.01, 9)}, starts=4).run(store)


@pytest.mark.slow
def test_a_list_shares_names_and_a_count_is_whole():
    """The count matters only at the start. Each part also has a name that the other lacks."""
    model = gd.Model(
        species={"N": 0, "X": 0},
        parameters={"a": 0, "gamma": 1},
        reactions={"never": "X -> 0 @ X"},
        observations={"y": "normal(N + a, 0.2)", "z": "normal(gamma, 0.2)"},
    )
    readings = gd.Filter(model, pd.DataFrame({"time": [1, 2], "y": [6.2, 6.6], "z": [0.8, 1.0]}))
    other = still(
        {"time": [1], "y": [0.5]}, parameters={"a": 0}, observations={"y": "normal(a, 0.2)"}
    )
    bounds = {"N": (0, 20), "a": (-3, 3), "gamma": (0.1, 9)}
    best = gd.Maximize([readings, other], bounds, starts=1).run().gillespie.best()
    assert best["N"] == 6
    assert isinstance(best["N"], int)
    assert best["a"] == pytest.approx((0.2 + 0.6 + 0.5) / 3, abs=0.2 / np.sqrt(3) / 4)
    assert best["gamma"] == pytest.approx(0.9, abs=0.2 / np.sqrt(2) / 4)


def test_the_results_are_not_parameters(found):
    with pytest.raises(InputTypeError, match=r"give \.gillespie\.best\(\)"):
        gd.Filter(MODEL, DATA, parameters=found)


def test_a_maximum_on_a_bound_is_doubted():
    with pytest.warns(UntrustedFitWarning, match="lies on a bound.*: beta at 1.2\\. Widen"):
        gd.Maximize(FILTER, BOUNDS | {"beta": (0.1, 1.2)}, starts=1).run(workers=1)


def test_a_date_is_found_in_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATED.save("m.yaml")
    CASES.to_csv("d.csv", index=False)

    def run(*words):
        return CliRunner().invoke(main, words, catch_exceptions=False)

    line = ["maximize", "m.yaml", "d.csv", "best", "--particles=1", "--starts=2", "--seed=1"]
    result = run(*line, "--bounds", "onset=2022-06-10..2022-06-18", "--progress")
    assert result.exit_code == 0, result.output
    assert "onset = 2022-06-13T" in result.stdout
    assert "passes; round 2, climbing, 2 of 2 starts" in result.stderr
    assert 3 < gd.open("best").gillespie.best()["onset"] <= 4
    assert "finished" in run("summary", "best").stdout
    assert run("plot", "best", "-o", "best.png").exit_code == 0
    assert "no profile" in run("summary", "best", "--kind", "interval").output
    for wrong in ("onset=1", "onset=1...5", "onset=1..x"):
        assert run(*line, "--bounds", wrong).exit_code == 2
    assert "needs its number of values" in run(*line, "--profile", "onset=1..4").output


@pytest.mark.parametrize("blocks", [None, pytest.param("cell", marks=pytest.mark.slow)])
def test_the_units_of_a_panel_have_shared_and_own_values(blocks):
    """The firings are Poisson with the mean `own[cell]` or `shared * own[cell]`.

    For blocks, the cells are coupled by a term that changes nothing.
    """
    coupling = " + (sum(X) < 0)" if blocks else ""
    model = gd.Model(
        axes={"cell": ["a", "b", "c"]},
        species={"X[cell]": 0},
        parameters={"shared": 1, "own[cell]": 1},
        reactions={
            "first[cell]": "0 -> X[cell] @ own[cell]" + coupling,
            "second[cell]": "0 -> X[cell] @ shared * own[cell]",
        },
        observations={
            "y[cell]": "poisson(first[cell] + 1)",
            "z[cell]": "poisson(second[cell] + 1)",
        },
    )
    rng = np.random.default_rng(1)
    rates = np.repeat([3, 8, 15], 6)
    y, z = (rng.poisson(rng.poisson(rate) + 1) for rate in (rates, 0.5 * rates))
    data = pd.DataFrame(
        {"cell": np.repeat([*"abc"], 6), "time": [*range(1, 7)] * 3, "y": y, "z": z}
    )

    def exact(shared, own):
        firings = np.arange(80)[:, None]
        chances = (
            (stats.poisson.pmf(firings, np.repeat(rate, 6)) * stats.poisson.pmf(seen, firings + 1))
            for rate, seen in ((own, y), (shared * own, z))
        )
        return sum(np.log(chance.sum(axis=0)).sum() for chance in chances)

    highest = -optimize.minimize(lambda p: -exact(np.exp(p[0]), np.exp(p[1:])), [0, 1, 2, 2]).fun
    filters = gd.Filter(model, data, blocks=blocks, seed=1)
    assert ("each filtered apart" in repr(filters)) == (blocks is None)
    best = (
        gd.Maximize(filters, {"shared": (0.05, 5), "own": (1, 50)}, starts=1).run().gillespie.best()
    )
    assert highest - exact(best["shared"], best["own"].values) < 4 * NEAR
    assert np.isfinite(gd.Filter(model, data, parameters=best).log_likelihood())


@pytest.mark.slow
def test_a_panel_comes_back_along_a_ridge_of_shared_and_own_values():
    """The data tell each `arrival / loss` closely, and a hot swarm prefers a slow loss."""
    model = gd.Model(
        axes={"town": 6},
        species={"X[town]": 10},
        parameters={"arrival[town]": 1, "loss": 1},
        reactions={
            "arrive[town]": "0 -> X[town] @ arrival[town]",
            "leave[town]": "X[town] -> 0 @ loss * X[town]",
        },
        observations={"seen[town]": "poisson(0.6 * X[town] + 0.1)"},
    )
    seen = [
        [2, 2, 0, 2, 0, 3, 4, 2, 2, 0, 0, 2],
        [5, 4, 4, 4, 4, 5, 4, 1, 3, 0, 3, 3],
        [5, 6, 2, 3, 7, 8, 7, 6, 6, 4, 6, 5],
        [6, 6, 5, 7, 7, 8, 6, 5, 7, 4, 6, 7],
        [10, 10, 8, 10, 6, 4, 6, 6, 6, 6, 6, 9],
        [4, 2, 13, 6, 14, 8, 9, 5, 5, 10, 2, 0],
    ]
    counts = np.arange(50)

    def exact(loss, *arrivals):
        kept = np.exp(-loss)
        stay = stats.binom.pmf(counts, counts[:, None], kept)
        total = 0
        for arrival, reports in zip(arrivals, seen, strict=True):
            step = stay @ stats.poisson.pmf(counts - counts[:, None], arrival / loss * (1 - kept))
            chances = counts == 10
            for weights in stats.poisson.pmf(np.c_[reports], 0.6 * counts + 0.1):
                chances = chances @ step * weights
            total += np.log(chances.sum())
        return total

    highest = -optimize.minimize(lambda z: -exact(*np.exp(z)), [0, 1, 2, 2, 2, 2, 2], tol=0.01).fun
    data = pd.DataFrame({f"seen[{town}]": reports for town, reports in enumerate(seen)})
    filters = gd.Filter(model, data.assign(time=range(1, 13)), particles=300, seed=1)
    bounds = {"arrival": (0.01, 100), "loss": (0.05, 3)}
    found = gd.Maximize(filters, bounds, starts=2).run(workers=1).gillespie
    best = found.best()
    assert highest - exact(best["loss"], *best["arrival"].values) < CUTOFF / 2
    assert repr(found).index("loss =") < repr(found).index("arrival[0] =")


@pytest.mark.slow
def test_an_explosive_corner_costs_little():
    filters = gd.Filter(growth(), COUNTS, particles=200, seed=1)
    found = gd.Maximize(filters, {"r": (0, 50)}, starts=2).run(workers=1)
    top = optimize.minimize_scalar(lambda rate: -np.log(exact_likelihood(rate)), bounds=(0.1, 0.3))
    assert np.log(exact_likelihood(found.gillespie.best()["r"])) > -top.fun - NEAR
    assert found.event_limit.max() < 10**6


def test_values_that_break_a_joint_limit_are_left_out():
    """Most of the bounds would give a negative count, or a negative mean."""
    model = gd.Model(
        species={"N": "round(10 - a - b)", "X": 0},
        parameters={"a": 1, "b": 0},
        reactions={"never": "X -> 0 @ X"},
        observations={"y": "poisson(a - b)", "z": "normal(b, 0.5)"},
    )
    data = pd.DataFrame({"time": [1, 2], "y": [3, 5], "z": [1.5, 2.5]})
    maximize = gd.Maximize(gd.Filter(model, data), {"a": (0, 30), "b": (0, 30)}, starts=1, seed=1)
    best = maximize.run(workers=1).gillespie.best()
    assert best["b"] == pytest.approx(2, abs=0.5 / np.sqrt(2) / 4)
    assert best["a"] - best["b"] == pytest.approx(4, abs=np.sqrt(2) / 4)


@pytest.mark.slow
def test_what_goes_wrong_within_the_bounds_is_named():
    with pytest.raises(InputError, match=r"bounds\['gamma'\]: the model takes no value below 0"):
        gd.Maximize(FILTER, {"gamma": (-1, 1)})
    sections = {"parameters": {"a": 0, "b": 0}, "observations": {"y": "poisson(a - b + X)"}}
    with pytest.raises(SimulationError, match=r"look at a from 0 to 2(.|\n)*particle with a = "):
        gd.Maximize(still({"time": [1], "y": [1]}, **sections), {"a": (0, 2), "b": (1, 2)}).run()
    sections["observations"] = {"y": "binomial(3, a)"}
    with pytest.raises(SimulationError, match="none of 1 starts .* no filter got past time 1"):
        gd.Maximize(still({"time": [1], "y": [4]}, **sections), {"a": (0, 1)}, starts=1).run()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bounds": {}}, "must map names"),
        ({"bounds": {"bet": (1, 2)}}, "unknown name.*beta"),
        ({"bounds": {"beta": "uniform(1, 2)"}}, "expected numbers in a row"),
        ({"bounds": {"beta": 2}}, "expected numbers in a row"),
        ({"bounds": {"beta": (1, 2, 3)}}, "a lower and an upper"),
        ({"bounds": {"beta": (2, 2)}}, "2 is not below 2"),
        ({"bounds": {"beta": (1, np.inf)}}, "must be finite"),
        ({"bounds": {"beta": ("2020-01-01", 2)}}, r"bounds\['beta'\]"),
        ({"bounds": {"I": (0.5, 2)}}, "whole numbers"),
        ({"bounds": {"ill": (1, 2)}}, "an observation"),
        ({"bounds": BOUNDS, "profile": ["beta"]}, "profile must map"),
        ({"bounds": BOUNDS, "profile": {"beta": [1, 1]}}, "none of them twice"),
        ({"bounds": BOUNDS, "starts": 0}, "starts"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises((InputError, InputTypeError), match=message):
        gd.Maximize(FILTER, **arguments)


def test_a_value_of_a_profile_answers_to_its_printed_digits():
    values = xr.DataArray([0.24297810658, 1.000001, 1.000002], name="mu")
    assert label_place(values, "0.24298") == 0
    with pytest.raises(InputError, match="mu has no label 1"):
        label_place(values, "1")


def test_the_best_values_are_taken_as_a_posteriors_are(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = gd.Model(
        species={"N": 1, "X": 0},
        parameters={"half": 1, "other": 1},
        definitions={"level": "2 * half"},
        reactions={"never": "X -> 0 @ other * X"},
        observations={"y": "normal(N, 1)", "z": "normal(level, 1)"},
    )
    data = pd.DataFrame({"time": [1, 2], "y": [6, 8], "z": [4, 6]})
    bounds = {"N": (1, 20), "level": (1, 9)}
    found = gd.Maximize(gd.Filter(model, data, seed=1), bounds, starts=2).run("best", workers=1)
    best = found.gillespie.best()
    assert best == {"N": 7, "level": pytest.approx(5, abs=0.05)}

    def run(**keywords):
        ensemble = gd.Ensemble(model, times=[3], replicates=1, record=["N", "level"], **keywords)
        return ensemble.run(workers=1)

    def values(results):
        return [results.gillespie[name].values.ravel().tolist() for name in ("N", "level")]

    level = best["level"]
    assert values(run(parameters=best)) == [[7], [level]]
    assert values(run(parameters=best, initial={"N": 3})) == [[3], [level]]
    assert values(run(parameters=best | {"other": 2})) == [[7], [level]]
    assert values(run(parameters=best, sweep={"level": [1, 2]})) == [[7, 7], [1, 2]]
    earlier = gd.Ensemble(model, times=[1], replicates=1, initial={"N": 4}).run(workers=1)
    assert values(run(parameters=best, start=earlier.gillespie.states())) == [[4], [level]]
    with pytest.raises(InputError, match=r"from the maximum.*best\.pop\('level'\)"):
        run(parameters=best | {"half": 4})
    with pytest.raises(InputError, match="set it with initial="):
        run(parameters=best | {"N": 2})

    model.save("m.yaml")
    line = ["run", "m.yaml", "--times=3", "--replicates=1", "--record=N,level"]
    result = CliRunner().invoke(main, [*line, "ahead", "--best=best", "--set=other=2"])
    assert result.exit_code == 0, result.output
    assert values(gd.open("ahead")) == [[7], [level]]
    result = CliRunner().invoke(main, [*line, "wrong", "--best=ahead"])
    assert "needs the store of a maximum" in result.output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fitted_by", "options", "expected"),
    [
        ({"method": "binomial", "dt": 0.5}, "", ("binomial", 0.5)),
        ({"method": "binomial", "dt": 0.5}, "--dt 0.25", ("binomial", 0.25)),
        ({"method": "binomial", "dt": 0.5}, "--method direct", ("direct", None)),
        ({"continuous": ["X"]}, "", ("hybrid", None)),
        ({"method": "mean_field"}, "", ("direct", None)),
        ({"method": "mean_field"}, "--method mean_field", ("mean_field", None)),
    ],
)
@pytest.mark.filterwarnings("ignore::gillespie_dask.runs.verdict.UntrustedFitWarning")
def test_commands_at_the_best_values_keep_the_fitted_method(
    tmp_path, monkeypatch, fitted_by, options, expected
):
    monkeypatch.chdir(tmp_path)
    model = gd.Model(
        species={"X": 20},
        parameters={"k": 0.3},
        reactions={"decay": "X -> 0 @ k * X"},
        observations={"seen": "poisson(X + 1)"},
    )
    model.save("m.yaml")
    pd.DataFrame({"time": [1, 2], "seen": [16, 12]}).to_csv("seen.csv", index=False)
    filters = gd.Filter(model, "seen.csv", seed=1, **fitted_by)
    gd.Maximize(filters, {}, profile={"k": [0.2, 0.3]}).run("best", engine="numpy", workers=1)
    for line in ("run m.yaml run --t-end 2 --replicates 2", "filter m.yaml seen.csv filter"):
        arguments = f"{line} --best best --seed 1 --engine numpy --workers 1 {options}".split()
        result = CliRunner().invoke(main, arguments)
        assert result.exit_code == 0, result.output
        attrs = gd.open(arguments[0]).attrs
        assert (attrs["method"], attrs.get("dt")) == expected
        if not options:
            assert "as in best" in result.output or "run is stochastic" in result.output


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::gillespie_dask.runs.verdict.UntrustedFitWarning")
def test_a_figure_of_many_searches_has_the_shared_names_and_counts_the_rest(tmp_path):
    model = gd.Model(
        axes={"town": 17},
        species={"X[town]": 20},
        parameters={"own[town]": 1, "shared": 1},
        reactions={"decay[town]": "X[town] -> 0 @ own[town] * X[town]"},
        observations={"seen[town]": "normal(shared * X[town], 1)"},
    )
    rows = [(time, town, 20 / 2**time) for time in (1, 2) for town in range(17)]
    data = pd.DataFrame(rows, columns=["time", "town", "seen"])
    filters = gd.Filter(model, data, method="mean_field")
    bounds = {"own": (0.1, 2), "shared": (0.5, 2)}
    found = gd.Maximize(filters, bounds, starts=1, seed=1).run(tmp_path / "s", workers=1)
    figure = found.gillespie.plot()
    assert [ax.get_title() for ax in figure.axes[1:3]] == ["shared", "own[0]"]
    assert "3 of the 18 searched numbers are left out" in figure.get_supxlabel()
    assert "left out" not in found.gillespie.plot("own").get_supxlabel()
    for option, message in (
        ("--kind=predicted", "Error: --kind predicted does not go with this store's maximum; run"),
        ("--time=1", "Error: --time does not go with the plot of a maximum"),
    ):
        line = ["plot", str(tmp_path / "s"), option, "-o", str(tmp_path / "a.png")]
        assert message in CliRunner().invoke(main, line).output
