"""Runs trials side by side, each in a process and a folder of its own, and reports each outcome."""

import shutil
import tempfile
import time
import traceback
from collections.abc import Sequence
from multiprocessing import get_context
from pathlib import Path
from signal import SIG_IGN, SIGINT, SIGTERM, signal
from typing import Any, Protocol, TypeVar

import psutil

from faults.needs import clean_up_when_terminated


class Trial(Protocol):
    """One check, which raises an error if it fails. `str` names it."""

    def run(self, folder: Path) -> Any: ...


T = TypeVar("T", bound=Trial)


def run_trials(trials: Sequence[T], processes: int) -> dict[T, Any]:
    """Return the outcomes of the trials that pass. One that fails keeps its stores and logs."""
    clean_up_when_terminated()
    with get_context("spawn").Pool(processes, _leave_only_when_told) as pool:
        outcomes = pool.map(_attempt, trials, chunksize=1)
        pool.close()
        pool.join()
    pairs = zip(trials, outcomes, strict=True)
    return {trial: outcome for trial, outcome in pairs if outcome is not None}


class _Abandoned(BaseException):
    """Ends a trial in order. A command that runs in its process would exit at once on Ctrl-C."""


def _abandon(*_: object) -> None:
    raise _Abandoned


def _leave_only_when_told() -> None:
    """Ignore Ctrl-C, since the pool then ends this process, and one interruption is enough."""
    signal(SIGINT, SIG_IGN)
    signal(SIGTERM, _abandon)


def _attempt(trial: Trial) -> Any:
    """Return a trial's outcome, or None if it fails."""
    start = time.monotonic()
    folder = Path(tempfile.mkdtemp(prefix="gillespie-trial-"))
    try:
        outcome = trial.run(folder)
    except (Exception, SystemExit):
        print(f"FAILED: {trial}. Its files are in {folder}\n{traceback.format_exc()}", flush=True)
        return None
    except _Abandoned:
        for child in psutil.Process().children():  # one that was just being started
            child.kill()
        shutil.rmtree(folder, ignore_errors=True)
        raise SystemExit from None
    shutil.rmtree(folder, ignore_errors=True)
    print(f"passed in {time.monotonic() - start:.0f} s: {trial}", flush=True)
    return outcome
