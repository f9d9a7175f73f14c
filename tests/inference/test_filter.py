"""`gd.Filter`."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from master_equation import DATA, MODEL, exact_filter

import gillespie_dask as gd
from gillespie_dask.engines.compiled import queues
from gillespie_dask.errors import InputError, SimulationError, StoreError

# It has all that a particle can carry: stays, a delayed event, drawn values and its own timetable.
RICH = gd.Model(
    axes={"age": ["young", "old"]},
    species={"S[age]": 150, "I[age]": "1 + poisson(2)"},
    parameters={"beta": {"initial": "uniform(1, 2)"}, "day": {"initial": "uniform(1, 4)"}, "k": 1},
    definitions={"share": "sum(I) / 300"},
    reactions={
        "infect[age]": "S[age] -> I[age] @ k * beta * S[age] * share",
        "recover[age]": "I[age] -> 0 after gamma(shape=2, mean=1.5)",
    },
    events={
        "close": {"at": "day", "set": {"k": "k * uniform(0.5, 1)"}},
        "react": {"when": "sum(I) > 12", "after": 1.2, "set": {"beta": "beta / 2"}},
    },
    observations={"cases[age]": "negative_binomial(mean=infect[age] + 0.1, size=5)"},
)
CASES = pd.DataFrame(
    {
        "time": [0, 1, 2, 4, 5],
        "cases[young]": [None, 6, 9, None, 20],
        "cases[old]": [None, 4, 12, None, 9],
    }
)
METHODS = [{"method": m} for m in ("direct", "rejection", "nodes", "tau")]
METHODS += [{"method": "binomial", "dt": 0.25}]


def errors(values, mean):
    return float(abs(values.mean() - mean) / values.std() * np.sqrt(values.size))


@pytest.mark.parametrize("options", [*METHODS[:4], {"method": "binomial", "dt": 0.01}], ids=str)
def test_the_likelihood_is_unbiased_even_with_few_particles(options):
    ds = gd.Filter(MODEL, DATA, particles=5, replicates=6000, seed=1, record=[], **options).run()
    likelihoods = np.exp(ds.log_likelihood)
    assert errors(likelihoods, np.exp(exact_filter()[0])) < 4.5
    assert errors(likelihoods, np.exp(exact_filter(gamma=0.35)[0])) > 4.5
    np.testing.assert_allclose(ds.log_likelihood_terms.sum("time"), ds.log_likelihood)
    assert (ds.log_likelihood_terms.sel(time=3) == 0).all()
    assert (ds.effective_sample_size.sel(time=3) == 5).all()


def test_filtered_means_and_last_particles_follow_the_master_equation():
    ds = gd.Filter(MODEL, DATA, particles=3000, replicates=30, seed=2).run()
    means = exact_filter()[1]
    for ours, mean in zip(ds.filtered_mean.sel(name="I").T, means, strict=True):
        assert errors(ours, mean) < 4.5
    assert errors(ds.filtered_mean.sel(name="ill", time=6), means[-1] + 0.1) < 4.5
    last = ds.gillespie.states().counts.sel(species="I").to_numpy().reshape(3000, 30)
    assert errors(last.mean(axis=0), means[-1]) < 4.5
    quantiles = np.quantile(last, ds["quantile"], axis=0, method="inverted_cdf")
    np.testing.assert_array_equal(quantiles.T, ds.filtered_quantiles.sel(name="I", time=6))


@pytest.mark.parametrize("options", [METHODS[0], METHODS[-1]], ids=str)
def test_the_engines_agree(options):
    record = ["S", "infect", "share", "close"]
    filters = gd.Filter(
        RICH,
        CASES,
        particles=12,
        replicates=2,
        seed=3,
        sweep={"k": [1, 2]},
        record=record,
        **options,
    )
    filter_data = filters._spec.filter_data._replace(totals=(("sum", np.array([0, 1])),))
    filters._spec = filters._spec._replace(filter_data=filter_data)
    xr.testing.assert_identical(filters.run(engine="numpy"), filters.run(engine="compiled"))


@pytest.mark.parametrize("options", METHODS, ids=str)
def test_cores_company_and_memory_change_no_number(options, monkeypatch):
    def run(replicates, **how):
        filters = gd.Filter(RICH, CASES, particles=800, replicates=replicates, seed=4, **options)
        return filters.run(**how).sel(replicate=[1]).drop_attrs()

    alone = run([1], workers=1)
    xr.testing.assert_identical(alone, run(2, workers=1))
    monkeypatch.setattr(queues, "_FIRST_CAPACITY", 2)
    xr.testing.assert_identical(alone, run([1], workers=3))


def test_log_likelihood_is_that_of_a_run():
    filters = gd.Filter(RICH, CASES, particles=50, seed=5, parameters={"k": 3, "day": 2})
    same = gd.Filter(
        RICH, CASES, particles=50, replicates=[0, 7], seed=5,
        parameters={"k": 0.8, "day": 2}, initial={"S": [140, 120], },
    ).run().log_likelihood  # fmt: skip
    assert filters.log_likelihood(k=0.8, S=[140, 120]) == same[0]
    assert filters.log_likelihood({"S[young]": 140, "S[old]": 120}, k=0.8, replicate=7) == same[1]
    for values, message in (
        ({"kk": 1}, "unknown name"),
        ({"S": 0.5}, "whole"),
        ({"k": np.nan}, "nan"),
        ({"S[old]": [1, 2]}, "one number, got 2"),
        ({"k": []}, "one number, got 0"),
    ):
        with pytest.raises(InputError, match=message):
            filters.log_likelihood(values)
    with pytest.raises(InputError, match="varies k along 'k'"):
        gd.Filter(RICH, CASES, sweep={"k": [1, 2]}).log_likelihood()


def test_data_that_no_particle_explains_gives_minus_infinity_and_the_time(engine):
    strict = gd.Model(**MODEL.to_dict() | {"observations": {"ill": "binomial(I, 0.9)"}})
    data = pd.DataFrame({"time": [1, 2, 3], "ill": [1, 9, 1]})
    ds = gd.Filter(strict, data, particles=30, replicates=2, seed=1).run(engine=engine, workers=1)
    assert ds.log_likelihood.values.tolist() == [-np.inf] * 2
    assert ds.failed_at.values.tolist() == [2, 2]
    np.testing.assert_array_equal(ds.log_likelihood_terms[0, 1:], [-np.inf, np.nan])
    with pytest.raises(InputError, match=r"replicate 0 has no last particles.* 2"):
        ds.gillespie.states()


def test_an_invalid_observation_is_named(engine):
    broken = gd.Model(**MODEL.to_dict() | {"observations": {"ill": "poisson(-1)"}})
    with pytest.raises(SimulationError, match=r"replicate 0 at time 1.*ill is poisson\(mean=-1\)"):
        gd.Filter(broken, DATA, particles=5, seed=1).run(engine=engine)


def test_a_store_extends_verifies_and_gives_a_forecast(tmp_path):
    def filters(replicates, data=CASES, particles=20):
        inputs = {"sweep": {"day": [1, 2]}, "parameters": {"k": np.linspace(1, 2, 5)[:replicates]}}
        return gd.Filter(RICH, data, particles=particles, replicates=replicates, seed=6, **inputs)

    store = tmp_path / "surface.zarr"
    filters(3).run(store, shard_size=2)
    ds, whole = filters(5).run(store), filters(5).run()
    xr.testing.assert_equal(ds.compute(), whole)
    xr.testing.assert_equal(gd.resume(store).compute(), whole)
    assert gd.verify(store).faults == ()
    assert gd.status(store).method == "direct, 20 particles"
    for other, cause in (
        (filters(5, CASES[:4]), "the data"),
        (filters(5, particles=9), "particles"),
    ):
        with pytest.raises(StoreError, match=cause):
            other.run(store)
    states = gd.open(store).sel(day=2, replicate=[1, 4]).gillespie.states()
    assert states.k.values[:4].tolist() == [1.25, 2, 1.25, 2]
    assert (states.pending_length.sum("delayed") >= states.counts[:, 2:].sum("species")).all()
    later = gd.Ensemble(RICH, start=states, times=[5, 7], record=["I"], seed=6).run()
    np.testing.assert_array_equal(later.counts[:, 0], states.counts[:, 2:])
