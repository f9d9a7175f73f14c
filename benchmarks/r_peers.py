"""Runs a peer that is an R package, if R and the package are installed."""

import functools
import shutil
import subprocess
from pathlib import Path

import numpy as np

_SERVE = """
requests <- file("stdin", "r")
answer <- function(times) {
    cat("\\ndone", sum(times[-3]), "\\n")  # all but the wall time, so a compiler's counts too
    flush(stdout())
}
answer(proc.time())
while (length(words <- scan(requests, nlines = 1, quiet = TRUE))) {
    if (length(words) == 1) {
        writeBin(as.double(counts(result)), "counts.bin")
        answer(0)
    } else {
        prepared <- prepare(words[1])
        set.seed(words[2])
        answer(system.time(result <- simulate(prepared), gcFirst = FALSE))
    }
}
"""


@functools.cache
def package_version(name: str) -> str | None:
    if shutil.which("Rscript") is None:
        return None
    command = ["Rscript", "-e", f"cat(format(packageVersion('{name}')))"]
    return subprocess.run(command, capture_output=True, text=True).stdout or None


def has_package(name: str) -> bool:
    return package_version(name) is not None


def numbers_from(program: str, *arguments: object) -> list[list[float]]:
    """Those on each line that the program prints. It finds its arguments in `args`."""
    text = f"args <- commandArgs(trailingOnly = TRUE)\n{program}"
    command = ["Rscript", "-", *map(str, arguments)]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return [[*map(float, line.split())] for line in done.stdout.splitlines()]


class Session:
    """One R process for many runs, so that it starts and compiles once. It writes in this folder.

    The program defines `prepare(replicates)`, `simulate(prepared)` and `counts(result)`.
    """

    cpu_seconds = 0.0  # that all sessions have spent in starting and in `simulate`

    def __init__(self, package: str, program: str) -> None:
        if not has_package(package):
            raise ModuleNotFoundError(name=package)
        Path("peer.R").write_text(
            f"suppressMessages(library({package}))\n{program}{_SERVE}", encoding="utf-8"
        )
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self._process = subprocess.Popen(["Rscript", "peer.R"], text=True, **pipes)
        self._wait()

    def simulate(self, replicates: int, seed: int) -> None:
        self._ask(replicates, seed)

    def counts(self) -> np.ndarray:
        """Of the last simulation, flat."""
        self._ask(0)
        return np.fromfile("counts.bin")

    def _ask(self, *numbers: int) -> None:
        print(*numbers, file=self._process.stdin, flush=True)
        self._wait()

    def _wait(self) -> None:
        said = []
        for line in self._process.stdout:
            if line.startswith("done "):
                Session.cpu_seconds += float(line.split()[1])
                return
            said.append(line.strip())
        raise RuntimeError(" ".join(said[-4:]))
