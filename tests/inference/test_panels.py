"""Filters whose labels share nothing random, and are resampled apart."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from master_equation import DATA, MODEL, PEOPLE, exact_filter

import gillespie_dask as gd
from gillespie_dask.errors import InputError, SimulationError
from gillespie_dask.inference.likelihoods.filters import alike, particles
from gillespie_dask.inference.likelihoods.filters.panels import unit_seed

BETAS = [1.5, 2.0, 3.0]
HOMES = {
    "axes": {"home": ["a", "b", "c"]},
    "species": {"S[home]": PEOPLE - 1, "I[home]": 1},
    "parameters": {"beta[home]": BETAS, "gamma": 0.5},
    "reactions": {
        "infect[home]": f"S[home] -> I[home] @ beta[home] * S[home] * I[home] / {PEOPLE}",
        "recover[home]": "I[home] -> 0 @ gamma * I[home]",
    },
    "observations": {"ill[home]": "poisson(I[home] + 0.1)"},
}
PANEL = gd.Model(**HOMES)
PANEL_DATA = pd.DataFrame({"time": DATA.time, **{f"ill[{home}]": DATA.ill for home in "abc"}})


def changed(**sections):
    return gd.Model(
        **{name: HOMES.get(name, {}) | sections.get(name, {}) for name in HOMES | sections}
    )


def units_of(model, data=PANEL_DATA, **options):
    blocks = gd.Filter(model, data, **options)._spec.blocks
    return blocks and blocks.axes


def errors(values, mean):
    return float(abs(values.mean() - mean) / values.std() * np.sqrt(values.size))


@pytest.mark.parametrize("method", [{}, {"method": "binomial", "dt": 0.25}], ids=str)
def test_each_unit_is_the_very_filter_that_it_would_be_alone(method):
    options = {"particles": 50, "replicates": 3, "sweep": {"gamma": [0.4, 0.5]}} | method
    panel = gd.Filter(PANEL, PANEL_DATA, seed=1, **options).run()
    assert panel.attrs["units"] == "home"
    assert "blocks" not in panel.attrs
    for unit, (home, beta) in enumerate(zip("abc", BETAS, strict=True)):
        seed = unit_seed(np.random.SeedSequence(1), unit)
        alone = gd.Filter(MODEL, DATA, seed=seed, parameters={"beta": beta}, **options).run()
        in_panel = panel.sel(home=home, name=f"I[{home}]")
        np.testing.assert_array_equal(in_panel.block_log_likelihood, alone.log_likelihood)
        np.testing.assert_array_equal(
            in_panel.block_effective_sample_size, alone.effective_sample_size
        )
        np.testing.assert_array_equal(
            in_panel.filtered_quantiles, alone.filtered_quantiles.sel(name="I")
        )
    np.testing.assert_allclose(panel.block_log_likelihood.sum("home"), panel.log_likelihood)
    np.testing.assert_allclose(panel.log_likelihood_terms.sum("time"), panel.log_likelihood)


@pytest.mark.parametrize("method", ["direct", "rejection", "nodes", "tau"])
def test_the_product_of_the_units_is_unbiased(method):
    filters = gd.Filter(PANEL, PANEL_DATA, particles=20, replicates=1500, seed=2, method=method)
    likelihoods = np.exp(filters.run().log_likelihood)
    assert errors(likelihoods, np.exp(sum(exact_filter(beta)[0] for beta in BETAS))) < 4.5
    assert errors(likelihoods, np.exp(sum(exact_filter(beta, 0.4)[0] for beta in BETAS))) > 4.5


def test_a_single_call_gives_the_run_s_likelihood_and_takes_arrays_and_elements():
    filters = gd.Filter(PANEL, PANEL_DATA, particles=50, seed=3)
    assert filters.log_likelihood() == filters.run().log_likelihood.item()
    other = gd.Filter(PANEL, PANEL_DATA, particles=50, seed=3, parameters={"beta": [1.5, 4, 3]})
    filters.log_likelihood(beta=[1, 1, 1])
    assert filters.log_likelihood(beta=[1.5, 4, 3]) == other.log_likelihood()
    assert filters.log_likelihood({"beta[b]": 4}) == other.log_likelihood()
    assert "3 along home" in repr(filters)


def test_an_error_names_the_unit_that_has_it():
    filters = gd.Filter(PANEL, PANEL_DATA, particles=50, seed=3)
    filters.log_likelihood(beta=[1, 1, 1])
    with pytest.raises(SimulationError, match=r"infect\[c\]"):
        filters.log_likelihood(beta=[1, 1, -1])


COUPLINGS = {
    "a rate": {"reactions": {"visit[home]": "S[home] -> I[home] @ 0.01 * sum(I) * S[home]"}},
    "a definition": {
        "definitions": {"all": "sum(I)"},
        "reactions": {"visit[home]": "S[home] -> I[home] @ 0.01 * all * S[home]"},
    },
    "a move": {"reactions": {"move": "S[a] -> S[b] @ 0.1 * S[a]"}},
    "a sink that a rate reads": {
        "species": {"R": 0},
        "reactions": {"die[home]": "I[home] -> R @ I[home] / (1 + R)"},
    },
    "a sink that is emptied": {
        "species": {"R": 0},
        "reactions": {"die[home]": "I[home] -> R @ I[home]", "bury": "R -> 0 after 1"},
    },
    "a sink that is reset": {
        "species": {"R": 0},
        "reactions": {"die[home]": "I[home] -> R @ I[home]"},
        "events": {"e": {"at": 2, "set": {"R": 0}}},
    },
    "a draw at the start": {"parameters": {"gamma": {"initial": "uniform(0.4, 0.6)"}}},
    "a drawn count": {
        "parameters": {"n": {"initial": "poisson(1)"}},
        "species": {"I[home]": "1 + n"},
    },
    "an event's draw": {"events": {"e": {"at": 2, "set": {"gamma": "uniform(0.4, 0.6)"}}}},
    "a named draw": {
        "events": {"e": {"at": 2, "draw": {"x": "uniform(1, 2)"}, "set": {"beta[home]": "x"}}}
    },
    "a condition": {"events": {"e": {"when": "I[a] > 3", "set": {"beta[home]": 1}}}},
    "a random delay": {
        "events": {"e": {"at": 1, "after": "uniform(0, 1)", "set": {"beta[home]": 1}}}
    },
    "a report": {"observations": {"ill[home]": "poisson(I[home] + 0.1 * sum(I) + 0.1)"}},
    "a register": {
        "events": {
            "e": {
                "move": "S",
                "table": pd.DataFrame({"time": [1], "from": ["a"], "to": ["b"], "count": [1]}),
            }
        }
    },
}
HARMLESS = {
    "a sink of stays": {"species": {"Q": 0}, "reactions": {"go[home]": "S[home] -> Q after 9"}},
    "a timed event": {"events": {"e": {"at": 2, "set": {"gamma": 0.6}}}},
    "a draw for each": {"events": {"e": {"every": 1, "set": {"beta[home]": "uniform(1, 2)"}}}},
    "a condition for each": {
        "events": {"e[home]": {"when": "I[home] > 3", "set": {"beta[home]": 1}}}
    },
    "a fixed species": {
        "species": {"G": 1},
        "reactions": {"come[home]": "G -> G + S[home] @ 0.1 * G"},
    },
    "a sum that is only recorded": {"definitions": {"all": "sum(I)"}},
    "a report with no data": {"observations": {"all": "poisson(sum(I))"}},
    "a sum of parameters": {"parameters": {"gamma": "sum(beta) / 13"}},
}


@pytest.mark.parametrize("name", [*COUPLINGS, *HARMLESS])
def test_only_what_is_shared_and_random_couples_the_labels(name):
    model = changed(**(COUPLINGS | HARMLESS)[name])
    assert units_of(model) == (("home",) if name in HARMLESS else None)


def test_an_invariant_is_checked_in_its_unit_or_else_warned_of():
    within = gd.Model(**HOMES, invariants=[f"S[home] + I[home] == {PEOPLE}"])
    with pytest.raises(SimulationError, match="the invariant .* does not hold"):
        gd.Filter(within, PANEL_DATA, particles=5, seed=1).run(engine="numpy")
    with pytest.warns(UserWarning, match="an invariant that reads several of them is not checked"):
        gd.Filter(gd.Model(**HOMES, invariants=["sum(I) < 3"]), PANEL_DATA)


def test_data_on_a_total_couples_the_labels():
    model = changed(observations={"all": "poisson(sum(I) + 1)"})
    assert units_of(model, PANEL_DATA.assign(all=3)) is None
    model = changed(
        species={"R": 0},
        reactions={"die[home]": "I[home] -> R @ I[home]"},
        observations={"dead": "poisson(R + 1)"},
    )
    assert units_of(model, PANEL_DATA.assign(dead=3)) is None


@pytest.mark.parametrize("sink", ["R", "R[well]"])
def test_a_sink_that_all_units_fill_is_the_sum_of_their_parts(sink):
    model = changed(
        axes={"fate": ["well", "dead"]},
        species={"R" if sink == "R" else "R[fate]": 2},
        reactions={"recover[home]": f"I[home] -> {sink} @ gamma * I[home]"},
        definitions={"all": f"{sink} + I[a] + I[b] + I[c] + sum(S)"},
    )
    options = {"particles": 200, "seed": 4}
    everyone = 3 * PEOPLE + 7
    ds = gd.Filter(model, PANEL_DATA, initial={"R": 7}, record=["R", "all"], **options).run()
    without = gd.Filter(PANEL, PANEL_DATA, **options).run()
    np.testing.assert_array_equal(ds.block_log_likelihood, without.block_log_likelihood)
    others = without.filtered_mean.sel(name=[f"{x}[{home}]" for x in "SI" for home in "abc"])
    np.testing.assert_allclose(ds.filtered_mean.sel(name=sink) + others.sum("name"), everyone)
    assert (ds.filtered_quantiles.sel(name="all") == everyone).all()
    np.testing.assert_allclose(ds.gillespie.smoothed("all")["mean"], everyone)

    states = ds.gillespie.states()
    counts = states.counts.drop_sel(species="R[dead]", errors="ignore")
    assert (counts.sum("species") == everyone).all()
    later = PANEL_DATA[:1].assign(time=7)
    assert units_of(model, later, start=states) is None
    going_on = gd.Filter(model, later, start=states.isel(replicate=0), record=["all"], **options)
    assert (going_on.run().filtered_quantiles.sel(name="all") == everyone).all()


def test_names_that_read_several_units_have_the_bands_of_their_sum():
    model = changed(
        definitions={
            "all": "sum(I)",
            "share[home]": "(I[home] + 1) / (all + 3)",
            "twice": "2 * gamma",
        },
        observations={"reported": "poisson(sum(infect) + all)"},
    )
    options = {"particles": 2000, "replicates": 12, "seed": 4}
    record = ["I", "infect", "all", "share", "twice", "reported"]
    ds = gd.Filter(model, PANEL_DATA, record=record, **options).run()
    plain = gd.Filter(model, PANEL_DATA, record=[], **options).run()
    np.testing.assert_array_equal(ds.log_likelihood, plain.log_likelihood)

    means = ds.filtered_mean
    exact = sum(exact_filter(beta)[1] for beta in BETAS)
    for ours, mean in zip(means.sel(name="all").T, exact, strict=True):
        assert errors(ours, mean) < 4.5
    np.testing.assert_allclose(means.sel(name=[f"share[{home}]" for home in "abc"]).sum("name"), 1)
    assert (means.sel(name="twice").round(9) == 1).all()
    parts = means.sel(name=["all", "infect[a]", "infect[b]", "infect[c]"]).sum("name")
    assert errors(means.sel(name="reported") - parts, 0) < 4.5

    total = ds.gillespie.filtered("I", total="home")["quantiles"].squeeze("name")
    np.testing.assert_array_equal(total, ds.filtered_quantiles.sel(name="all").mean("replicate"))
    last = ds.gillespie.states().counts.sel(species=["I[a]", "I[b]", "I[c]"]).sum("species")
    quantiles = np.quantile(last, ds["quantile"], method="inverted_cdf")
    assert abs(quantiles - total.sel(time=6)).max() <= 1


# Stays, a delayed event, tallies with their own intervals, a second axis and a part with no label.
RICH = gd.Model(
    axes={"dose": [1, 2], "cell": ["x", "y"]},
    species={"M[dose, cell]": "poisson(3)", "B": 5},
    parameters={"k[dose]": [3, 5], "on": 1},
    reactions={
        "make[dose, cell]": "0 -> M[dose, cell] @ on * k[dose]",
        "lose[dose, cell]": "M[dose, cell] -> 0 after gamma(shape=2, mean=1)",
        "fade": "B -> 0 @ 0.2 * B",
    },
    events={"dim": {"at": 2, "after": 1.5, "set": {"on": 0.5}}},
    observations={
        "made[dose, cell]": {"law": "poisson(make[dose, cell] + 0.1)", "over": 1.5},
        "background": "poisson(B + 0.1)",
    },
)
RICH_DATA = pd.DataFrame(
    {
        "time": [2, 3],
        "made[1,x]": [4, 5],
        "made[1,y]": [None, "<4"],
        "made[2,x]": [8, 7],
        "made[2,y]": [None, None],
        "background": [3, 3],
    }
)


@pytest.mark.slow
@pytest.mark.parametrize("method", [{}, {"method": "binomial", "dt": 0.25}], ids=str)
def test_the_engines_agree_on_a_rich_panel_and_its_states_go_on(method):
    filters = gd.Filter(RICH, RICH_DATA, particles=40, replicates=2, seed=5, **method)
    ds = filters.run()
    xr.testing.assert_allclose(ds, filters.run(engine="numpy"))
    assert ds.block_log_likelihood.dims == ("replicate", "dose", "cell")
    assert (ds.block_log_likelihood.sel(dose=2, cell="y") == 0).all()
    assert (ds.block_log_likelihood.sum(["dose", "cell"]) > ds.log_likelihood + 1).all()

    states = ds.gillespie.states()
    later = gd.Ensemble(
        RICH, start=states, times=[3.25, 50], parameters={"k": 0}, record=["M", "on"]
    ).run()
    assert (later.counts.sel(time=50) == 0).all()  # so every molecule had its stay
    assert later.derived.sel(definition="on").mean("replicate").values.tolist() == [1, 0.5]
    more = RICH_DATA.assign(time=[5, 6])
    going_on = gd.Filter(RICH, more, start=states, particles=40, seed=5).run()
    assert going_on.attrs["units"] == "dose, cell"
    assert np.isfinite(going_on.log_likelihood).all()


@pytest.mark.slow
def test_alike_units_share_a_prepared_model_for_their_states(monkeypatch):
    ds = gd.Filter(RICH, RICH_DATA, particles=40, replicates=2, seed=5).run()
    models = set()
    compute = particles._Particles.compute

    def noting(job, *arguments):
        models.add(tuple(job.spec.paths.model.network.species))
        compute(job, *arguments)

    monkeypatch.setattr(particles._Particles, "compute", noting)
    shared = ds.gillespie.states()
    assert len(models) == 3  # a cell with data, the one without, and the rest
    monkeypatch.setattr(alike, "_MOST_PATTERNS", 0)
    xr.testing.assert_equal(ds.gillespie.states(), shared)
    assert len(models) == 5


def test_a_filter_goes_on_by_unit_only_from_states_that_are_independent():
    early, late = PANEL_DATA[:2], PANEL_DATA[2:]
    first = gd.Filter(PANEL, early, particles=4000, seed=6).run()
    states = first.gillespie.states()
    second = gd.Filter(PANEL, late, start=states, particles=4000, seed=6).run()
    both = (first.block_log_likelihood + second.block_log_likelihood).squeeze()
    np.testing.assert_allclose(both, [exact_filter(beta)[0] for beta in BETAS], atol=0.25)

    ensemble = gd.Ensemble(PANEL, times=[2], replicates=20, seed=1).run().gillespie.states()
    assert units_of(PANEL, late, start=ensemble) == ("home",)
    assert units_of(PANEL, late, start=states.isel(replicate=0)) == ("home",)
    chosen = states.isel(replicate=(states.counts.sum("species") > 20).values)
    assert units_of(PANEL, late, start=chosen) is None
    forced = gd.Filter(PANEL, late, start=chosen, blocks="home")
    assert "approximate, blocks = home" in repr(forced)

    gammas = xr.DataArray(np.linspace(0.3, 0.7, 20), dims="replicate")
    varied = gd.Ensemble(PANEL, times=[2], replicates=20, parameters={"gamma": gammas}).run()
    assert units_of(PANEL, late, start=varied.gillespie.states()) is None
    with pytest.raises(InputError, match="blocks: the states differ in gamma"):
        gd.Filter(PANEL, late, start=varied.gillespie.states(), blocks="home")


def test_the_verdict_names_the_unit_that_collapsed(tmp_path):
    data = PANEL_DATA.copy()
    data.loc[0, "ill[b]"] = 200
    filters = gd.Filter(PANEL, data, particles=100, replicates=2, seed=7)
    with pytest.warns(UserWarning, match="collapsed for home b: at (time )?1 "):
        ds = filters.run(tmp_path / "panel.zarr")
    assert "doubts" not in repr(ds.sel(home=["a", "c"]).gillespie)
    assert gd.verify(tmp_path / "panel.zarr").ok


@pytest.mark.parametrize(
    ("blocks", "message"), [("hme", "no axis 'hme'.*home"), (3, "name of an axis")]
)
def test_blocks_must_name_an_axis(blocks, message):
    with pytest.raises((InputError, TypeError), match=message):
        gd.Filter(PANEL, PANEL_DATA, blocks=blocks)


def test_a_store_whose_labels_share_their_particles_keeps_to_that(tmp_path):
    """Every store of release 0.2.0 is one."""

    def filters(replicates, *, as_one):
        made = gd.Filter(PANEL, PANEL_DATA, particles=300, replicates=replicates, seed=8)
        if as_one:
            made._spec = made._spec._replace(blocks=None)
        return made

    filters(1, as_one=True).run(tmp_path / "old.zarr")
    extended = filters(2, as_one=False).run(tmp_path / "old.zarr")
    xr.testing.assert_equal(extended, filters(2, as_one=True).run())
    assert gd.verify(tmp_path / "old.zarr").ok
