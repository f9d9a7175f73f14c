"""A Dask scheduler and workers, each a process of its own on 127.0.0.1. Tests use it too."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self, TypeVar

T = TypeVar("T")
Process = subprocess.Popen[bytes]

DEADLINE_SECONDS = 300  # reached only if something hangs
_LOOPBACK_ONLY = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


def wait_until(condition: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain for {condition}")
        time.sleep(0.01)
    return found


class Loopback:
    """Starts processes, keeps their output in `folder`, and kills them all on leaving."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.address = folder, ""
        self._logs: dict[Process, Path] = {}
        folder.mkdir(parents=True, exist_ok=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._logs:
            self.kill(process)

    def python(
        self,
        *args: object,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        launcher: Sequence[str] = (),  # a command that turns into the one after it
    ) -> Process:
        log = self.folder / f"{len(self._logs)}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [*launcher, sys.executable, *map(str, args)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                cwd=cwd or self.folder,
                env={**os.environ, "DASK_TEMPORARY_DIRECTORY": str(self.folder), **(env or {})},
                # A shell's background jobs ignore Ctrl-C, and their children would inherit that.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        self._logs[process] = log
        return process

    def command(self, *args: object, env: Mapping[str, str] | None = None) -> Process:
        return self.python("-m", "gillespie_dask", *args, env=env)

    def scheduler(self, *args: object, env: Mapping[str, str] | None = None) -> Process:
        contact = self.folder / f"scheduler-{len(self._logs)}.json"
        options = (*_LOOPBACK_ONLY, "--port", 0, "--scheduler-file", contact, *args)
        process = self.python("-m", "dask", "scheduler", *options, env=env)

        def address() -> str | None:
            if process.poll() is not None:
                raise RuntimeError(self.output(process))
            try:
                return str(json.loads(contact.read_text(encoding="utf-8"))["address"])
            except (OSError, ValueError):
                return None

        self.address = wait_until(address)
        return process

    def worker(self, *args: object, env: Mapping[str, str] | None = None) -> Process:
        options = (*_LOOPBACK_ONLY, "--no-nanny", "--nthreads", 1, *args)
        return self.python("-m", "dask", "worker", self.address, *options, env=env)

    def joined(self, worker: Process) -> Process:
        wait_until(lambda: "Registered to" in self.output(worker))
        return worker

    def output(self, *processes: Process) -> str:
        """What these processes have printed; by default, all."""
        logs = (self._logs[process] for process in processes or self._logs)
        return "".join(log.read_text(errors="replace", encoding="utf-8") for log in logs)

    def finish(self, process: Process) -> tuple[int, str]:
        return process.wait(DEADLINE_SECONDS), self.output(process)

    @staticmethod
    def kill(process: Process) -> None:
        process.kill()
        process.wait()
