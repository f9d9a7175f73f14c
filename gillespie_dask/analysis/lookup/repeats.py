"""Refuses replicates that stand twice, which would pass for more evidence than there is.

Two replicates draw the same random numbers if they have the same ID and the same seed. The IDs
may well repeat where runs of different seeds are pooled.
"""

from collections.abc import Iterable
from typing import NoReturn

import numpy as np
import pandas as pd
import xarray as xr

from gillespie_dask.analysis.blocks import compute
from gillespie_dask.analysis.lookup.outcomes import Outcomes
from gillespie_dask.errors import InputError
from gillespie_dask.problem.results.outputs import KEPT
from gillespie_dask.reducers.summaries import SKETCH
from gillespie_dask.runs.ensemble.variables import SEED_CHECKSUM
from gillespie_dask.typedefs import REPLICATE, Ints


def refuse_repeats(dataset: xr.Dataset, names: Iterable[object]) -> None:
    """Refuse repeated replicates in the DataArrays among `names`, or else in the dataset."""
    if REPLICATE in dataset.dims and any(name + SKETCH in dataset for name in KEPT):
        raise InputError(
            "summaries cannot be pooled by a concat along 'replicate'; "
            "run one summary with all the replicates, or extend its store"
        )
    given = list(names)
    arrays = [name for name in given if isinstance(name, xr.DataArray)]
    ids = dataset.indexes.get(REPLICATE)
    has_marked_repeats = ids is not None and not ids.is_unique and SEED_CHECKSUM in dataset
    is_of_dataset = len(arrays) < len(given)
    for array in arrays:
        if has_marked_repeats and dataset.indexes[REPLICATE].equals(array.indexes.get(REPLICATE)):
            is_of_dataset = True
        else:
            refuse_same_values([array])
    if is_of_dataset and has_marked_repeats:
        _refuse_same_seed(dataset)
    elif is_of_dataset:
        refuse_same_values([dataset[output] for output in KEPT if output in dataset])


def _refuse_same_seed(dataset: xr.Dataset) -> None:
    """Refuse two paths at one sweep point that have the same ID and the same seed."""
    ids = dataset.indexes[REPLICATE]
    seeds = compute(Outcomes(dataset).by_path(SEED_CHECKSUM))[0].to_numpy()
    for at_point in seeds.reshape(-1, len(ids)):
        paths = pd.DataFrame({"id": ids, "seed": at_point}).dropna()
        if len(repeated := paths["id"][paths.duplicated()]):
            _refuse(repeated.iloc[0], "the same seed")


def refuse_same_values(arrays: Iterable[xr.DataArray]) -> None:
    """Refuse repeats where no seed is known, by the values of arrays that share their IDs.

    One pair of replicates can be equal by chance. So all the IDs that stand a second time, or a
    third, must equal their first, while replicates with different IDs do not.
    """
    labelled = [array for array in arrays if REPLICATE in array.indexes]
    if not labelled:
        return
    ids = labelled[0].indexes[REPLICATE]
    if ids.is_unique:
        return
    codes, _ = pd.factorize(ids)
    firsts = np.unique(codes, return_index=True)[1]
    occurrences = pd.Series(codes).groupby(codes).cumcount().to_numpy()
    if len(firsts) > 1 and not _compare(labelled, firsts[1:], firsts[:-1])["differs"].any():
        return
    repeats = np.flatnonzero(occurrences)
    by_occurrence = (
        _compare(labelled, repeats, firsts[codes[repeats]])
        .groupby(occurrences[repeats])
        .transform("any")
    )
    is_copy = (by_occurrence["agrees"] & ~by_occurrence["differs"]).to_numpy()
    if is_copy.any():
        _refuse(ids[repeats[is_copy][0]], "the same values")


def _compare(arrays: Iterable[xr.DataArray], these: Ints, those: Ints) -> pd.DataFrame:
    """Return, for each pair of replicates by place, whether any value `agrees` and `differs`."""
    agrees = differs = xr.Variable((), False)
    for array in arrays:
        one, other = (array.variable.isel({REPLICATE: places}) for places in (these, those))
        within = [dim for dim in array.dims if dim != REPLICATE]
        agrees = agrees | (one == other).any(within)
        differs = differs | ((one < other) | (one > other)).any(within)
    verdicts = compute(xr.Dataset({"agrees": agrees, "differs": differs}))[0]
    table: pd.DataFrame = verdicts.to_dataframe()
    return table


def _refuse(replicate: object, likeness: str) -> NoReturn:
    raise InputError(
        f"replicate {replicate} stands twice with {likeness}, which would make the errors too "
        f"small. Keep one of each with .drop_duplicates('replicate'), or pool runs that differ in "
        f"their seeds or their IDs. For a bootstrap, use .drop_vars('replicate')"
    )
