"""`compare` runs an ensemble by two methods, and lays their differences out as a table.

The *tested* side uses the approximate method, and the *reference* side is what it is held against.
A *cell* is one recorded name at one time and sweep point.
"""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from gillespie_dask.comparison.differences import FEWEST_KNOWN, Noise, are_comparable, differences
from gillespie_dask.comparison.report import Comparison
from gillespie_dask.engines.choice import choose_accuracy
from gillespie_dask.errors import InputError, InputTypeError, brief
from gillespie_dask.model.model import Model
from gillespie_dask.problem.inputs.posteriors import fits_behind, without_fit_method
from gillespie_dask.problem.options import HYBRID, MEAN_FIELD, STEPPING, Accuracy, method_text
from gillespie_dask.problem.results.outputs import KEPT
from gillespie_dask.runs.ensemble.continuous import continuous_species
from gillespie_dask.runs.ensemble.ensemble import Ensemble, SeedLike
from gillespie_dask.runs.ensemble.inheriting import inherited_method, without_method
from gillespie_dask.typedefs import REPLICATE

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

AGAINST = ("exact", "half")
REPLICATES = 400
_STEP_ERRORS = 100  # an integrator's error along a path may be so many times its tolerance
_BLOCK_VALUES = 2**20  # values are compared in blocks of about this many, to bound memory


def compare(
    model: Model,
    *,
    method: str = "auto",
    dt: float | None = None,
    tolerance: float | None = None,
    continuous: Iterable[str] | None = None,
    against: str = "exact",
    replicates: int | Iterable[int] = REPLICATES,
    seed: SeedLike = None,
    client: Any = None,
    workers: int | None = None,
    engine: str = "auto",
    progress: bool | None = None,
    **ensemble: Any,
) -> Comparison:
    """Measure how far an approximate method moves the mean and standard deviation of the results.

    It simulates the model by both methods, and compares every recorded name at every output time.

    Args:
        model: The model to simulate.
        method: The approximate method: "tau", "binomial" or "mean_field". It may be left out with
            `continuous`, or if `start` or a posterior among the inputs came from such a method.
        dt: The length of a step of "binomial".
        tolerance: The accuracy of "tau" or of the integrator, as for `gd.Ensemble`.
        continuous: Species to treat as real numbers. The exact simulation keeps them whole.
        against: "exact" compares with an exact method. "half" compares with the same method, at
            half the `dt` of "binomial" or half the `tolerance` of "tau".
        replicates: The number of replicates of each method, at least 20, or their IDs.
        seed: The seed that both methods use.
        client, workers, engine, progress: As for `Ensemble.run`.
        **ensemble: Other arguments of `gd.Ensemble`, such as `times` and `parameters`.

    Returns:
        A `gd.Comparison`, which prints the largest differences and whether they are more than
        noise.

    Example:
        >>> model = gd.Model(species={"I": 1000}, reactions={"recover": "I -> 0 @ 0.5 * I"})
        >>> comparison = gd.compare(
        ...     model, method="binomial", dt=0.5, times=[1, 2], replicates=20, seed=1
        ... )
        >>> comparison.mean.name, comparison.replicates
        ('I', 20)
    """
    start = ensemble.pop("start", None)
    inputs = {name: ensemble.get(name) for name in ("sweep", "parameters", "initial")}
    fits = fits_behind(*inputs.values())
    if not isinstance(model, Model):
        raise InputTypeError(f"model must come from gd.Model or gd.load, got {brief(model)}")
    asked = Accuracy(dt, tolerance, continuous=continuous_species(model.network, continuous))
    method, accuracy = inherited_method(start, method, asked, fits)
    if not (method in (*STEPPING, MEAN_FIELD) or accuracy.continuous):
        raise InputError(
            f"compare needs an approximate method, method='binomial' or method='tau' or "
            f"method='mean_field', or species under continuous=; got {brief(method)}"
        )
    if against not in AGAINST:
        raise InputError(f"against must be 'exact' or 'half', got {brief(against)}")
    if ensemble.get("keep") == "summary":
        raise InputError("compare needs each replicate, to pair it; leave out keep='summary'")
    if method in STEPPING:
        accuracy = choose_accuracy(method, accuracy)
    elif against == "half":
        raise InputError(
            "continuous species have no step to halve, since their error is the noise that they "
            "lack; compare against='exact', if need be with smaller counts"
        )
    # States and posteriors name the method that made them, which the exact side would inherit.
    ensemble["start"] = without_method(start)
    ensemble |= {name: without_fit_method(values) for name, values in inputs.items()}
    tested_method: dict[str, Any] = {"method": method, **accuracy.given}
    tested_ensemble = Ensemble(model, replicates=replicates, seed=seed, **tested_method, **ensemble)
    count = len(tested_ensemble.replicates)
    if count < FEWEST_KNOWN:
        raise InputError(f"compare needs at least {FEWEST_KNOWN} replicates, got {count}")
    reference_method: dict[str, Any] = {}
    if against == "half":
        halved = {name: value / 2 for name, value in accuracy.given.items()}
        reference_method = tested_method | halved
    elif model.network.variables:
        reference_method = {"tolerance": accuracy.tolerance}
    # One seed pairs what is drawn at the start and by events, which both methods draw alike.
    seed = tested_ensemble.seed if seed is None else seed
    reference_ensemble = Ensemble(
        model, replicates=tested_ensemble.replicates, seed=seed, **reference_method, **ensemble
    )
    tested, reference = (
        side.run(client=client, workers=workers, engine=engine, progress=progress)
        for side in (tested_ensemble, reference_ensemble)
    )
    return Comparison(
        method=method_text(tested.attrs),
        against=method_text(reference.attrs) + (" (exact)" if against == "exact" else ""),
        is_against_exact=against == "exact",
        replicates=count,
        seed=tested.attrs["seed"],
        table=_table(tested, reference, has_stop=ensemble.get("stop_when") is not None),
        calendar=model.network.calendar,
    )


def _table(tested: "xr.Dataset", reference: "xr.Dataset", *, has_stop: bool) -> "pd.DataFrame":
    """Return the rows of `Comparison.table` for the results of the two methods."""
    import pandas as pd

    noise = Noise(tested.sizes[REPLICATE])
    accuracy = 0.0
    if reference.attrs["method"] == HYBRID:
        accuracy = _STEP_ERRORS * max(side.attrs["tolerance"] for side in (tested, reference))
    sweep_dims = tested["termination"].dims[:-1]
    variables = [name for name, output in KEPT.items() if output.dims and name in reference]
    if has_stop:
        variables.append("end_time")
    parts: dict[str, list[pd.DataFrame]] = {}
    for variable in variables:
        for cells, tested_values, reference_values in _blocks(
            _laid_out_like(reference[variable], tested), reference[variable], len(sweep_dims)
        ):
            for statistic, columns in differences(
                tested_values, reference_values, noise, accuracy
            ).items():
                parts.setdefault(statistic, []).append(pd.DataFrame(columns._asdict(), cells))
    if not parts:
        raise InputError(
            f"nothing that is recorded is known in {FEWEST_KNOWN} replicates of each method; "
            f"record more, or raise replicates"
        )
    table = pd.concat({statistic: pd.concat(frames) for statistic, frames in parts.items()})
    table.index.names = ["figure", *sweep_dims, "name", "time"]
    # A difference is judged against the largest value that its name has at any time.
    sizes = table[["value", "reference"]].abs().max(axis=1)
    scale = sizes.groupby(level=[*range(len(sweep_dims) + 2)]).transform("max").to_numpy()
    scale = np.where(scale > 0, scale, np.inf)
    table["share"] = table["difference"] / scale
    table["is_clear"] = table.pop("score") > noise.level
    table["bound"] = (table["difference"].abs() + noise.standard_errors * table["error"]) / scale
    return table


def _laid_out_like(reference: "xr.DataArray", tested: "xr.Dataset") -> "xr.DataArray":
    """Return the tested values of the names in one of the reference's variables.

    Continuous species and flows are in `derived` on the tested side alone.
    """
    import xarray as xr

    variable = str(reference.name)
    if variable not in ("counts", "firings", "derived") or "derived" not in tested:
        return tested[variable]
    dim = reference.dims[-1]
    outputs = [tested[name] for name in dict.fromkeys([variable, "derived"]) if name in tested]
    joined = xr.concat([array.rename({array.dims[-1]: dim}) for array in outputs], dim)
    return joined.sel({dim: reference[dim].to_numpy()}).rename(variable)


def _blocks(
    tested: "xr.DataArray", reference: "xr.DataArray", sweep_dim_count: int
) -> "Iterator[tuple[pd.MultiIndex, Any, Any]]":
    """Yield blocks of comparable cells: their labels, and each side's (replicate, cell) values."""
    import pandas as pd

    variable = str(tested.name)
    has_time = "time" in tested.dims
    names = tested[tested.dims[-1]].values.tolist() if KEPT[variable].dims else [variable]
    if KEPT[variable].dims and not has_time:
        names = [f"{variable}({name})" for name in names]
    points = [tested[dim].to_numpy() for dim in tested.dims[:sweep_dim_count]]
    times = tested["time"].to_numpy() if has_time else [np.nan]
    cells = pd.MultiIndex.from_product([*points, names, times])
    order = (REPLICATE, ..., "time") if has_time else (REPLICATE, ...)
    tested_values, reference_values = (
        side.transpose(*order).to_numpy().reshape(-1, len(cells)) for side in (tested, reference)
    )
    width = max(1, _BLOCK_VALUES // max(len(tested_values), 1000))
    for start in range(0, len(cells), width):
        block = slice(start, start + width)
        is_comparable = are_comparable(tested_values[:, block], reference_values[:, block])
        kept = start + np.flatnonzero(is_comparable)
        if len(kept):
            yield cells[kept], tested_values[:, kept], reference_values[:, kept]
