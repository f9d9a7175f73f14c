"""What the censuses share: each file is examined in a child process that may crash or hang."""

import argparse
import multiprocessing
import re
import signal
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import gillespie_dask as gd

FAULTS = ("crashes", "hangs", "differs", "not compared", "fails")  # one file fails a census
PATIENCE = 10  # a file that uses no CPU hangs after so many times its limit
# A pattern in an error's message -> the cause that it is counted under. The first match counts.
CAUSES = {
    "algebraic rule": "algebraic rule",
    "form of its law cannot be judged": "a law past the limits",
    "tfun|mratio": "tfun or mratio",
    "can be read in two ways": "a law with two readings",
    "fractional stoichiometry": "fractional stoichiometry",
    "stoichiometry": "variable stoichiometry",
    "delay function": "the delay function",
    "event priority|equal priority": "event priority",
    "fast reaction": "fast reaction",
    "conversion factor": "conversion factor",
    "required SBML package|external model": "other package, or an external model",
    "rateOf|factorial|random numbers|stands for a symbol": "unsupported function",
    "no finite|no initial amount|no kinetic law|is not defined": "missing or infinite value",
    "parameter .* must be finite|at least one entry": "missing or infinite value",
    "is negative|is -[0-9]+(\\.0)?; it must be a whole": "negative amount",
    "would set": "an event sets an impossible value",
    "different substance units|own substanceUnits": "mixed substance units",
    "size of its compartment": "a delayed concentration in a changing size",
    "too short to move the clock": "a rate too fast for the clock",
    "cascade": "a cascade of events",
    "ignore_sizes": "counts or concentrations",
    "invalid SBML|not well-formed|not UTF-8": "not valid SBML",
    "propensity of reaction .* is -[0-9]": "negative rate",
    "propensity of reaction .* is (nan|-?inf)": "undefined rate",
    "rate of variable .* is (nan|-?inf)": "undefined rate",
    "would make the count": "negative count",
    "rate equations cannot hold": "a delay",
}


class Finding(NamedTuple):
    outcome: str
    cause: str = ""
    detail: str = ""


Examine = Callable[[Path], Finding]


def failure(outcome: str, error: gd.Error) -> Finding:
    causes = (cause for pattern, cause in CAUSES.items() if re.search(pattern, str(error)))
    return Finding(outcome, next(causes, "other, named in the message"), str(error))


def method_for(model: gd.Model) -> str:
    """The rejection method compiles nothing for a new model, but cannot move a variable."""
    return "hybrid" if model.variables else "rejection"


def _serve(examine: Examine, pipe: Connection, seconds: float) -> None:
    while True:
        path = pipe.recv()
        signal.setitimer(signal.ITIMER_PROF, seconds)  # so much CPU time ends this process
        try:
            pipe.send(examine(path))
        except Exception as error:
            pipe.send(Finding("crashes", type(error).__name__, str(error)))


def _findings(examine: Examine, paths: list[Path], seconds: float) -> Iterator[Finding]:
    context = multiprocessing.get_context("spawn")
    child = None
    for path in paths:
        if child is None:
            pipe, far_end = context.Pipe()
            child = context.Process(target=_serve, args=(examine, far_end, seconds), daemon=True)
            child.start()
            far_end.close()
        pipe.send(path)
        try:
            finding = pipe.recv() if pipe.poll(PATIENCE * seconds) else Finding("hangs")
        except EOFError:
            child.join()
            is_late = child.exitcode == -signal.SIGPROF
            finding = Finding("hangs") if is_late else Finding("crashes", "the process died")
        if finding.outcome in ("hangs", "crashes"):
            child.kill()
            child = None
        yield finding
    if child is not None:
        child.kill()


def command_line(description: str, at_least: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", help="parts of names; it sets --at-least aside")
    parser.add_argument("--at-least", type=int, default=at_least, help="files that must succeed")
    parser.add_argument("--seconds", type=float, default=300, help="more CPU time is a hang")
    return parser


def take_census(
    args: argparse.Namespace, files: Mapping[str, Path], examine: Examine, success: str
) -> str | None:
    """Examine the files and print a table. The result is why the census fails, if it does."""
    files = {n: path for n, path in files.items() if any(part in n for part in args.only or [""])}
    if not files:
        return "there is no file to examine"
    findings = []
    results = _findings(examine, list(files.values()), args.seconds)
    for name, finding in zip(files, results, strict=True):
        findings.append(finding)
        print(name, *finding, sep="\t", flush=True)
    print("\n| outcome | cause | files |\n|---|---|---|")
    counts = Counter(finding[:2] for finding in findings).most_common()
    for (outcome, cause), count in sorted(counts, key=lambda item: item[0][0]):
        print(f"| {outcome} | {cause} | {count:,} |")
    return verdict(findings, success, 0 if args.only else args.at_least)


def verdict(findings: Iterable[Finding], success: str, at_least: int) -> str | None:
    outcomes = Counter(finding.outcome for finding in findings)
    faults = [f"{outcome}: {outcomes[outcome]}" for outcome in FAULTS if outcomes[outcome]]
    if outcomes[success] < at_least:
        faults.append(f"{success}: {outcomes[success]}, of at least {at_least}")
    return "; ".join(faults) or None
