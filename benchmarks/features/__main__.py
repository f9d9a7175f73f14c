"""What each feature of the manual costs: `python -m benchmarks.features [PATTERN ...]`.

A row runs a feature on a small input and on one ten times as large, each beside the work that the
feature needs anyway, such as a plain model of the same size. A ratio above 5 is worth a profile,
and so is a growth well above 10. Times are CPU time, warm. A pattern is a part of rows' names.
"""

import argparse
import gc
import importlib
import tempfile
import warnings
from contextlib import chdir

from benchmarks.approximate import header
from benchmarks.approximate import row as print_cells
from benchmarks.features.rows import ROWS, Work
from benchmarks.speed.measure import timed

GROUPS = ("simulating", "large", "inferring", "analysing", "commands")
_ENOUGH_SECONDS = 0.1
_MOST_REPEATS = 3


def least_seconds(work: Work) -> float:
    """Return the least time of a few runs. Long work is timed only once."""
    gc.freeze()  # so that no work pays for looking through what earlier rows left
    times = []
    while sum(times) < _ENOUGH_SECONDS and len(times) < _MOST_REPEATS:
        times.append(timed(work)[0])
    return min(times)


def measure(name: str) -> float:
    """Print a row, and return the greater of its two ratios."""
    prepare, size, unit, against = ROWS[name]
    pair = prepare(size)
    for work in pair:
        work()  # compiles and imports
    small, small_plain = map(least_seconds, pair)
    large, large_plain = map(least_seconds, prepare(10 * size))
    ratios = small / small_plain, large / large_plain
    figures = 1e3 * small, ratios[0], 1e3 * large, ratios[1], large / small
    print_cells(name, f"{size} {unit}", against, *(f"{figure:.1f}" for figure in figures))
    return max(ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("patterns", nargs="*", metavar="PATTERN", default=[""])
    parser.add_argument("--list", action="store_true", help="only name the rows")
    options = parser.parse_args()
    for group in GROUPS:
        importlib.import_module(f"benchmarks.features.{group}")
    names = [name for name in ROWS if any(pattern in name for pattern in options.patterns)]
    if not names:
        parser.error("no row has such a name; --list shows them")
    if options.list:
        print(*names, sep="\n")
        return

    header("feature", "small input", "against", "ms", "ratio", "tenfold: ms", "ratio", "growth")
    warnings.simplefilter("ignore")  # small filters and fits are doubted
    ratios = {}
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for name in names:
            try:
                ratios[name] = measure(name)
            except Exception as error:  # the other rows are still worth having
                print_cells(name, f"FAILS with {error!r}")
    worst = sorted(ratios, key=ratios.get, reverse=True)[:5]
    print("\nThe worst ratios:", ", ".join(f"{name} {ratios[name]:.1f}" for name in worst))
    if len(ratios) < len(names):
        raise SystemExit("Some rows failed.")


if __name__ == "__main__":
    main()
