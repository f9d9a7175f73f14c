"""Tells whether a fit can be trusted, and what to do if not."""

import math
from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING

import numpy as np

from gillespie_dask.inference.estimators.fits.edges import held_back
from gillespie_dask.inference.likelihoods.lookup import kind_in
from gillespie_dask.inference.likelihoods.protocol import Wording
from gillespie_dask.typedefs import Floats

if TYPE_CHECKING:
    import xarray as xr

_FEWEST_EXPLAINING = 20
_MOST_NOISE = 2.0
_GOOD_NOISE = 1.0
_MOST_CORRELATION = 0.5
_MOST_R_HAT = 1.05
_MOST_EVIDENCE_GAP = 2.0
_MOST_NEAR_LIMIT = 0.05


def doubts(posterior: "xr.Dataset", bounds_of: Callable[[str], Collection[float]]) -> Iterator[str]:
    """Yield each reason to doubt a posterior, with its remedy.

    Doubts about a prior come first, since a prior can cause all the others. `bounds_of` gives
    the natural bounds that the model sets for a variable of the posterior.
    """
    likelihood = kind_in(posterior.attrs)
    wording = likelihood.wording(posterior.attrs)
    sampling = list(_of_sampling(posterior, wording))
    if _is_flat(posterior):
        yield (
            "The likelihood is the same at every draw, so the data says nothing of the fitted "
            "names, and the draws are those of the priors. See that the observations read "
            "something that these names affect"
        )
    yield from held_back(posterior, bounds_of, is_doubted=bool(sampling))
    yield from sampling
    if "near_limit" in posterior.coords:  # revision 1 of the sampler has no limit on work
        yield from _of_limit(posterior, wording)
    yield from likelihood.doubts(posterior, "chain")


def _is_flat(posterior: "xr.Dataset") -> bool:
    """Return True if the likelihood is the same throughout the priors.

    Draws also share one likelihood if the data has confined them to one count or to a plateau.
    But then some draws from the priors failed, or the chain took several stages.
    """
    heights = posterior["log_likelihood"].to_numpy()
    if (heights != heights.flat[0]).any():
        return False
    all_explain = (posterior["explaining_draws"] == posterior.sizes["draw"]).all()
    fitted = (draws.to_numpy() for draws in posterior.data_vars.values())
    values_differ = any((values != values[0, 0]).any() for values in fitted)
    return bool(all_explain and (posterior["stages"] <= 1).all() and values_differ)


def _of_limit(posterior: "xr.Dataset", wording: Wording) -> Iterator[str]:
    """Yield a doubt if the limit on work may have cut off part of the posterior."""
    if (share := float(posterior["near_limit"].max())) > _MOST_NEAR_LIMIT:
        beyond = wording.beyond_limit(int(posterior["event_limit"].min()))
        yield (
            f"The posterior may be cut off: in {share:.0%} of the last proposals, {beyond}, and "
            f"were left out. If they are sound, raise {wording.limit_option} or fit with priors "
            f"for that region alone; if not, narrow the priors to leave it out"
        )


def _of_sampling(posterior: "xr.Dataset", wording: Wording) -> Iterator[str]:
    """Yield doubts about the likelihood's noise, the weights, the moves and the chains."""
    draws = posterior.sizes["draw"]
    if (noise := float(posterior["log_likelihood_noise"].max())) > _MOST_NOISE:
        times = math.ceil(min(noise / _GOOD_NOISE, 10) ** 2)  # the variance falls as 1 / effort
        symptom = (
            f"has a deviation of {noise:.1f}" if noise < math.inf else "is at times minus infinity"
        )
        yield (
            f"The likelihood is noisy: near the posterior's centre its logarithm {symptom}. "
            f"Use about {wording.times_the_effort(times)}, or let the observations spread more"
        )
    explaining = int(posterior["explaining_draws"].min())
    if explaining < min(_FEWEST_EXPLAINING, draws / 2):
        more = f"draws or {wording.effort}" if wording.effort else "draws"
        yield (
            f"The weights collapsed: only {explaining} of {draws:,} draws from the priors could "
            f"explain the data at all. Use more {more}, or narrower priors"
        )
    if (distinct := int(posterior["distinct_draws"].min())) < draws / 2:
        yield (
            f"The weights collapsed: only {distinct} of a chain's {draws:,} draws differ, since "
            f"few moves were accepted. Use more {wording.effort or 'draws'}"
        )
    elif float(posterior["move_correlation"].max()) > _MOST_CORRELATION:
        # The noise of a panel is given by unit, but a name that all of them read meets all of it.
        of_panel = (
            f", more {wording.effort} for shared names"
            if "unit_filter_id" in posterior.coords
            else ""
        )
        yield (
            f"The moves did not mix the draws, as with separate modes or a narrow curved ridge. "
            f"Use more draws and chains{of_panel}, or fit fewer or other parameters"
        )
    if posterior.sizes["chain"] > 1:
        yield from _disagreements(posterior, wording)


def _disagreements(posterior: "xr.Dataset", wording: Wording) -> Iterator[str]:
    """Yield a doubt if the chains disagree on a fitted name or on the evidence."""
    remedy = "Use more draws"
    if wording.effort:
        remedy += f", and more {wording.effort} if the likelihood is noisy"
    r_hats = {str(name): _r_hat(draws.to_numpy()) for name, draws in posterior.data_vars.items()}
    worst = max(r_hats, key=r_hats.__getitem__)
    # With few draws, chains that agree differ by this much.
    if r_hats[worst] > _MOST_R_HAT + 4 / posterior.sizes["draw"]:
        yield f"The chains disagree on {worst}, with an R-hat of {r_hats[worst]:.2f}. {remedy}"
    elif (gap := float(np.ptp(posterior["log_evidence"].to_numpy()))) > _MOST_EVIDENCE_GAP:
        yield f"The chains disagree on the log evidence by {gap:.1f}. {remedy}"


def _r_hat(draws: Floats) -> float:
    """Return Gelman and Rubin's R-hat, the largest over ranks, folded ranks and array elements."""
    from scipy.stats import rankdata

    pooled = draws.reshape(draws.shape[0] * draws.shape[1], -1)
    largest = 1.0
    for values in (pooled, np.abs(pooled - np.median(pooled, axis=0))):
        ranks = rankdata(values, axis=0).reshape(*draws.shape[:2], -1)
        within = ranks.var(axis=1).mean(axis=0)
        between = ranks.mean(axis=1).var(axis=0, ddof=1)
        largest = max(largest, float(np.sqrt(1 + between / np.maximum(within, 1e-9)).max()))
    return largest
