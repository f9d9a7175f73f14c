"""Both engines draw what NumPy's own Generator draws, and step as the rules say."""

import numpy as np
import pytest
from scalar_reference import direct_path, stream

import gillespie_dask as gd

SEIR_CHANGES = np.array([[-1, 1, 0, 0], [0, -1, 1, 0], [0, 0, -1, 1]])
BIRTHS = gd.Model(species={"X": 0}, reactions={"make": "0 -> X @ 1"})


def seir_rates(state, _time, beta=0.3):
    s, e, i, r = state
    return [beta * s * i / (s + e + i + r), 0.2 * e, 0.1 * i]


@pytest.mark.parametrize(
    "seed",
    [
        0,
        2**200 + 7,
        np.random.SeedSequence([1, 2**40, 3, 4, 5], spawn_key=(9, 2**35)),
        np.random.SeedSequence(5, pool_size=7),
        np.random.SeedSequence(5).spawn(3)[2],
    ],
    ids=["zero", "wide", "list and key", "large pool", "spawned"],
)
def test_ensembles_follow_the_loop_for_any_root_and_id(seir, engine, seed):
    ids, times = [0, 1, 77, 2**32 - 1, 2**32, 2**63 + 5, 2**64 - 1], np.arange(0, 201, 5)
    ds = gd.Ensemble(seir, times=times, replicates=ids, seed=seed).run(engine=engine)
    assert ds.replicate.values.tolist() == ids
    for row, replicate in enumerate(ids):
        rng = stream(seed, replicate)
        when, states, channels = direct_path(rng, [195, 3, 2, 0], SEIR_CHANGES, seir_rates, 200)
        np.testing.assert_array_equal(ds.counts[row], states[when.searchsorted(times, "right") - 1])
        assert ds.event_count[row] == len(channels)
        assert ds.end_time[row] == (200 if states[-1, 1:3].any() else when[-1])


def test_draws_match_through_every_branch_of_the_ziggurat(engine):
    # 100,000 draws take the tail about 45 times and a wedge about 2,200 times.
    model = gd.Model(species={"X": 500}, reactions={"decay": "X -> 0 @ X"})
    ds = gd.Ensemble(model, times=[1e3], replicates=200, seed=3).run(engine=engine)
    tails = 0
    for replicate in range(200):
        rng, time = stream(3, replicate), 0.0
        for count in range(500, 0, -1):
            wait, _ = rng.standard_exponential(), rng.random()
            time, tails = time + wait / count, tails + (wait > 7.7)
        assert ds.end_time[replicate] == time
    assert tails > 10


def test_a_breakpoint_discards_the_pending_event_with_both_draws(seir, engine):
    steps = {0: 0.3, 20: 0.3, 30: 0.0, 45.5: 0.6}

    def rates(state, time):
        return seir_rates(state, time, steps[max(key for key in steps if key <= time)])

    path = gd.simulate(
        seir, t_end=100, seed=4, parameters={"beta": {"steps": steps}}, engine=engine
    )
    when, states, channels = direct_path(
        stream(4, 0), path.states[0], SEIR_CHANGES, rates, 100, steps
    )
    np.testing.assert_array_equal(path.times[:-1], when)
    np.testing.assert_array_equal(path.states[:-1], states)
    assert path.reaction_indices.tolist() == channels


@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.MT19937, np.random.Philox])
def test_a_generator_is_drawn_from_in_place(seir, engine, bits):
    given, twin = np.random.Generator(bits(8)), np.random.Generator(bits(8))
    for t_end in (30, 400):  # ends at the horizon, and then by absorption, which draws nothing
        path = gd.simulate(seir, t_end=t_end, seed=given, engine=engine)
        when, _, _ = direct_path(twin, path.states[0], SEIR_CHANGES, seir_rates, t_end)
        np.testing.assert_array_equal(path.times[:-1], when)
        assert given.random() == twin.random()


def test_each_replicate_may_bring_its_own_seed_sequence(seir, engine):
    seeds = np.random.SeedSequence(1).spawn(5)
    ds = gd.Ensemble(seir, times=[60], replicates=5, seed=seeds).run(engine=engine)
    for row, seed in enumerate(seeds):
        rng = np.random.Generator(np.random.PCG64DXSM(seed))
        _, states, _ = direct_path(rng, [195, 3, 2, 0], SEIR_CHANGES, seir_rates, 60)
        np.testing.assert_array_equal(ds.counts[row, 0], states[-1])


def test_an_event_on_the_horizon_or_an_output_time_counts(engine):
    third = gd.simulate(BIRTHS, t_end=50, seed=1, engine=engine).times[3]
    before = np.nextafter(third, 0)
    for times, expected in (([before], [2]), ([third], [3]), ([before, third], [2, 3])):
        ds = gd.Ensemble(BIRTHS, times=times, replicates=1, seed=1).run(engine=engine)
        assert ds.counts.values.ravel().tolist() == expected


def test_a_breakpoint_wins_a_tie(engine):
    third = gd.simulate(BIRTHS, t_end=50, seed=1, engine=engine).times[3]
    model = gd.Model(
        species={"X": 0},
        parameters={"k": {"steps": {0: 1, third: 0}}},
        reactions={"make": "0 -> X @ k"},
    )
    assert gd.Ensemble(model, times=[50], replicates=1, seed=1).run(engine=engine).counts == 2


def test_global_random_state_is_untouched(seir, engine):
    before = np.random.get_state()[1].copy(), np.random.get_state()[2]
    gd.Ensemble(seir, times=[10], replicates=3).run(engine=engine)
    np.testing.assert_equal(np.random.get_state()[1:3], before)
