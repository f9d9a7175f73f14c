"""Runs the jobs in dust2 and in pomp, whose models are in the R files beside this one."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import london
from benchmarks.approximate import DATA
from benchmarks.binomial.jobs import DAYS, DT, REPEATS, Job, Timing, contact_rates, estimates
from benchmarks.r_peers import numbers_from

# The twin of `jobs.time_work`. Each R file has a function `KIND_work` for each kind of job.
_TIME_WORK = f"""
DT <- {DT}; DAYS <- {DAYS}
time_work <- function(work) {{
  values <- seconds <- c()
  for (seed in 1:{REPEATS}) {{
    spent <- system.time(found <- work(seed))
    seconds <- c(seconds, spent[["user.self"]] + spent[["sys.self"]])
    values <- c(values, found)
  }}
  cat(sprintf("%.17g", c(min(seconds[-1]), mean(values), sd(values), length(values))), "\\n")
}}
"""


def timings(package: str, jobs: list[Job]) -> list[Timing]:
    """Time the jobs in one R process, which compiles each model once."""
    program = [_TIME_WORK, london.POMP_MODEL if package == "pomp" else ""]
    program.append(Path(__file__).with_name(f"{package}.R").read_text(encoding="utf-8"))
    for job in jobs:
        arguments = ", ".join(f"{name} = {_in_r(value)}" for name, value in _arguments(job).items())
        program.append(f"time_work({job.kind}_work({arguments}))")
    return [Timing(*numbers) for numbers in numbers_from("\n".join(program))]


def _arguments(job: Job) -> dict[str, Any]:
    arguments = {"particles": job.particles}
    if job.kind == "flu":
        return arguments | {"calls": job.calls, "file": DATA / "flu/counts.csv"}
    if job.kind == "measles":
        town = job.settings["town"]
        return arguments | {
            "cases_file": DATA / f"measles/{town}_cases.csv",
            "demography_file": DATA / f"measles/{town}_demography.csv",
            "values": estimates(town),
        }
    if job.kind == "ages":
        arguments["contacts"] = contact_rates()
    return arguments | job.settings


def _in_r(value: Any) -> str:
    if isinstance(value, Path):
        return repr(str(value))
    if isinstance(value, dict):
        return f"c({', '.join(f'{name} = {number}' for name, number in value.items())})"
    if isinstance(value, np.ndarray):
        rows = (f"c({', '.join(map(str, row))})" for row in value)
        return "rbind(" + ",\n".join(rows) + ")"
    return str(value)
