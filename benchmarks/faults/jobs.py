"""One job of each kind, as the command that fills its store, and its comparison with a clean run.

Each job takes a few seconds on one core, and writes to its store many times on the way.
"""

import io
import shlex
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import xarray as xr

import gillespie_dask as gd
from gillespie_dask.cli.main import main as gillespie_dask
from gillespie_dask.reducers.summaries import replicates_in

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
MODELS = Path(__file__).resolve().with_name("models")
FINISHED = (0, 3)  # exit statuses: a fit that cannot be trusted must be the same fit too


@dataclass(frozen=True)
class Kind:
    """A kind of job. Its commands lack the store, the seed and the size."""

    command: str
    rows: int  # replicates, filters, chains or starts
    rows_option: str = "--replicates"
    shard_size: int | None = None  # an estimator takes none
    extends: bool = True  # whether a store with fewer rows can be extended to this one
    earlier: str | None = None  # the command for the store that it starts from


_SEIR = "run {examples}/seir.yaml --points 11"
_SWEEP = _SEIR + " --t-end 200 --sweep beta=0.2,0.3"
_EARLY = "{examples}/school/flu.yaml {examples}/school/early.csv --particles 100"
_WHOLE = "{examples}/school/flu.yaml {examples}/school/counts.csv --particles 100"
_PRIORS = " --prior beta=uniform(1,4) --prior gamma=uniform(0.1,1) --draws 100"
_PANEL = "{models}/panel.yaml {models}/panel.csv --particles 100"

KINDS = {
    "replicates": Kind(_SWEEP, 4000, shard_size=40),
    "summary": Kind(_SWEEP + " --keep summary", 20_000, shard_size=100),
    "continued": Kind(
        _SEIR + " --t-end 200 --start {earlier}",
        6000,
        shard_size=40,
        earlier=_SEIR + " --t-end 40 --replicates 50",
    ),
    "hybrid": Kind("run {models}/dividing.yaml --t-end 10 --points 11", 4000, shard_size=30),
    "mean-field": Kind(
        _SEIR + " --t-end 200 --method mean_field --posterior {earlier}",
        4000,
        shard_size=30,
        earlier="fit " + _EARLY + " --prior beta=uniform(1,4) --draws 20 --chains 1",
    ),
    "filter": Kind("filter " + _WHOLE, 200, shard_size=3),
    "panel": Kind("filter " + _PANEL, 160, shard_size=3),
    "fit": Kind("fit " + _EARLY + _PRIORS, 3, "--chains"),
    "updated-fit": Kind(
        "fit " + _WHOLE + _PRIORS + " --start {earlier}",
        2,
        "--chains",
        earlier="fit " + _EARLY + _PRIORS + " --chains 2",
    ),
    "snapshots": Kind(
        "fit {models}/gene.yaml {models}/gene.csv --snapshots --draws 50"
        " --prior kon=loguniform(0.2,5) --prior make=uniform(5,20)",
        2,
        "--chains",
    ),
    "maximum": Kind(
        "maximize " + _EARLY + " --bounds beta=1..4 --bounds gamma=0.1..1",
        4,
        "--starts",
        extends=False,
    ),
    "profile": Kind(
        "maximize " + _EARLY + " --bounds beta=1..4 --profile gamma=0.3,0.45,0.6",
        2,
        "--starts",
        extends=False,
    ),
}


class Job:
    """A kind of job with one seed. It keeps its clean runs, on one thread, in `folder`."""

    def __init__(self, kind: Kind, seed: int, folder: Path) -> None:
        self.kind = kind
        self.seed = seed
        self._folder = folder
        self._clean: dict[int, xr.Dataset] = {}  # by the number of rows
        if kind.earlier:
            _run_here(self._completed(kind.earlier, folder / "earlier.zarr"))
        self.clean(kind.rows)

    def arguments(self, store: Path, rows: int | None = None) -> list[str]:
        """Return the arguments of `gillespie-dask` that fill a store, in many small shards."""
        shards = ["--shard-size", str(self.kind.shard_size)] if self.kind.shard_size else []
        return [*self._with_rows(store, rows or self.kind.rows), *shards]

    def clean(self, rows: int) -> xr.Dataset:
        """Return what plain xarray shows of an undisturbed run, in shards of the default size."""
        if rows not in self._clean:
            store = self._folder / f"clean-{rows}.zarr"
            _run_here(self._with_rows(store, rows))
            self._clean[rows] = shown_in(store)
        return self._clean[rows]

    def check_unfinished(self, store: Path) -> None:
        """Raise an `AssertionError` if plain xarray shows any value that a clean run lacks."""
        if not (store / "zarr.json").exists():
            return
        shown = shown_in(store)
        if "replicate" in shown.dims:
            first = slice(shown.sizes["replicate"])
            xr.testing.assert_equal(shown, self.clean(self.kind.rows).isel(replicate=first))
            return
        # Each array of a summary is that of some first replicates.
        for name, array in shown.data_vars.items():
            if replicates := replicates_in(array.to_numpy()):
                xr.testing.assert_equal(array, self.clean(replicates)[name])

    def check_finished(self, store: Path) -> None:
        """Raise an `AssertionError` unless a store is complete, sound and equal to a clean run."""
        assert gd.status(store).complete, f"{store} is not complete"
        xr.testing.assert_equal(shown_in(store), self.clean(self.kind.rows))
        report = gd.verify(store, workers=1)
        assert report.ok, report.faults

    def _with_rows(self, store: Path, rows: int) -> list[str]:
        return [*self._completed(self.kind.command, store), self.kind.rows_option, str(rows)]

    def _completed(self, command: str, store: Path) -> list[str]:
        places = {"examples": EXAMPLES, "models": MODELS, "earlier": self._folder / "earlier.zarr"}
        words = [word.format(**places) for word in shlex.split(command)]
        return [*words, str(store), "--seed", str(self.seed)]


def shown_in(store: Path) -> xr.Dataset:
    """Read a store as a program would that knows nothing of gillespie_dask."""
    shown = xr.open_zarr(store, chunks=None).load()
    texts = [name for name, array in shown.data_vars.items() if array.dtype.kind == "T"]
    return shown.assign({name: shown[name].astype(object) for name in texts})


def last_write(store: Path) -> int:
    """Return a number that grows whenever work is saved in a store, and is 0 until then."""
    states = [*store.glob("gillespie/state"), *store.glob("gillespie/chains/*")]
    shards = list(store.glob("gillespie/done/*"))
    return sum(path.stat().st_mtime_ns for path in states) + len(shards)


def _run_here(arguments: list[str]) -> None:
    """Run a command on one thread of this process, and show its output only if it fails."""
    output = io.StringIO()
    try:
        with redirect_stdout(output), redirect_stderr(output):
            gillespie_dask([*arguments, "--workers", "1"])
    except SystemExit as ending:
        if ending.code not in FINISHED:
            raise RuntimeError(f"{shlex.join(arguments)} failed:\n{output.getvalue()}") from None
