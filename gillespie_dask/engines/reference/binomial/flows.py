"""The firings, in one binomial step, of reactions that are not plain hazards.

A *hazard* is a rate in proportion to the count that its reaction uses up. `prepare/flows.py` says
which reactions are *irregular* instead. There are three stages: a probe finds the steady part of
each flow, the firings are drawn, and those that would start from a rate of zero are taken back.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.distributions.samplers.departures import (
    PROBE_SHARE,
    draw_departures,
    steady_part,
)
from gillespie_dask.distributions.samplers.quantiles import binomial_quantile, poisson_quantile
from gillespie_dask.engines.reference.paths import LivePaths, Rules
from gillespie_dask.expressions.trees import Expr
from gillespie_dask.problem import rules
from gillespie_dask.problem.prepare.flows import Care
from gillespie_dask.problem.prepare.steps import NOTHING, cares, draw_keys, sources
from gillespie_dask.typedefs import Floats, Ints

Mask = NDArray[np.bool_]
_steady_part = np.vectorize(steady_part, [float])
_binomial = np.vectorize(binomial_quantile, [float])
_poisson = np.vectorize(poisson_quantile, [float])


class Flows:
    """Draws the firings of the irregular channels, and of those that share a species with one.

    Arrays have a row for each channel or species, and a column for each path that steps.
    """

    def __init__(self, paths: LivePaths) -> None:
        problem = paths.problem
        self._paths = paths
        self._cares = cares(problem)
        self._sources = sources(problem)
        self._keys = draw_keys(problem)
        # The irregular channels that use up nothing.
        self.births: list[int] = np.flatnonzero(self._cares * (self._sources == NOTHING)).tolist()
        # The channels that use up each species which has an irregular one.
        self.departures = {
            species: np.flatnonzero(self._sources == species)
            for species in np.unique(self._sources[self._cares != 0]).tolist()
            if species != NOTHING
        }
        self._irregular = list(self.births)
        for group in self.departures.values():
            self._irregular += [cause for cause in group.tolist() if self._cares[cause]]
        self._rules = {
            cause: Rules(problem, [problem.channels[cause].propensity]) for cause in self._irregular
        }

    def draw(
        self, columns: Ints, rates: Floats, length: Floats, uniforms: Callable[[int], Floats]
    ) -> tuple[Floats, Floats]:
        """Return the firings of `births` and `departures`, and the exposure of each species.

        `uniforms(key)` gives a uniform number for each path, which the step and the key determine.
        """
        counts = self._paths.state.counts[:, columns].astype(np.float64)
        is_probed = self._find_flows(columns, counts, rates)
        steady = self._steady_parts(columns, counts, rates, length, is_probed)
        fired = np.zeros(rates.shape)
        exposures = np.zeros(counts.shape)
        for cause in self.births:
            means = np.minimum(rates[cause] * length, 2.0 * rules.MOST_IN_STEPS)
            fired[cause] = _poisson(means, uniforms(int(self._keys[cause]) + rules.FIRING_KEY))
        for species, group in self.departures.items():
            keys = [
                *(self._keys[group] + rules.FIRING_KEY),
                *(~(self._keys[group] + rules.SHARING_KEY)),
                ~(4 * species + rules.STEADY_KEY),
                ~(4 * species + rules.EARLY_KEY),
            ]
            drawn = np.array([uniforms(int(key)) for key in keys])
            firings = np.zeros(len(group))
            for place in range(len(columns)):
                exposures[species, place] = draw_departures(
                    counts[species, place],
                    length[place],
                    len(group),
                    rates[group, place],
                    steady[group, place],
                    drawn[:, place],
                    firings,
                )
                fired[group, place] = firings
        is_checked = is_probed | (self._cares & Care.CHECKED != 0)[:, None]
        self._take_back(columns, counts, fired, is_checked, uniforms)
        return fired, exposures

    def _find_flows(self, columns: Ints, counts: Floats, rates: Floats) -> Mask:
        """Return for each channel and path whether its rate is a flow that must be probed.

        A callable cannot be read, so it is a hazard where half the count halves its rate.
        """
        is_probed = np.zeros(rates.shape, bool)
        for cause in self._irregular:
            is_probed[cause] = self._cares[cause] & Care.PROBED
            if is_probed[cause].any() and not isinstance(self._rules[cause].rules[0], Expr):
                halved = counts.copy()
                halved[self._sources[cause]] /= 2
                doubled = 2 * self._rate_at(cause, columns, halved)
                is_probed[cause] = ~np.isclose(doubled, rates[cause], rtol=1e-9, atol=0)
        return is_probed

    def _steady_parts(
        self, columns: Ints, counts: Floats, rates: Floats, length: Floats, is_probed: Mask
    ) -> Floats:
        """Return the part of each flow that does not fall with the count that it uses up.

        The *probe* is the state a little way into the step. All the flows move to it together, so
        doses that are shared out stay whole.
        """
        flows = np.where(is_probed, rates, 0.0)
        probe = counts.copy()
        for species, group in self.departures.items():
            total = flows[group].cumsum(axis=0)[-1]
            reach = np.where(total > 0, np.minimum(length, counts[species] / total), 0.0)
            for cause in group.tolist():
                self._shift(probe, cause, flows[cause] * reach * PROBE_SHARE)
        for species in self.departures:  # the last individual keeps a gate such as `S >= 1` open
            probe[species] = np.maximum(probe[species], np.minimum(counts[species], 1.0))
        steady = np.zeros(rates.shape)
        for cause in self._irregular:
            if is_probed[cause].any():
                species = self._sources[cause]
                probed = self._rate_at(cause, columns, probe)
                steady[cause] = _steady_part(flows[cause], counts[species], probed, probe[species])
        return steady

    def _take_back(
        self,
        columns: Ints,
        counts: Floats,
        fired: Floats,
        is_checked: Mask,
        uniforms: Callable[[int], Floats],
    ) -> None:
        """Lessen `fired` in place, so that no reaction fires after its rate has reached zero."""
        counts_at_end = counts.copy()
        for cause in self._irregular:
            self._shift(counts_at_end, cause, fired[cause] * is_checked[cause])
        overshoots = is_checked & (fired > 0)
        for cause in self._irregular:
            overshoots[cause] &= ~(self._rate_at(cause, columns, counts_at_end) > 0)
            places = np.flatnonzero(overshoots[cause])
            if len(places):
                before_last = counts_at_end[:, places]
                self._shift(before_last, cause, -1.0)
                is_open = self._rate_at(cause, columns[places], before_last) > 0
                overshoots[cause, places] = ~is_open

        for place in np.flatnonzero(overshoots.sum(axis=0) > 1):
            causes = [cause for cause in self._irregular if overshoots[cause, place]]
            keys = ~(self._keys[causes] + rules.ARRIVAL_KEY)
            arrivals = np.array([uniforms(int(key))[place] for key in keys])
            fired[causes, place] = self._share_limits(
                causes, columns[[place]], counts[:, [place]], fired[causes, place], arrivals
            )

        counts_so_far = counts.copy()
        for cause in self._irregular:
            for place in np.flatnonzero(overshoots[cause] & (fired[cause] > 0)):
                fired[cause, place] = self._most_possible(
                    cause, columns[[place]], counts_so_far[:, [place]], fired[cause, place]
                )
            self._shift(counts_so_far, cause, fired[cause] * overshoots[cause])

    def _share_limits(
        self, causes: list[int], column: Ints, counts: Floats, drawn: Floats, uniforms: Floats
    ) -> Floats:
        """Return the firings of each cause that come before its limit is reached.

        The firings lie at random times in the step, and each cause bisects for the time at which
        its rate is zero. Those with the same limit find the same time, so none is favoured.
        """
        parts = 1
        progress = np.zeros(len(causes))  # the parts of the step through which each stays open
        while parts < min(rules.PARTS_PER_FIRING * drawn.sum(), rules.MOST_PARTS):
            parts *= 2
            progress *= 2
            arrived = _binomial(drawn, (progress + 1) / parts, uniforms)
            tried = counts.copy()
            for cause, firings in zip(causes, arrived, strict=True):
                self._shift(tried, cause, firings)
            progress += [self._rate_at(cause, column, tried)[0] > 0 for cause in causes]
        shares: Floats = _binomial(drawn, (progress + 1) / parts, uniforms)
        return shares

    def _most_possible(self, cause: int, column: Ints, counts: Floats, drawn: float) -> float:
        """Bisect for the last firing that starts from a rate above zero, trying the last first."""
        possible = 0.0
        impossible = drawn + 1
        tried = drawn
        while impossible - possible > 1:
            before = counts.copy()
            self._shift(before, cause, tried - 1)
            if self._rate_at(cause, column, before)[0] > 0:
                possible = tried
            else:
                impossible = tried
            tried = possible + np.floor((impossible - possible) / 2)
        return possible

    def _shift(self, counts: Floats, cause: int, firings: Floats | float) -> None:
        """Apply so many firings of a channel to `counts`, in place."""
        for name, change in self._paths.problem.channels[cause].changes.items():
            counts[self._paths.species[name.name]] += change * firings

    def _rate_at(self, cause: int, columns: Ints, counts: Floats) -> Floats:
        """Evaluate a channel's rate as if the paths in `columns` had these counts."""
        name = f"the propensity of reaction {self._paths.problem.channels[cause].name}"
        state = self._paths.state
        actual = state.counts
        state.counts = actual.astype(np.float64)
        state.counts[:, columns] = counts
        try:
            rate: Floats = self._paths.evaluate(self._rules[cause], columns, names=[name])[0]
        finally:
            state.counts = actual
        return rate
