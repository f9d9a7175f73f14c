"""How many standard errors a confidence interval reaches on each side of its estimate."""

from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from gillespie_dask.arguments import finite
from gillespie_dask.errors import InputError
from gillespie_dask.typedefs import Floats


def check_confidence(confidence: float) -> None:
    """Refuse a confidence level that is not strictly between 0 and 1."""
    if not 0 < finite(confidence, "confidence") < 1:
        raise InputError(f"confidence must lie between 0 and 1, got {confidence}")


def normal_quantile(confidence: float) -> float:
    """Return the half-width, in standard errors, of a normal interval."""
    check_confidence(confidence)
    return -NormalDist().inv_cdf((1 - confidence) / 2)


def t_quantile(confidence: float, replicates: ArrayLike) -> Floats:
    """Return the half-width of Student's interval for the mean of so many replicates."""
    from scipy.special import stdtrit

    degrees_of_freedom = np.maximum(np.subtract(replicates, 1), 1)
    return np.asarray(stdtrit(degrees_of_freedom, 0.5 + confidence / 2))
