"""Checks and times gillespie_dask beside its peers, on one core, warm, in memory."""

import argparse
import json
import os
import platform
import re
import sys
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import gillespie_dask as gd
from benchmarks.r_peers import package_version
from benchmarks.speed import floor, measure, report
from benchmarks.speed.pipeline import pipeline_figures
from benchmarks.speed.simulators import OURS, PACKAGES, R_PACKAGES, SIMULATORS, worth_trying
from benchmarks.speed.stepping import london_rows
from benchmarks.speed.workloads import HORIZONS, workload

_NEAR = 3  # times as long as the fastest peer
_NEED_DATA = ("egfr_net", "fceri_gamma2", "london")


def installed_version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None


def time_workload(name: str, options: argparse.Namespace) -> dict:
    work = workload(name, options.workloads)
    reference, rows = measure.reference_for(work), {}
    earlier = (
        json.loads(options.contenders.read_text(encoding="utf-8"))["workloads"]
        if options.contenders
        else {}
    )
    outpaced = report.outpaced(earlier.get(name, {}).get("simulators", {}), _NEAR)
    for simulator in SIMULATORS:
        if simulator in outpaced:
            rows[simulator] = {"skipped": report.OUTPACED}
        elif worth_trying(simulator, work) and (
            simulator == OURS or re.search(options.only, simulator)
        ):
            task = simulator, name, options.workloads, reference, options.seconds
            row = rows[simulator] = measure.isolated(options.limit, measure.measure, *task)
            outcome = row.get("skipped") or f"{report.nanoseconds(row):,.1f} ns per event"
            print(f"{name}: {simulator}: {outcome}", file=sys.stderr)
    if "skipped" in rows[OURS]:
        raise SystemExit(f"{name} failed: {rows[OURS]['skipped']}")
    method = gd.Ensemble(work.model, times=[0], replicates=1).method
    return {"method": method, "events": reference.events, "simulators": rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(HORIZONS)}, london, pipeline")
    parser.add_argument(
        "--workloads", type=lambda text: Path(text).resolve(), help="NAME.yaml files"
    )
    parser.add_argument("--only", default="", help="time only the peers whose names match")
    parser.add_argument(
        "--contenders",
        type=Path,
        metavar="SPEED.JSON",
        help=f"leave out the peers that took over {_NEAR} times as long as the fastest there",
    )
    parser.add_argument("--seconds", type=float, default=1.0, help="CPU time in one timing")
    parser.add_argument("--limit", type=float, default=90.0, help="seconds for each simulator")
    parser.add_argument("--output", type=Path, default=Path("benchmarks/results"))
    options = parser.parse_args()
    names = options.names or [*HORIZONS, "london", "pipeline"]
    if unknown := set(names) - {*HORIZONS, "london", "pipeline"}:
        parser.error(f"unknown workload {unknown.pop()!r}")
    if data := os.environ.get("GILLESPIE_DASK_DATA"):
        os.environ["GILLESPIE_DASK_DATA"] = str(Path(data).resolve())
    elif not options.names:
        names = [name for name in names if name not in _NEED_DATA]
        print(f"{', '.join(_NEED_DATA)} need GILLESPIE_DASK_DATA; left out", file=sys.stderr)
    measles = Path(os.environ.get("GILLESPIE_DASK_DATA", "data")).resolve() / "measles"
    packages = ("numpy", "numba", "dask", "zarr", *PACKAGES)
    results = {
        "environment": {
            "machine": platform.machine(),
            "cores": os.cpu_count(),
            "system": platform.platform(),
            "python": platform.python_version(),
            "gillespie-dask": gd.__version__,
            **{package: installed_version(package) for package in packages},
            **{package: package_version(package) for package in R_PACKAGES},
        },
        "floor_nanoseconds": floor.two_draw_floor() * 1e9,
        "workloads": {name: time_workload(name, options) for name in names if name in HORIZONS},
        "london": london_rows(measles, options.limit) if "london" in names else {},
        "pipeline": list(pipeline_figures(options.workloads)) if "pipeline" in names else [],
    }
    options.output.mkdir(parents=True, exist_ok=True)
    (options.output / "speed.json").write_text(json.dumps(results, indent=1), encoding="utf-8")
    table = "\n".join(report.table(results))
    (options.output / "speed.md").write_text(table + "\n", encoding="utf-8")
    if results["workloads"]:
        report.chart(results, options.output / "speed.png")
    print(table)


if __name__ == "__main__":
    main()
