"""Who leaves one species in a binomial step, when some of its rates are flows and not hazards.

Over one step a rate is taken to be linear in the count: a *steady* part, such as doses, and a
hazard on each individual. The steady parts fire a Poisson number of times, while anyone is left.
"""

from gillespie_dask.distributions.samplers.quantiles import (
    binomial_quantile,
    leaving_chance,
    poisson_quantile,
)
from gillespie_dask.typedefs import Floats

# The probe lies this far along the step. The line through it then has the right mean for a rate
# that is a parabola in the count.
PROBE_SHARE = 2 / 3
_ALL_HAZARD = 1 - 1e-6  # an elasticity that is 1 but for rounding
MOST_MEAN = 2.0**54


def steady_part(rate: float, present: float, probed_rate: float, probed_count: float) -> float:
    """Return the part of a rate that does not fall with the count, given both at a probe."""
    if not (rate > 0.0 and present > 0.0 and probed_rate >= 0.0):
        return 0.0
    if probed_count == present or probed_rate == 0.0:  # the latter has met a threshold
        return rate
    elasticity = (1.0 - probed_rate / rate) * present / (present - probed_count)
    return rate * (1.0 - max(elasticity, 0.0)) if elasticity < _ALL_HAZARD else 0.0


def draw_departures(
    present: float,
    length: float,
    reactions: int,
    rates: Floats,
    steady: Floats,
    uniforms: Floats,
    fired: Floats,
) -> float:
    """Write each reaction's firings into `fired`. Return the total hazard times `length`.

    `uniforms` has one for each reaction's hazard, one for each reaction's share of the steady
    firings, and then two for the species. With no steady part this is the plain multinomial draw.
    """
    hazard_total = steady_total = 0.0
    for reaction in range(reactions):
        hazard_total += rates[reaction] - steady[reaction]
        steady_total += steady[reaction]
    exposure = scale = 0.0
    if hazard_total > 0.0 and present > 0.0:
        exposure = hazard_total * length / present
        scale = leaving_chance(exposure) / hazard_total

    offered = poisson_quantile(min(steady_total * length, MOST_MEAN), uniforms[2 * reactions])
    found = min(offered, present)
    early = binomial_quantile(
        found, early_chance(found, offered, exposure), uniforms[2 * reactions + 1]
    )
    left = present - early
    unclaimed = 1.0
    for reaction in range(reactions):
        chance = (rates[reaction] - steady[reaction]) * scale
        fired[reaction] = binomial_quantile(left, share_of(chance, unclaimed), uniforms[reaction])
        left -= fired[reaction]
        unclaimed -= chance

    unshared = min(offered, early + left)
    for reaction in range(reactions):
        if unshared > 0.0 and steady[reaction] > 0.0:
            rest = 0.0  # added afresh, so that the last share is exactly 1
            for later in range(reaction, reactions):
                rest += steady[later]
            taken = binomial_quantile(
                unshared, share_of(steady[reaction], rest), uniforms[reactions + reaction]
            )
            fired[reaction] += taken
            unshared -= taken
    return exposure


def early_chance(taken: float, offered: float, exposure: float) -> float:
    """Return the chance that a steady firing comes before the hazards, which keeps their mean.

    The firings that are offered fall at uniform times in the step, and the first `taken` of them
    find somebody. Whoever is taken has been at risk until then. The divisor is for a risk that
    adds up less than linearly.
    """
    mean_wait = (taken + 1.0) / (2.0 * (offered + 1.0))
    return 1.0 - mean_wait / (1.0 + exposure / 6.0) if exposure else 0.0


def share_of(chance: float, unclaimed: float) -> float:
    """Return `chance` as a share of what is still `unclaimed`, and at most 1."""
    if chance < unclaimed:
        return chance / unclaimed
    return 1.0 if chance > 0.0 else 0.0
