"""`gd.Snapshots` against closed forms, and with the estimators, the stores and the commands."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from households import HOUSEHOLD, final_size_log_likelihood, households
from scipy import stats
from test_fit import interrupt_in_round_3

import gillespie_dask as gd
from gillespie_dask.cli.main import main
from gillespie_dask.errors import InputError, SimulationError, StoreError, TooLargeError
from gillespie_dask.projection import memory
from gillespie_dask.runs.verdict import UntrustedFitWarning

pytestmark = pytest.mark.filterwarnings("error::gillespie_dask.runs.verdict.UntrustedFitWarning")


def gene(**observations):
    return gd.Model(
        species={"rna": 0},
        parameters={"k": 6, "dose": 1, "p": 0.5},
        reactions={"make": "0 -> rna @ dose * k", "lose": "rna -> 0 @ rna"},
        observations=observations or {"spots": "binomial(rna, 1)"},
    )


GENE = gene()
SPOTS = np.random.default_rng(1).poisson(6, 40)
CELLS = gd.Snapshots(GENE, pd.DataFrame({"spots": SPOTS}), start="stationary")


def mean_at(time, k=6):
    return k * -np.expm1(-np.asarray(time, float))


def test_times_conditions_and_repeats():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"time": rng.choice([0.5, 2], 300), "Dose": rng.choice([1, 3], 300)})
    data["spots"] = rng.poisson(data["Dose"] * mean_at(data["time"]))
    cells = gd.Snapshots(GENE, data.assign(remark="fine"))
    for k in (6, 2.5):
        exact = stats.poisson.logpmf(data["spots"], data["Dose"] * mean_at(data["time"], k)).sum()
        assert cells.log_likelihood(k=k) == pytest.approx(exact, abs=1e-5)
    assert f"300 individuals, {len(data.drop_duplicates())} distinct" in repr(cells)
    with pytest.raises(InputError, match="dose is a column of the data"):
        cells.log_likelihood(dose=2)


@pytest.mark.parametrize(("k", "spots"), [(6, 150), (0.01, 60), (400, 0)])
@pytest.mark.parametrize("start", [None, "stationary"])
def test_a_cell_far_out_in_a_tail(k, spots, start):
    cells = gd.Snapshots(GENE, pd.DataFrame({"time": [1], "spots": [spots]}), start=start)
    exact = stats.poisson.logpmf(spots, k if start else mean_at(1, k))
    assert cells.log_likelihood(k=k) == pytest.approx(exact, abs=1e-3)


@pytest.mark.parametrize("limit", [0, 7, 60])
@pytest.mark.parametrize(
    ("law", "tail"),
    [
        ("binomial(rna, 0.5)", lambda limit, rna: stats.binom.sf(limit, rna, 0.5)),
        (
            "negative_binomial(mean=rna / 50, size=0.5)",
            lambda limit, rna: stats.nbinom.sf(limit, 0.5, 0.5 / (0.5 + rna / 50)),
        ),
    ],
)
def test_a_count_above_a_limit(law, tail, limit):
    data = pd.DataFrame({"spots": [f">{limit}", f"> {limit}"]})
    cells = gd.Snapshots(gene(spots=law), data, start="stationary")
    rna = np.arange(300)
    exact = 2 * np.log(tail(limit, rna) @ stats.poisson.pmf(rna, 6))
    assert cells.log_likelihood() == pytest.approx(exact, abs=1e-3)


@pytest.mark.slow
def test_a_limit_is_told_from_its_number_in_the_likelihood_and_the_figure():
    cells = gd.Snapshots(GENE, pd.DataFrame({"spots": ["3", "<3", ">3"]}), start="stationary")
    rna = stats.poisson(6)
    assert cells.log_likelihood() == pytest.approx(rna.logpmf(3) + rna.logcdf(2) + rna.logsf(3))
    heights = cells.plot().axes[0].patches[0].get_data().values
    assert heights[:5] == pytest.approx([1 / 9, 1 / 9, 1 / 9, 1 / 3, 1 / 3])


def test_the_display_lists_the_ignored_columns():
    data = pd.DataFrame({"spots": [3, 4], "well": "A1", "area": 2.5, "individuals": [5, 6]})
    lines = repr(gd.Snapshots(GENE, data, start="stationary")).splitlines()
    assert ["ignored", "well,", "area"] in [line.split() for line in lines]
    assert "ignored" not in repr(CELLS)


@pytest.mark.slow
def test_arviz_gets_a_term_for_each_individual():
    pytest.importorskip("arviz")
    data = pd.DataFrame({"time": [2, 1, 2, 2], "dose": [1, 2, 2, 1], "spots": [5, 7, 3, 5]})
    fit = gd.Fit(gd.Snapshots(GENE, data), {"k": "uniform(0, 12)"}, draws=20, chains=1, seed=1)
    posterior = fit.run(workers=1)
    terms = posterior.gillespie.to_arviz()["log_likelihood"]["data"]
    data = data.sort_values(["time", "spots"])
    means = data["dose"].to_numpy() * mean_at(data["time"], posterior["k"].to_numpy()[..., None])
    assert terms.to_numpy() == pytest.approx(stats.poisson.logpmf(data["spots"], means), abs=1e-5)
    assert terms["time"].to_numpy().tolist() == [1, 2, 2, 2]


def test_a_cell_that_cannot_be():
    cells = gd.Snapshots(GENE, pd.DataFrame({"time": [0, 1], "spots": [1, 1]}))
    assert cells.log_likelihood() == -np.inf
    with pytest.raises(SimulationError, match="an individual at time 0, or an earlier one"):
        gd.Fit(cells, {"k": "uniform(1, 2)"}, draws=20, chains=1, seed=1).run(workers=1)


def test_several_observations_with_gaps_limits_and_a_covariate(tmp_path):
    model = gene(spots="binomial(rna, p)", glow="normal(10 * rna, 4)", tags="poisson(rna + 0.1)")
    path = tmp_path / "cells.csv"
    path.write_text("spots,glow,tags,p\n2,51.5,4,0.4\n<3,,7,0.9\n,12.25,NA,0.5\n,,,\n3,70,-,0.4\n")
    rna = np.arange(100)
    glow = stats.norm(10 * rna, 4).pdf
    tags = stats.poisson(rna + 0.1).pmf
    by_cell = [
        stats.binom.pmf(2, rna, 0.4) * glow(51.5) * tags(4),
        stats.binom.cdf(2, rna, 0.9) * tags(7),
        glow(12.25),
        stats.binom.pmf(3, rna, 0.4) * glow(70),
    ]
    cells = gd.Snapshots(model, path, start="stationary")
    exact = np.log(by_cell @ stats.poisson.pmf(rna, 6)).sum()
    assert cells.log_likelihood() == pytest.approx(exact, abs=1e-8)
    assert [ax.get_title() for ax in cells.plot().axes] == ["spots", "glow", "tags"]


def test_elements_of_an_array_and_their_total():
    model = gd.Model(
        axes={"gene": ["a", "b"]},
        species={"X[gene]": 0},
        parameters={"k[gene]": [2, 3]},
        reactions={"make[gene]": "0 -> X[gene] @ k[gene]", "lose[gene]": "X[gene] -> 0 @ X[gene]"},
        observations={"seen[gene]": "binomial(X[gene], 1)", "all": "binomial(sum(X), 1)"},
    )
    data = pd.DataFrame({"seen[a]": [1, 4, None], "seen[b]": [2, None, None], "all": [3, 6, 9]})
    cells = gd.Snapshots(model, data, start="stationary")
    exact = stats.poisson.logpmf([1, 2, 4, 2, 9], [2, 5, 2, 5, 7]).sum()
    assert cells.log_likelihood({"k[b]": 5}) == pytest.approx(exact, abs=1e-8)
    long = gd.Data(pd.DataFrame({"gene": ["a", "b"], "seen": [1, 2]}), time=False)
    cells = gd.Snapshots(model, long, start="stationary")
    assert cells.log_likelihood(k=[1, 4]) == pytest.approx(
        stats.poisson.logpmf([1, 2], [1, 4]).sum()
    )


def test_the_final_sizes_of_households():
    data = households()
    for given, start in ((data, "stationary"), (data.assign(time=500), None)):
        sizes = gd.Snapshots(HOUSEHOLD, given, start=start)
        for beta in (0.1, 0.8):
            exact = final_size_log_likelihood(data, beta)
            assert sizes.log_likelihood(beta=beta) == pytest.approx(exact, abs=1e-7)


def test_it_is_a_pure_function_of_its_values():
    values = [6, 300, 0.5, 6.001]
    first = [CELLS.log_likelihood(k=k) for k in values]
    memory.forget()
    copy = pickle.loads(pickle.dumps(CELLS))
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(lambda k: copy.log_likelihood(k=k), values[::-1])) == first[::-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,spots\n1,2.5\n", "row 2: '2.5' in column 'spots' is no count"),
        ("time,spots\n1,<0\n", "needs a whole number from 1"),
        ("time,spots,dose\n1,2,1\n1,3,\n", "row 3: the cell in column 'dose' must be a number"),
        ("time,spots,rna\n1,2,0.5\n", "must be a whole number from 0, since it is the initial"),
        ("time,spots\n-1,2\n", "time -1 is before the start"),
        ("time,spots\n1,\n", "no row has a value"),
        ("time,spot\n1,2\n", "did you mean 'spots'"),
        ("spots\n2\n3\n", "no column, and no index, named 'time'"),
    ],
)
def test_bad_data(text, message, tmp_path):
    (tmp_path / "cells.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        gd.Snapshots(GENE, tmp_path / "cells.csv")


def test_other_refusals():
    data = pd.DataFrame({"time": [1], "spots": [2]})
    with pytest.raises(InputError, match="spots counts firings"):
        gd.Snapshots(gene(spots="poisson(make)"), data)
    with pytest.raises(SimulationError, match=r"observation spots is binomial\(n=\d+, p=2\)"):
        gd.Snapshots(gene(spots="binomial(rna, 4 * p)"), data).log_likelihood()
    with pytest.raises(TooLargeError, match="with k = 1e\\+06 .*max_states=300"):
        gd.Snapshots(GENE, data, max_states=300).log_likelihood(k=1e6)
    with pytest.raises(InputError, match="the rows have no times"):
        gd.Filter(GENE, gd.Data(data, time=False))
    with pytest.raises(InputError, match="named 'time'"):  # its rows might be from any times
        gd.Snapshots(gene(spots="poisson(time + rna)"), data[["spots"]], start="stationary")


def assert_is_the_gamma_posterior(posterior, total, cells):
    """The prior is a gamma of shape 2 and mean 10."""
    exact = stats.gamma(2 + total, scale=1 / (0.2 + cells))
    draws = posterior["k"].values.ravel()
    # The draws of a population are worth about half as many independent ones.
    assert abs(draws.mean() - exact.mean()) < 4 * exact.std() / np.sqrt(len(draws) / 2)
    assert abs(draws.std() / exact.std() - 1) < 4 / np.sqrt(len(draws))


PRIOR = {"k": "gamma(shape=2, mean=10)"}


def test_a_fit_resumes_and_draws_its_histograms(tmp_path):
    fit = gd.Fit(CELLS, PRIOR, draws=60, chains=1, seed=1)
    interrupt_in_round_3(fit, tmp_path / "fit")
    posterior = gd.resume(tmp_path / "fit", workers=2)
    assert_is_the_gamma_posterior(posterior, SPOTS.sum(), len(SPOTS))
    draw = posterior.isel(chain=0, draw=7)
    assert draw["log_likelihood"] == CELLS.log_likelihood(k=draw["k"].item())
    assert "master equation" in repr(posterior.gillespie)
    assert "5 draws of the posterior" in posterior.gillespie.plot(draws=5).get_supxlabel()
    assert gd.Ensemble(GENE, parameters=posterior, times=[1]).method == "direct"
    with pytest.raises(InputError, match="parameters=posterior"):
        posterior.gillespie.states()
    other = gd.Snapshots(GENE, pd.DataFrame({"spots": SPOTS[1:]}), start="stationary")
    with pytest.raises(StoreError, match="the data"):
        gd.Fit(other, PRIOR, chains=1).run(tmp_path / "fit")


@pytest.mark.slow
def test_a_list_with_a_filter_and_an_update(tmp_path):
    model = gd.Model(
        species={"X": 0},
        parameters={"k": 1},
        reactions={"never": "X -> 0 @ X"},
        observations={"seen": "poisson(k)"},
    )
    series = gd.Filter(model, pd.DataFrame({"time": [1, 2], "seen": [20, 25]}), particles=2)
    posterior = gd.Fit([CELLS, series], PRIOR, draws=200, seed=1).run(tmp_path)
    assert_is_the_gamma_posterior(posterior, SPOTS.sum() + 45, len(SPOTS) + 2)
    assert gd.verify(tmp_path).faults == ()
    assert "master equation + direct" in repr(posterior.gillespie)
    assert posterior.gillespie.states(part=1).sizes["replicate"] == 400
    assert "40 individuals" in posterior.gillespie.plot(part=0, draws=3).get_supxlabel()
    some = posterior.isel(draw=slice(5))
    terms = some.gillespie.to_arviz()["log_likelihood"]["data"]
    exact = stats.poisson.logpmf([*np.sort(SPOTS), 20, 25], some["k"].to_numpy()[..., None])
    assert terms.to_numpy() == pytest.approx(exact, abs=1e-4)
    assert terms["part"].to_numpy().tolist() == [0] * 40 + [1, 1]
    more = gd.Snapshots(GENE, pd.DataFrame({"spots": [*SPOTS, 3, 4]}), start="stationary")
    updated = gd.Fit([more, series], PRIOR, draws=200, seed=2, start=posterior).run()
    assert_is_the_gamma_posterior(updated, SPOTS.sum() + 52, len(SPOTS) + 4)


@pytest.mark.slow
def test_a_wide_prior_neither_hangs_nor_biases_in_silence():
    data = pd.DataFrame({"time": 30, "spots": SPOTS})
    wide = {"k": "loguniform(0.01, 1e9)"}
    posterior = gd.Fit(gd.Snapshots(GENE, data), wide, draws=200, chains=1, seed=1).run()
    exact = stats.gamma(SPOTS.sum(), scale=1 / len(SPOTS))
    assert abs(posterior["k"].mean() - exact.mean()) < 4 * exact.std() / np.sqrt(200 / 2)
    assert "of the priors, in which the master equation needed" in repr(posterior.gillespie)

    cramped = gd.Snapshots(GENE, data.assign(spots=SPOTS + 60), max_states=250)
    with pytest.warns(UntrustedFitWarning, match="may be cut off"):
        gd.Fit(cramped, {"k": "uniform(40, 90)"}, draws=50, chains=1, seed=1).run()


@pytest.mark.filterwarnings("ignore::gillespie_dask.runs.verdict.UntrustedFitWarning")
def test_values_that_never_settle_are_left_out_of_a_fit():
    model = gd.Model(
        species={"X": 1},
        parameters={"b": 1},
        reactions={"birth": "X -> 2 X @ b * X", "death": "X -> 0 @ X + X * X / 500"},
        observations={"seen": "poisson(X + 1)"},
    )
    cells = gd.Snapshots(model, pd.DataFrame({"seen": [0, 1, 2]}), start="stationary")
    with pytest.raises(TooLargeError, match="stays in passing states.*early enough$"):
        cells.log_likelihood(b=8.47)
    posterior = gd.Fit(cells, {"b": "loguniform(0.1, 10)"}, draws=20, chains=1, seed=1).run()
    assert posterior["abandoned"].max() > 0
    assert "did not settle" in " ".join(repr(posterior.gillespie).split())


def test_a_table_of_frequencies():
    table = pd.DataFrame({"spots": range(400), "Individuals": np.bincount(SPOTS, minlength=400)})
    cells = gd.Snapshots(GENE, table, start="stationary")
    assert cells.log_likelihood() == CELLS.log_likelihood()
    for header in ("count", "N", "number of cells", "n_cells"):
        with pytest.raises(InputError, match=f"'{header}' may say how many individuals"):
            gd.Snapshots(GENE, table.rename(columns={"Individuals": header}), start="stationary")
    for wrong in (-1, 0.5, np.nan):
        with pytest.raises(InputError, match="Individuals"):
            gd.Snapshots(GENE, table.assign(Individuals=[wrong, *[1] * 399]), start="stationary")
    numbered = pd.DataFrame({"spots": SPOTS, "number": range(len(SPOTS))})  # whose rows repeat
    assert (
        gd.Snapshots(GENE, numbered, start="stationary").log_likelihood() == cells.log_likelihood()
    )


@pytest.mark.parametrize("header", ["dose_nM", "Dose (nM)"])
def test_a_condition_with_its_unit_is_not_ignored(header):
    table = pd.DataFrame({"time": 1, header: [1, 3], "spots": [4, 9]})
    with pytest.raises(InputError, match="may give the parameter dose"):
        gd.Snapshots(GENE, table)
    for column, doses in ((header, np.array([1, 3])), (None, 1)):
        cells = gd.Snapshots(GENE, gd.Data(table, columns={"dose": column}))
        exact = stats.poisson.logpmf([4, 9], doses * mean_at(1)).sum()
        assert cells.log_likelihood() == pytest.approx(exact, abs=1e-5)


def test_a_condition_of_minus_zero_is_zero():
    data = pd.DataFrame({"time": [1, 2, 1], "dose": [-0.0, 0.0, 1], "spots": [0, 0, 4]})
    exact = stats.poisson.logpmf(4, mean_at(1))
    assert gd.Snapshots(GENE, data).log_likelihood() == pytest.approx(exact, abs=1e-5)


def test_the_maximum_and_its_figure():
    found = gd.Maximize(CELLS, {"k": (1e-3, 1e3)}, starts=2, seed=1).run(workers=1)
    assert found.gillespie.best()["k"] == pytest.approx(SPOTS.mean(), rel=1e-3)
    data, model = (patch.get_data() for patch in CELLS.plot(found).axes[0].patches)
    np.testing.assert_allclose(data.values, np.histogram(SPOTS, data.edges)[0] / len(SPOTS))
    exact = np.diff(stats.poisson.cdf(model.edges, found.gillespie.best()["k"]))
    np.testing.assert_allclose(model.values, exact, rtol=1e-6)


# A Poisson regression: the mean of the spots is base + slope * dose.
DOSED = gd.Model(
    species={"rna": 0},
    parameters={"base": 1, "slope": 1, "dose": 0},
    reactions={"make": "0 -> rna @ base + slope * dose", "lose": "rna -> 0 @ rna"},
    observations={"spots": "binomial(rna, 1)"},
)
AT_REST = gd.Snapshots(DOSED, pd.DataFrame({"spots": SPOTS}), start="stationary")
TREATED = gd.Snapshots(DOSED, pd.DataFrame({"spots": 2 * SPOTS, "dose": 3}), start="stationary")


def test_a_climb_by_the_terms_of_a_list_resumes(tmp_path):
    bounds = {"base": (0.1, 100), "slope": (0.1, 100)}
    search = gd.Maximize([AT_REST, TREATED], bounds, starts=1, seed=1)
    interrupt_in_round_3(search, tmp_path / "best")
    found = gd.resume(tmp_path / "best", workers=1)
    xr.testing.assert_equal(found, search.run(workers=1))
    exact = {"base": SPOTS.mean(), "slope": SPOTS.mean() / 3}
    highest = AT_REST.log_likelihood(exact) + TREATED.log_likelihood(exact)
    assert found["log_likelihood"].item() == pytest.approx(highest, abs=1e-3)


@pytest.mark.slow
def test_a_profile_by_the_terms():
    slopes = np.linspace(0.8, 3.2, 9)
    options = {"profile": {"slope": slopes}, "starts": 1, "seed": 1}
    profile = gd.Maximize([AT_REST, TREATED], {"base": (0.1, 100)}, **options).run(workers=1)
    bases = np.linspace(3, 9, 6001)[:, None]
    for slope, found in zip(slopes, profile["log_likelihood"].values.ravel(), strict=True):
        terms = stats.poisson.logpmf(SPOTS, bases) + stats.poisson.logpmf(
            2 * SPOTS, bases + 3 * slope
        )
        assert found == pytest.approx(terms.sum(axis=1).max(), abs=1e-3)


def test_the_overlay_of_an_ensemble():
    data = pd.DataFrame({"time": [1, 1, 2, 2], "dose": [1, 2, 1, 2], "spots": [3, 8, 5, 11]})
    options = {"times": [1, 2], "replicates": 2000, "seed": 1, "record": ["spots"]}
    ensemble = gd.Ensemble(GENE, sweep={"dose": [1, 2]}, **options).run(engine="numpy")
    sampled = ensemble.gillespie.plot_snapshots(data)
    exact = gd.Snapshots(GENE, data).plot()
    assert sampled.axes[1].get_title() == exact.axes[1].get_title() == "time = 2, dose = 1"
    for ours, theirs in zip(sampled.axes, exact.axes, strict=True):
        shares, chances = (ax.patches[1].get_data().values for ax in (ours, theirs))
        assert (abs(shares - chances) <= 4.5 * np.sqrt(chances / 2000) + 1 / 2000).all()
    with pytest.raises(InputError, match="the data has dose = 2, and the ensemble has not"):
        gd.Ensemble(GENE, **options).run(engine="numpy").gillespie.plot_snapshots(data)


def test_the_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    GENE.save("gene.yaml")
    pd.DataFrame({"spots": SPOTS}).to_csv("cells.csv", index=False)

    def run(words):
        return CliRunner().invoke(main, words.split())

    common = "gene.yaml cells.csv found --bounds k=1..50 --starts 2 --seed 1 --workers 1"
    assert run(f"maximize {common} --snapshots --stationary").exit_code == 0
    expected = gd.Maximize(CELLS, {"k": (1, 50)}, starts=2, seed=1).run(workers=1)
    xr.testing.assert_equal(gd.open("found"), expected)
    assert "go only with --snapshots" in run(f"maximize {common} --stationary --time=").output
    assert "--particles does not go" in run(f"maximize {common} --snapshots --particles 9").output
    refusal = run(f"maximize {common} --snapshots --continuous rna").output
    assert "--continuous does not go" in refusal
    fit = "fit gene.yaml cells.csv fit --snapshots --stationary --prior k=uniform(4,8) --draws 20"
    assert "method" in run(f"{fit} --chains 1 --seed 1 --workers 1").output
    assert run("plot fit -o cells.png").exit_code == 0


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::gillespie_dask.runs.verdict.UntrustedFitWarning")
def test_a_posterior_is_drawn_at_chosen_times_with_its_data_as_dots_if_coloured():
    data = pd.DataFrame(
        {"time": [1, 1, 2, 2, 2], "dose": [1, 2, 1, 1, 2], "spots": [0, 1, 2, 4, 3]}
    )
    fit = gd.Fit(gd.Snapshots(GENE, data), {"k": "uniform(1, 5)"}, draws=20, chains=1, seed=1)
    figure = fit.run(workers=1).gillespie.plot(time=2, hue="dose", draws=3)
    assert figure.get_supxlabel().startswith("3 individuals")
    (ax,) = figure.axes
    counts, shares = ax.lines[0].get_data()
    assert dict(zip(counts[shares > 0], shares[shares > 0], strict=True)) == {2: 0.5, 4: 0.5}
    assert sum(patch.get_fill() for patch in ax.patches) == 2  # only the bands are shaded
