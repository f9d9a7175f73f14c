"""Single paths of models with variables and continuous species."""

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import gillespie_dask as gd
from gillespie_dask.cli.main import main

CELL = gd.Model(
    species={"P": 4, "G": 1},
    variables={"volume": {"initial": 1, "rate": "log(2) * volume"}},
    reactions={
        "make": "0 -> P @ 3 * volume * G",
        "flip": "G + P -> 0 @ G * P / 3",
        "back": "0 -> G @ 1 - G",
    },
    events={"divide": {"when": "volume >= 2", "set": {"volume": 1, "P": "binomial(P, 0.5)"}}},
)


def test_the_tables_have_the_variables_at_each_event(engine):
    path = gd.simulate(CELL, t_end=2.5, seed=1, engine=engine)
    events = path.events
    assert list(events) == ["number", "time", "waiting_time", "reaction", "P", "G", "volume"]
    assert set(events["reaction"]) == set(CELL.reactions)
    assert_allclose(events["volume"], 2 ** (events["time"] % 1), rtol=1e-5)
    assert path.model_events["event"].tolist() == ["divide", "divide"]
    assert_allclose(path.model_events[["time", "volume"]], [[1, 1], [2, 1]], rtol=1e-5)
    assert_allclose(path.derived([0.5, 2.25]), [[2**0.5], [2**0.25]], rtol=1e-5)


def test_a_generator_gives_the_path_of_its_replicate_however_it_is_used_later(engine):
    sequence = np.random.SeedSequence(7, spawn_key=(0x4F504231, 3, 0))
    generator = np.random.Generator(np.random.PCG64DXSM(sequence))
    model = gd.Model(
        species={"A": 0},
        variables={"x": {"initial": 1, "rate": "A - x"}},
        reactions={"make": "0 -> A @ 2 * x"},
    )
    path = gd.simulate(model, t_end=1.5, seed=generator, engine=engine)
    generator.random(5)
    expected = gd.simulate(model, t_end=1.5, seed=7, replicate=3, engine=engine).events
    assert len(expected)
    assert path.events.equals(expected)


def test_a_replay_with_a_continuous_species(tmp_path):
    store = tmp_path / "cells.zarr"
    ds = gd.Ensemble(CELL, times=[1.5, 4], replicates=3, seed=1, continuous=["P"]).run(store)
    path = gd.replay(store, replicate=2)
    assert (path.species, path.variables) == (("G",), ("P", "volume"))
    assert set(path.events["reaction"]) == {"flip", "back"}
    assert_array_equal(path.derived(ds.time), ds.derived[2])
    assert_array_equal(path.sample(ds.time), ds.counts[2])
    simulated = gd.simulate(CELL, t_end=4, seed=1, replicate=2, continuous=["P"])
    assert simulated.changes.equals(path.changes)
    written = CliRunner().invoke(main, ["replay", str(store), "--replicate", "2"]).stdout
    assert written.startswith("number,time,waiting_time,reaction,G,P,volume\n1,")


def test_a_plot_has_steps_for_counts_and_curves_with_upright_jumps():
    pytest.importorskip("matplotlib")
    path = gd.simulate(CELL, t_end=9, seed=1, continuous=["P"], stop_when="time >= 1.5")
    left, right = path.plot().figure.axes
    styles = {line.get_label(): line.get_drawstyle() for line in left.lines}
    assert styles == {"G": "steps-post", "P": "default"}
    assert (left.get_ylabel(), right.get_ylabel()) == ("count", "volume")
    times, volumes = right.lines[0].get_data()
    top = volumes.argmax()
    assert_allclose(volumes[[top, top + 1, -1]], [2, 1, 2**0.5], rtol=1e-5)
    assert times[top + 1] == np.nextafter(times[top], np.inf)
    assert len(path.plot("volume").figure.axes) == 1
