"""What each feature of the manual costs: `python -m benchmarks.features [PATTERN ...]`.

A row runs a feature on a small input and on one ten times as large, each beside the work that the
feature needs anyway, such as a plain model of the same size. A ratio above 5 is worth a profile,
and so is a growth well above 10. Times are CPU time, warm. A pattern is a regular expression
for a part of rows' names. With `--keep FILE`, a run that was stopped goes on where it was.
"""

import argparse
import gc
import importlib
import json
import re
import tempfile
import warnings
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

from benchmarks.approximate import header
from benchmarks.approximate import row as print_cells
from benchmarks.features.rows import ROWS, Work
from benchmarks.speed.measure import timed

GROUPS = ("simulating", "large", "solving", "inferring", "studying", "analysing", "commands")
_ENOUGH_SECONDS = 0.05
_MOST_REPEATS = 3


class Figures(NamedTuple):
    """A row's seconds on both inputs, each with those of the work that it is measured against."""

    small: float
    small_baseline: float
    large: float
    large_baseline: float

    @property
    def ratios(self) -> tuple[float, float]:
        return self.small / self.small_baseline, self.large / self.large_baseline


def least_seconds(work: Work) -> float:
    """Return the least time of a few runs. Long work is timed only once."""
    gc.freeze()  # so that no work pays for looking through what earlier rows left
    times = []
    while sum(times) < _ENOUGH_SECONDS and len(times) < _MOST_REPEATS:
        times.append(timed(work)[0])
    return min(times)


def measure(name: str) -> Figures:
    prepare, size, _, _ = ROWS[name]
    pair = prepare(size)
    for work in pair:
        work()  # compiles and imports
    small = [least_seconds(work) for work in pair]
    large = [least_seconds(work) for work in prepare(10 * size)]
    return Figures(*small, *large)


def print_row(name: str, figures: Figures) -> None:
    _, size, unit, against = ROWS[name]
    small_ratio, large_ratio = figures.ratios
    growth = figures.large / figures.small
    numbers = 1e3 * figures.small, small_ratio, 1e3 * figures.large, large_ratio, growth
    print_cells(name, f"{size} {unit}", against, *(f"{number:.1f}" for number in numbers))


def read_figures(path: Path) -> dict[str, Figures]:
    """Return the last figures that the file has for each row."""
    lines = path.read_text().splitlines() if path.exists() else []
    return {name: Figures(*seconds) for name, *seconds in map(json.loads, lines)}


def parse_options() -> argparse.Namespace:
    """Return the options, with the rows that they choose as `names`."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("patterns", nargs="*", metavar="PATTERN", default=[""])
    parser.add_argument("--list", action="store_true", help="only name the rows")
    parser.add_argument(
        "--keep", type=Path, metavar="FILE", help="add the figures to FILE; time only what it lacks"
    )
    parser.add_argument("--again", action="store_true", help="time the rows that FILE has, too")
    options = parser.parse_args()
    for group in GROUPS:
        importlib.import_module(f"benchmarks.features.{group}")
    options.names = [name for name in ROWS if any(re.search(p, name) for p in options.patterns)]
    if not options.names:
        parser.error("no row has such a name; --list shows them")
    return options


def main() -> None:
    options = parse_options()
    if options.list:
        print(*options.names, sep="\n")
        return

    header("feature", "small input", "against", "ms", "ratio", "tenfold: ms", "ratio", "growth")
    warnings.simplefilter("ignore")  # small filters and fits are doubted
    ratios = {}
    with tempfile.TemporaryDirectory() as scratch:
        file = options.keep.resolve() if options.keep else Path(scratch, "figures.jsonl")
        known = {} if options.again else read_figures(file)
        for name in options.names:
            if name not in known:
                try:
                    with chdir(scratch):
                        known[name] = measure(name)
                except Exception as error:  # the other rows are still worth having
                    print_cells(name, f"FAILS with {error!r}")
                    continue
                with file.open("a") as lines:
                    print(json.dumps([name, *known[name]]), file=lines)
            print_row(name, known[name])
            ratios[name] = max(known[name].ratios)
    worst = sorted(ratios, key=ratios.get, reverse=True)[:5]
    print("\nThe worst ratios:", ", ".join(f"{name} {ratios[name]:.1f}" for name in worst))
    if len(ratios) < len(options.names):
        raise SystemExit("Some rows failed.")


if __name__ == "__main__":
    main()
