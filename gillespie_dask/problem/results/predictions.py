"""What a filter's particles predict for a time, before that time's data has weighed them."""

import numpy as np

from gillespie_dask.problem.results.filtering import FilterData
from gillespie_dask.problem.results.outputs import Results
from gillespie_dask.typedefs import Floats


def write_predictions(filter_data: FilterData, step: int, values: Floats, results: Results) -> None:
    """Write one time's predictions of a lone filter, given its recorded values by particle."""
    observed = filter_data.values[step]
    reports = values[len(values) - len(observed) :]
    is_limit = False if filter_data.is_limit is None else filter_data.is_limit[step]
    mean, quantiles = predict(reports, filter_data.levels)
    bounds = shares_below(reports, observed, np.where(is_limit, observed, np.nan))
    results["predicted_mean"][0, step] = mean
    results["predicted_quantiles"][0, step] = quantiles
    results["pit_lower"][0, step], results["pit_upper"][0, step] = bounds.T


def predict(values: Floats, levels: Floats) -> tuple[Floats, Floats]:
    """Return each name's mean and quantiles, given values along (name, particle), less any NaN."""
    is_known = ~np.isnan(values)
    counts = is_known.sum(axis=1)
    ranks = np.ceil(levels * counts[:, None]).astype(np.int64).clip(min=1)
    quantiles = np.take_along_axis(np.sort(values), ranks - 1, axis=1)
    with np.errstate(invalid="ignore"):  # a name may have no value at all
        # The sum is in order, as the compiled engine's is.
        means = np.where(is_known, values, 0).cumsum(axis=1)[:, -1] / counts
    return means, np.where(np.isfinite(means)[:, None], quantiles, np.nan)


def shares_below(reports: Floats, observed: Floats, limits: Floats) -> Floats:
    """Return for each name the shares of its reports that are below its datum, and not above it.

    A datum that is only known to be below one of the `limits` stands for all the counts there.
    """
    is_limit = ~np.isnan(limits)
    least = np.where(is_limit, 0, observed)[:, None]
    most = np.where(is_limit, limits - 1, observed)[:, None]
    counts = np.column_stack([(reports < least).sum(axis=1), (reports <= most).sum(axis=1)])
    with np.errstate(invalid="ignore"):
        shares = counts / (~np.isnan(reports)).sum(axis=1, keepdims=True)
    return np.where(np.isnan(most), np.nan, shares)
