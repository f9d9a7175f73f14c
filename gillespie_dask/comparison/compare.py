"""`compare`: runs an ensemble by two methods, and lays their differences out as a table."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from gillespie_dask.comparison.differences import FEWEST_KNOWN, Noise, are_comparable, differences
from gillespie_dask.comparison.report import Comparison
from gillespie_dask.engines.choice import choose_accuracy
from gillespie_dask.engines.methods import APPROXIMATE
from gillespie_dask.errors import InputError, brief
from gillespie_dask.model.model import Model
from gillespie_dask.problem.inputs.posteriors import fits_behind, without_fit_method
from gillespie_dask.problem.options import Accuracy, method_text
from gillespie_dask.problem.results.outputs import KEPT
from gillespie_dask.runs.ensemble.ensemble import Ensemble, SeedLike
from gillespie_dask.runs.ensemble.inheriting import inherited_method, without_method
from gillespie_dask.typedefs import REPLICATE

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

AGAINST = ("exact", "half")
REPLICATES = 400
_BLOCK_VALUES = 2**20


def compare(
    model: Model,
    *,
    method: str = "auto",
    dt: float | None = None,
    tolerance: float | None = None,
    against: str = "exact",
    replicates: int | Iterable[int] = REPLICATES,
    seed: SeedLike = None,
    client: Any = None,
    workers: int | None = None,
    engine: str = "auto",
    progress: bool | None = None,
    **ensemble: Any,
) -> Comparison:
    """How far an approximate method moves the mean and the deviation of all that is recorded.

    `against` is "exact", or "half" for the same method with half the `dt` or `tolerance`. The
    other arguments, such as `times`, are those of `Ensemble` and its `run`. The `method` may be
    left to a `start` or a posterior that an approximate one led to.
    """
    start = ensemble.pop("start", None)
    inputs = {name: ensemble.get(name) for name in ("sweep", "parameters", "initial")}
    fits = fits_behind(*inputs.values())
    method, accuracy = inherited_method(start, method, Accuracy(dt, tolerance), fits)
    if method not in list(APPROXIMATE):
        choices = " or ".join(f"method={name!r}" for name in APPROXIMATE)
        raise InputError(f"compare needs an approximate method, {choices}; got {brief(method)}")
    if against not in AGAINST:
        raise InputError(f"against must be 'exact' or 'half', got {brief(against)}")
    if ensemble.get("keep") == "summary":
        raise InputError("compare needs each replicate, to pair it; leave out keep='summary'")
    given = choose_accuracy(method, accuracy).given
    # With their marks, the exact side would take the approximate method too.
    ensemble["start"] = without_method(start)
    ensemble |= {name: without_fit_method(values) for name, values in inputs.items()}
    own: dict[str, Any] = {"method": method, **given}
    first = Ensemble(model, replicates=replicates, seed=seed, **own, **ensemble)
    if (count := len(first.replicates)) < FEWEST_KNOWN:
        raise InputError(f"compare needs at least {FEWEST_KNOWN} replicates, got {count}")
    other: dict[str, Any] = (
        own | {name: value / 2 for name, value in given.items()} if against == "half" else {}
    )
    # One seed pairs what is drawn at the start and by events, which both methods draw alike.
    seed = first.seed if seed is None else seed
    second = Ensemble(model, replicates=first.replicates, seed=seed, **other, **ensemble)
    ours, theirs = (
        side.run(client=client, workers=workers, engine=engine, progress=progress)
        for side in (first, second)
    )
    return Comparison(
        method=method_text(ours.attrs),
        against=method_text(theirs.attrs) + " (exact)" * (against == "exact"),
        is_against_exact=against == "exact",
        replicates=count,
        seed=ours.attrs["seed"],
        table=_table(ours, theirs, stops=ensemble.get("stop_when") is not None),
        calendar=model.network.calendar,
    )


def _table(ours: "xr.Dataset", theirs: "xr.Dataset", *, stops: bool) -> "pd.DataFrame":
    import pandas as pd

    noise, swept = Noise(ours.sizes[REPLICATE]), ours["termination"].dims[:-1]
    variables = [name for name, output in KEPT.items() if output.dims and name in ours.data_vars]
    parts: dict[str, list[pd.DataFrame]] = {}
    for variable in [*variables, *["end_time"] * stops]:
        for cells, a, b in _blocks(ours[variable], theirs[variable], len(swept)):
            for figure, found in differences(a, b, noise).items():
                parts.setdefault(figure, []).append(pd.DataFrame(found._asdict(), cells))
    if not parts:
        raise InputError(
            f"nothing that is recorded is known in {FEWEST_KNOWN} replicates of each method; "
            f"record more, or raise replicates"
        )
    table = pd.concat({figure: pd.concat(own) for figure, own in parts.items()})
    table.index.names = ["figure", *swept, "name", "time"]
    sizes = table[["value", "reference"]].abs().max(axis=1)
    scale = sizes.groupby(level=[*range(len(swept) + 2)]).transform("max").to_numpy()
    scale = np.where(scale > 0, scale, np.inf)
    table["share"] = table["difference"] / scale
    table["is_clear"] = table.pop("score") > noise.level
    table["bound"] = (table["difference"].abs() + noise.standard_errors * table["error"]) / scale
    return table


def _blocks(
    ours: "xr.DataArray", theirs: "xr.DataArray", swept: int
) -> "Iterator[tuple[pd.MultiIndex, Any, Any]]":
    """Some comparable cells at a time, with their values on each side."""
    import pandas as pd

    variable, has_time = str(ours.name), "time" in ours.dims
    names = ours[ours.dims[-1]].values.tolist() if KEPT[variable].dims else [variable]
    if KEPT[variable].dims and not has_time:
        names = [f"{variable}({name})" for name in names]
    points = [ours[dim].to_numpy() for dim in ours.dims[:swept]]
    times = ours["time"].to_numpy() if has_time else [np.nan]
    cells = pd.MultiIndex.from_product([*points, names, times])
    order = (REPLICATE, ..., "time") if has_time else (REPLICATE, ...)
    a, b = (side.transpose(*order).to_numpy().reshape(-1, len(cells)) for side in (ours, theirs))
    width = max(1, _BLOCK_VALUES // max(len(a), 1000))
    for start in range(0, len(cells), width):
        block = slice(start, start + width)
        if len(kept := start + np.flatnonzero(are_comparable(a[:, block], b[:, block]))):
            yield cells[kept], a[:, kept], b[:, kept]
