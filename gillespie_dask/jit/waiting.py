"""Keeps a thread alert to Ctrl-C and to cancellation, which neither machine code nor LLVM sees.

A kernel runs in the caller's thread, and returns early whenever its launch's `paused` is set. One
other thread sets that for every running launch, many times a second. In the middle of a long move,
from which it cannot return, a kernel calls the checkpoint itself: see stepping/recording.py.
"""

import ctypes
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, TypeVar

from gillespie_dask.jit.pointers import check_bounds
from gillespie_dask.jit.units import missing_calls
from gillespie_dask.terminal import someone_is_watching
from gillespie_dask.typedefs import Checkpoint

T = TypeVar("T")

PAUSE_SECONDS = 0.02
_SECONDS_BEFORE_NOTICE = 3.0


class _Pauser:
    """A background thread that sets `paused` on every running launch, many times a second."""

    def __init__(self) -> None:
        self.launches: set[Any] = set()
        self._needed = threading.Event()
        self._thread: threading.Thread | None = None

    def watch(self, launch: Any) -> None:
        self.launches.add(launch)
        if not self._needed.is_set():
            self._needed.set()
        if self._thread is None or not self._thread.is_alive():  # as after a fork
            self._thread = threading.Thread(target=self._pause_all, daemon=True)
            self._thread.start()

    def _pause_all(self) -> None:
        while self._needed.wait():
            time.sleep(PAUSE_SECONDS)
            self._needed.clear()
            self._pause_each()

    def _pause_each(self) -> None:
        """Pause the launches, in a call of its own so that no variable holds on to the last."""
        for launch in self.launches.copy():
            launch.paused = 1
            self._needed.set()


_pauser = _Pauser()


class _Callback:
    """A C function that runs a checkpoint, and returns 1 once that has raised an error."""

    def __init__(self) -> None:
        self.checkpoint: Checkpoint | None = None
        self.error: BaseException | None = None
        answers = self._answers()
        next(answers)
        self._function = ctypes.CFUNCTYPE(ctypes.c_int64)(partial(next, answers, 1))
        self.address = ctypes.cast(self._function, ctypes.c_void_p).value

    def _answers(self) -> Iterator[int]:
        """Yield 0 for each call, until there is an error.

        A Ctrl-C that is waiting is raised as soon as any Python runs. A function would not have
        reached its `try` by then, and ctypes would drop the error. A generator resumes within it.
        """
        try:
            yield 0
            while self.checkpoint is not None:
                self.checkpoint()
                yield 0
        except BaseException as error:
            self.error = error


class _ForEachThread(threading.local):
    """Gives each thread a callback of its own."""

    def __init__(self) -> None:
        self.callback = _Callback()


_this_thread = _ForEachThread()


def run_to_the_end(kernel: Callable[[], int], launch: Any, checkpoint: Checkpoint) -> None:
    """Call a kernel until it reports that no work is left."""
    callback = _this_thread.callback
    callback.checkpoint = checkpoint
    launch.checkpoint = callback.address
    _pauser.watch(launch)
    try:
        while True:
            launch.paused = 0
            unfinished = kernel()
            if callback.error is not None:
                raise callback.error
            check_bounds()
            if missing_calls:
                raise RuntimeError(f"a kernel called {missing_calls[0]}, which is not loaded")
            if not unfinished:
                return
            checkpoint()
    finally:
        _pauser.launches.discard(launch)
        callback.checkpoint = None
        if callback.error is not None:
            _this_thread.callback = _Callback()


def compile_in_background(work: Callable[[], T], checkpoint: Checkpoint) -> T:
    """Return the result of `work`, which runs in another thread while this one stays alert."""
    future: Future[T] = Future()

    def target() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=target, daemon=True).start()
    notice_due = time.monotonic() + _SECONDS_BEFORE_NOTICE
    while not wait([future], PAUSE_SECONDS).done:
        checkpoint()
        if time.monotonic() > notice_due and someone_is_watching():
            print("Compiling the engine; this is needed once on a machine.", file=sys.stderr)
            notice_due = float("inf")
    return future.result()
