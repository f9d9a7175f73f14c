"""The direct method's lanes keep a queue for each path, and give the paths that the tables do."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gillespie_dask as gd
from gillespie_dask.engines.compiled import queues
from gillespie_dask.engines.compiled.methods.direct import engine as direct
from gillespie_dask.engines.methods import engine_for
from gillespie_dask.errors import SimulationError
from gillespie_dask.problem.state import pending_entries

# Nothing here picks an entry at random, so its queues keep no details.
LEAN = gd.Model(
    species={"S": 150, "E": 0, "I": 6, "V": 0},
    parameters={"latent": 2, "lag": 1.5, "beta": {"steps": {0: 0.008, 4: 0.006}}},
    reactions={
        "infect": "S -> E @ beta * S * I",
        "onset": "E -> I after gamma(shape=3, mean=latent)",
        "recover": "I -> 0 after 3",
        "shed": "I -> I + V @ I / 2 after uniform(lag - 1, lag)",
        "fade": "V -> 0 @ V",
    },
    observations={"cases": "poisson(onset + 1)"},
)
TANGLED = gd.Model(
    species={"X": 20, "Y": 0, "Z": 0},
    parameters={"k": 8},
    reactions={
        "come": "0 -> poisson(2) X @ k * (1.5 + sin(time))",
        "on": "X -> Y after uniform(0, 3)",
        "off": "X -> Z after exponential(mean=4)",
        "go": "Y -> binomial(2, 0.5) Z after 1 + Z / 50",
        "cull": "Y -> 0 @ Y / 9",
        "return": "Z -> X @ Z / 3 after X / 20",
    },
    events={"curb": {"when": "Y > 14", "after": 0.5, "set": {"k": 5, "X": "floor(X / 2)"}}},
)
CASES = pd.DataFrame({"time": [2, 4, 6, 8], "cases": [7, 14, 15, 20]})


def in_lanes_and_from_tables(monkeypatch, compute):
    in_lanes = compute()
    with monkeypatch.context() as patch:
        patch.setattr(direct, "_FEWEST_WITH_QUEUES", np.inf)
        return in_lanes, compute()


@pytest.fixture(params=["roomy", "cramped", "alone"])
def room(request, monkeypatch):
    """Let the queues grow from nothing, and be saved in small blocks, or run one at a time."""
    if request.param != "roomy":
        monkeypatch.setattr(queues, "_FIRST_CAPACITY", 1)
        monkeypatch.setattr(queues, "_MOST_FORESEEN", 1)
        monkeypatch.setattr(pending_entries, "_LEAST_BLOCK_CELLS", 1)
    if request.param == "alone":
        monkeypatch.setattr(direct, "_MOST_PENDING_IN_ALL_LANES", 20)
        monkeypatch.setattr(direct, "_MOST_PENDING_SIDE_BY_SIDE", 50)


@pytest.mark.usefixtures("room")
@pytest.mark.parametrize(("model", "peak"), [(LEAN, "I"), (TANGLED, "Y")], ids=["lean", "tangled"])
@pytest.mark.parametrize("limit", [{}, {"max_events": 170}])
def test_the_lanes_give_the_paths_and_the_states_of_the_tables(monkeypatch, model, peak, limit):
    record = [*model.species, *model.reactions]
    ensemble = gd.Ensemble(
        model, times=[1, 3, 3.1, 9], replicates=37, seed=1, record=record, peaks=[peak], **limit
    )
    assert engine_for(ensemble._banks.problem, "compiled").steps

    def compute():
        ds = ensemble.run(workers=1, shard_size=37)
        return ds, ds.gillespie.states()

    for pair in zip(*in_lanes_and_from_tables(monkeypatch, compute), strict=True):
        xr.testing.assert_equal(*pair)


@pytest.mark.parametrize(
    ("model", "events"), [(LEAN, [274, 375, 313, 323, 497]), (TANGLED, [426, 383, 510, 325, 391])]
)
def test_the_paths_are_those_of_release_0_2(model, events):
    ds = gd.Ensemble(model, times=[9], replicates=5, seed=1).run()
    assert ds.event_count.values.tolist() == events


@pytest.mark.usefixtures("room")
def test_a_filter_in_lanes_hands_over_what_the_reference_does():
    filters = gd.Filter(LEAN, CASES, particles=24, seed=1)
    compiled = filters.run(engine="compiled")
    reference = filters.run(engine="numpy")
    np.testing.assert_allclose(compiled.log_likelihood, reference.log_likelihood, rtol=1e-12)
    due = compiled.gillespie.states().gillespie.pending()
    lists = due.groupby(level=[name for name in due.index.names if name != "slot"])
    assert lists.is_monotonic_increasing.all()
    assert (due > 8).all()


def test_a_start_with_more_stays_than_individuals_drops_some():
    states = gd.Ensemble(LEAN, times=[3], replicates=9, seed=1).run().gillespie.states()
    states["counts"] = states.counts // 2
    ensemble = gd.Ensemble(LEAN, start=states, times=[9], seed=1)
    xr.testing.assert_equal(ensemble.run(engine="compiled"), ensemble.run(engine="numpy"))


@pytest.mark.parametrize(
    "options", [{"parameters": {"lag": 0.99}}, {"max_interval_events": 150}], ids=["delay", "limit"]
)
def test_a_fault_in_a_lane_is_the_fault_of_the_tables(monkeypatch, options):
    def message(replicates):
        ensemble = gd.Ensemble(LEAN, times=[2, 9], replicates=replicates, seed=1, **options)
        with pytest.raises(SimulationError) as error:
            ensemble.run(workers=1, shard_size=20)
        return str(error.value)

    in_lanes = message(20)
    replicate = int(in_lanes.partition("replicate ")[2].split()[0].strip(",:"))
    assert message([replicate]) == in_lanes
