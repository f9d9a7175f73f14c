"""The table of the distributions that a model can draw from, or be observed through."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gillespie_dask.distributions import real_trials, truncation
from gillespie_dask.distributions.densities import continuous as real_densities
from gillespie_dask.distributions.densities import counts as count_densities
from gillespie_dask.distributions.samplers import continuous, counts, urn
from gillespie_dask.distributions.samplers.arithmetic import floor, nearest


class Distribution(NamedTuple):
    """All that the parser, the engines and the priors need to know of one distribution."""

    arguments: tuple[str, ...]
    named: bool  # conventions differ, so the arguments must be given by name
    sample: Callable[..., float]  # takes a stream and the arguments; NaN if they are invalid
    log_density: Callable[..., float]  # takes a value and the arguments; NaN if they are invalid
    mean: Callable[..., Any]  # takes valid arguments, as NumPy floats or arrays
    # Turns valid arguments into a name in `scipy.stats` and its arguments there. A prior takes its
    # quantiles from that, and rounds them if it is `whole`.
    in_scipy: Callable[..., tuple[Any, ...]]
    whole: bool  # it gives counts
    needs: str  # the valid arguments, to follow "needs" in an error
    # If it is a truncated form, the name that users write it with, and its kind in truncation.py.
    truncates: tuple[str, int] | None = None


LIMITS = {"low": -math.inf, "high": math.inf}  # a truncated form's last arguments, with defaults


def _loguniform_mean(low: Any, high: Any) -> Any:
    width = np.subtract(high, low)
    with np.errstate(all="ignore"):
        return np.where(width == 0, low, width / (np.log(high) - np.log(low)))


def _weibull_mean(shape: float, scale: float) -> float:
    if not shape > 0:
        return math.nan
    try:
        return scale * math.gamma(1 + 1 / shape) if scale else 0.0
    except OverflowError:
        return math.inf


def _rounded_normal_mean(mean: float, sd: float) -> float:
    """Return the mean as the sum, over every count from 1, of the chance of reaching it."""
    if not (math.isfinite(mean) and 0 <= sd < math.inf):
        return math.nan
    if sd == 0:
        return max(nearest(mean), 0.0)
    if sd < 8:
        certain = max(floor(mean - 9 * sd) - 1, 0.0)
        gaps = (mean - certain - 0.5 - more for more in range(int(18 * sd) + 4))
        return certain + sum(_normal_cdf(gap / sd) for gap in gaps)
    # The Euler-Maclaurin formula, which is then right to about 1e-9.
    z = min(max(mean / sd, -40.0), 40.0)
    density = math.exp(-z * z / 2) / math.sqrt(math.tau)
    correction = (7 * (z * z - 1) / (5760 * sd * sd) - 1 / 24) / sd
    return max(mean * _normal_cdf(z) + density * (sd + correction), 0.0)


def _normal_cdf(z: float) -> float:
    return math.erfc(-z / math.sqrt(2)) / 2


DISTRIBUTIONS: dict[str, Distribution] = {
    "poisson": Distribution(
        ("mean",),
        named=False,
        sample=counts.poisson,
        log_density=count_densities.poisson,
        mean=lambda mean: mean,
        in_scipy=lambda mean: ("poisson", mean),
        whole=True,
        needs="a finite mean of at least 0",
    ),
    "binomial": Distribution(
        ("n", "p"),
        named=False,
        sample=counts.binomial,
        log_density=count_densities.binomial,
        mean=lambda n, p: n * p,
        in_scipy=lambda n, p: ("binom", n, p),
        whole=True,
        needs="a whole number n from 0 to 2^53, and p from 0 to 1",
    ),
    "hypergeometric": Distribution(
        ("good", "bad", "draws"),
        named=False,
        sample=urn.hypergeometric,
        log_density=count_densities.hypergeometric,
        mean=lambda good, bad, draws: draws * good / np.maximum(good + bad, 1.0),
        in_scipy=lambda good, bad, draws: ("hypergeom", good + bad, good, draws),
        whole=True,
        needs="whole numbers of at least 0, with draws <= good + bad <= 2^53",
    ),
    "geometric": Distribution(
        ("mean",),
        named=True,
        sample=counts.geometric,
        log_density=count_densities.geometric,
        mean=lambda mean: mean,
        in_scipy=lambda mean: ("nbinom", 1, 1 / (1 + mean)),
        whole=True,
        needs="a finite mean of at least 0",
    ),
    "negative_binomial": Distribution(
        ("mean", "size"),
        named=True,
        sample=counts.negative_binomial,
        log_density=count_densities.negative_binomial,
        mean=lambda mean, size: mean * np.ones_like(size),
        in_scipy=lambda mean, size: ("nbinom", size, size / (size + mean)),
        whole=True,
        needs="a finite mean of at least 0, and a finite size above 0",
    ),
    "beta_binomial": Distribution(
        ("n", "a", "b"),
        named=False,
        sample=counts.beta_binomial,
        log_density=count_densities.beta_binomial,
        mean=lambda n, a, b: n / (1 + b / a),
        in_scipy=lambda n, a, b: ("betabinom", n, a, b),
        whole=True,
        needs="a whole number n from 0 to 2^53, and finite a and b above 0",
    ),
    "uniform": Distribution(
        ("low", "high"),
        named=False,
        sample=continuous.uniform,
        log_density=real_densities.uniform,
        mean=lambda low, high: low / 2 + high / 2,
        in_scipy=lambda low, high: ("uniform", low, high - low),
        whole=False,
        needs="finite limits, with low <= high",
    ),
    "loguniform": Distribution(
        ("low", "high"),
        named=False,
        sample=continuous.loguniform,
        log_density=real_densities.loguniform,
        mean=_loguniform_mean,
        in_scipy=lambda low, high: ("loguniform", low, high),
        whole=False,
        needs="finite limits, with 0 < low <= high",
    ),
    "normal": Distribution(
        ("mean", "sd"),
        named=False,
        sample=continuous.normal,
        log_density=real_densities.normal,
        mean=lambda mean, sd: mean * np.ones_like(sd),
        in_scipy=lambda mean, sd: ("norm", mean, sd),
        whole=False,
        needs="a finite mean, and a finite sd of at least 0",
    ),
    "lognormal": Distribution(
        ("meanlog", "sdlog"),
        named=True,
        sample=continuous.lognormal,
        log_density=real_densities.lognormal,
        mean=lambda meanlog, sdlog: np.exp(meanlog + sdlog * sdlog / 2),
        in_scipy=lambda meanlog, sdlog: ("lognorm", sdlog, 0, np.exp(meanlog)),
        whole=False,
        needs="a finite meanlog, and a finite sdlog of at least 0",
    ),
    "exponential": Distribution(
        ("mean",),
        named=True,
        sample=continuous.exponential,
        log_density=real_densities.exponential,
        mean=lambda mean: mean,
        in_scipy=lambda mean: ("expon", 0, mean),
        whole=False,
        needs="a finite mean of at least 0",
    ),
    "gamma": Distribution(
        ("shape", "mean"),
        named=True,
        sample=continuous.gamma,
        log_density=real_densities.gamma,
        mean=lambda shape, mean: mean * np.ones_like(shape),
        in_scipy=lambda shape, mean: ("gamma", shape, 0, mean / shape),
        whole=False,
        needs="a finite shape above 0, and a finite mean of at least 0",
    ),
    "weibull": Distribution(
        ("shape", "scale"),
        named=True,
        sample=continuous.weibull,
        log_density=real_densities.weibull,
        mean=np.vectorize(_weibull_mean, otypes=[float]),
        in_scipy=lambda shape, scale: ("weibull_min", shape, 0, scale),
        whole=False,
        needs="a finite shape above 0, and a finite scale of at least 0",
    ),
    "beta": Distribution(
        ("a", "b"),
        named=False,
        sample=continuous.beta,
        log_density=real_densities.beta,
        mean=lambda a, b: 1 / (1 + b / a),
        in_scipy=lambda a, b: ("beta", a, b),
        whole=False,
        needs="finite a and b above 0",
    ),
    "rounded_normal": Distribution(
        ("mean", "sd"),
        named=False,
        sample=counts.rounded_normal,
        log_density=count_densities.rounded_normal,
        mean=np.vectorize(_rounded_normal_mean, otypes=[float]),
        in_scipy=lambda mean, sd: ("norm", mean, sd),
        whole=True,
        needs="a finite mean, and a finite sd of at least 0",
    ),
}


def _truncated(
    name: str, kind: int, sample: Callable[..., float], log_density: Callable[..., float]
) -> Distribution:
    """Return the form of a distribution that also takes `low` and `high`."""
    whole = DISTRIBUTIONS[name]

    def mean(*arguments: float) -> float:
        first, second = (*map(float, arguments[:-2]), 0.0)[:2]
        return truncation.mean(kind, first, second, *map(float, arguments[-2:]))

    return whole._replace(
        arguments=(*whole.arguments, *LIMITS),
        sample=sample,
        log_density=log_density,
        mean=np.vectorize(mean, otypes=[float]),
        in_scipy=lambda *arguments: whole.in_scipy(*arguments[:-2]),  # which is not truncated
        needs=f"{whole.needs}, and low <= high with some of its values between them",
        truncates=(name, kind),
    )


WRITTEN = tuple(DISTRIBUTIONS)  # the names that users write
_TRUNCATIONS: dict[str, tuple[int, Callable[..., float], Callable[..., float]]] = {
    "normal": (truncation.NORMAL, truncation.draw_normal, truncation.weigh_normal),
    "lognormal": (truncation.LOGNORMAL, truncation.draw_lognormal, truncation.weigh_lognormal),
    "exponential": (
        truncation.EXPONENTIAL,
        truncation.draw_exponential,
        truncation.weigh_exponential,
    ),
    "gamma": (truncation.GAMMA, truncation.draw_gamma, truncation.weigh_gamma),
    "weibull": (truncation.WEIBULL, truncation.draw_weibull, truncation.weigh_weibull),
    "beta": (truncation.BETA, truncation.draw_beta, truncation.weigh_beta),
}
TRUNCATED = {name: f"truncated_{name}" for name in _TRUNCATIONS}  # the name of that form
DISTRIBUTIONS |= {TRUNCATED[name]: _truncated(name, *row) for name, row in _TRUNCATIONS.items()}

# The forms that an observation takes if its n is a real number, by the names that users write.
WITH_REAL_TRIALS = {"binomial": "real_binomial", "beta_binomial": "real_beta_binomial"}
DISTRIBUTIONS["real_binomial"] = DISTRIBUTIONS["binomial"]._replace(
    sample=real_trials.draw_binomial,
    log_density=real_trials.weigh_binomial,
    needs="n from 0 to 2^53, and p from 0 to 1",
)
DISTRIBUTIONS["real_beta_binomial"] = DISTRIBUTIONS["beta_binomial"]._replace(
    sample=real_trials.draw_beta_binomial,
    log_density=real_trials.weigh_beta_binomial,
    needs="n from 0 to 2^53, and finite a and b above 0",
)
_WRITTEN_NAMES = {form: name for name, form in (TRUNCATED | WITH_REAL_TRIALS).items()}


def written_name(name: str) -> str:
    """Return the name by which users know a distribution, which may be another form of it."""
    return _WRITTEN_NAMES.get(name, name)
