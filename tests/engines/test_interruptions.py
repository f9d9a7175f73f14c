"""A checkpoint can end a move that goes by the individual, however long that move would take."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest

import gillespie_dask as gd
from gillespie_dask.engines.methods import engine_for
from gillespie_dask.jit import waiting
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.results.outputs import empty_results
from gillespie_dask.runs.ensemble.simulation import banks_for

STEPS = {"method": "binomial", "dt": 1}
ODD_WAIT = "max(1, gamma(shape=3, mean=2))"
FOR_EVER = 10**15  # so many individuals take years
LONG_MOVES = {
    "first stays in steps": ({"A": FOR_EVER}, f"A -> B after {ODD_WAIT}", STEPS),
    "delays of a step": ({"A": FOR_EVER}, f"A -> B @ A after {ODD_WAIT}", STEPS),
    "drawn products": ({"A": FOR_EVER}, "A -> poisson(2) B @ A", STEPS),
    "first stays": ({"A": 2_000_000}, "A -> B after uniform(2, 3)", {"method": "direct"}),
}


class Cancelled(Exception):
    pass


def cancel():
    raise Cancelled


def stepper_of(ensemble, engine):
    banks = banks_for(ensemble._banks.spec, engine)
    bank = banks.bank([np.arange(1)])
    out = empty_results(banks.problem.options.recorded, 1, 1)
    return engine_for(banks.problem, engine).stepper(bank), out


def advanced_until_cancelled(ensemble, engine):
    """Return the stepper, after a checkpoint has refused as soon as the path was under way."""
    stepper, out = stepper_of(ensemble, engine)
    if engine == "compiled":  # compiling would heed the checkpoint too
        stepper.for_many_times(np.ones(1), out, lambda: None)
    calls = iter(range(3 if engine == "numpy" else 0))
    with pytest.raises(Cancelled):
        stepper.advance(np.ones(1), out, lambda: next(calls, None) is None and cancel())
    return stepper


@pytest.mark.parametrize("move", LONG_MOVES)
def test_a_long_move_is_cancelled(move, engine):
    species, reaction, options = LONG_MOVES[move]
    model = gd.Model(species={"B": 0} | species, reactions={"go": reaction})
    stepper = advanced_until_cancelled(
        gd.Ensemble(model, times=[1], replicates=1, **options), engine
    )
    if engine == "compiled":
        assert stepper.launch.fault_kind == Kind.INTERRUPTED


def test_a_checkpoint_in_the_middle_of_a_move_changes_no_path(monkeypatch):
    reactions = {"go": f"A -> poisson(2) B after {ODD_WAIT}", "die": "B -> 0 after uniform(0, 3)"}
    model = gd.Model(species={"A": 30_000, "B": 0}, reactions=reactions)
    for options in (STEPS, {}):
        ensemble = gd.Ensemble(model, times=[1, 2], replicates=3, seed=1, **options)
        monkeypatch.setattr(waiting, "PAUSE_SECONDS", 0.05)
        rarely = ensemble.run(workers=1)
        monkeypatch.setattr(waiting, "PAUSE_SECONDS", 1e-4)
        np.testing.assert_array_equal(ensemble.run(workers=1).counts, rarely.counts)


INTERRUPTED = f"""
    import os, signal, threading, time
    import pandas as pd
    import gillespie_dask as gd
    from gillespie_dask import dask_internals
    from gillespie_dask.jit import waiting

    dask_internals.cpu_count = lambda: 2
    model = gd.Model(
        species={{"A": 1, "B": 0}},
        reactions={{"go": "A -> B after {ODD_WAIT}"}},
        observations={{"seen": "poisson(B + 1)"}},
    )
    data = pd.DataFrame({{"time": [1], "seen": [1]}})
    calls = [
        lambda **given: gd.simulate(model, t_end=1, **given),
        lambda **given: gd.Ensemble(model, times=[1], replicates=2, **given).run(),
        lambda **given: gd.Filter(model, data, particles=500, **given).log_likelihood(),
    ]

    def press_ctrl_c():
        while not waiting._pauser.launches:
            time.sleep(0.01)
        time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    for call in calls:
        call(**{STEPS})
        threading.Thread(target=press_ctrl_c).start()
        try:
            call(initial={{"A": {FOR_EVER}}}, **{STEPS})
        except KeyboardInterrupt:
            print("stopped")
        while waiting._pauser.launches:
            time.sleep(0.01)
"""


def test_ctrl_c_ends_a_step_that_would_take_years_and_the_next_run_works():
    script = textwrap.dedent(INTERRUPTED)
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=600, check=False
    )
    assert (done.stdout, done.stderr) == ("stopped\n" * 3, "")
