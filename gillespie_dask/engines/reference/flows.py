"""The firings, in one binomial step, of reactions that are not plain hazards.

`prepare/flows.py` says which those are. There are three stages: a probe finds the steady part of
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
from gillespie_dask.engines.reference.paths import LivePaths, Rules
from gillespie_dask.expressions.trees import Expr
from gillespie_dask.problem import rules
from gillespie_dask.problem.prepare.flows import Care
from gillespie_dask.problem.prepare.steps import cares, draw_keys, sources
from gillespie_dask.typedefs import Floats, Ints

Mask = NDArray[np.bool_]
_steady_part = np.vectorize(steady_part, [float])


class Flows:
    """Arrays have a row for each channel or species, and a column for each path that steps."""

    def __init__(self, paths: LivePaths) -> None:
        problem = paths.problem
        self._paths = paths
        self._cares = cares(problem)
        self._sources = sources(problem)
        self._keys = draw_keys(problem)
        # The channels that use up each species which has an irregular one.
        self.departures = {
            species: np.flatnonzero(self._sources == species)
            for species in np.unique(self._sources[self._cares != 0]).tolist()
        }
        in_order = (cause for group in self.departures.values() for cause in group.tolist())
        self._irregular = [cause for cause in in_order if self._cares[cause]]
        self._rules = {n: Rules(problem, [problem.channels[n].propensity]) for n in self._irregular}

    def draw(
        self, columns: Ints, rates: Floats, length: Floats, uniforms: Callable[[int], Floats]
    ) -> tuple[Floats, Floats]:
        """Return the firings of the channels in `departures`, and the exposure of each species.

        `uniforms` gives those of a key.
        """
        counts = self._paths.state.counts[:, columns].astype(np.float64)
        is_probed = self._find_flows(columns, counts, rates)
        steady = self._steady_parts(columns, counts, rates, length, is_probed)
        fired, exposures = np.zeros(rates.shape), np.zeros(counts.shape)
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
                given = rates[group, place], steady[group, place], drawn[:, place]
                exposures[species, place] = draw_departures(
                    counts[species, place], length[place], len(group), *given, firings
                )
                fired[group, place] = firings
        is_checked = is_probed | (self._cares & Care.CHECKED != 0)[:, None]
        self._take_back(columns, counts, fired, is_checked)
        return fired, exposures

    def _find_flows(self, columns: Ints, counts: Floats, rates: Floats) -> Mask:
        """A callable cannot be read, so it is a hazard where half the count halves its rate."""
        is_probed = np.zeros(rates.shape, bool)
        for cause in self._irregular:
            is_probed[cause] = self._cares[cause] & Care.PROBED
            if not isinstance(self._rules[cause].rules[0], Expr):
                halved = counts.copy()
                halved[self._sources[cause]] /= 2
                doubled = 2 * self._rate_at(cause, columns, halved)
                is_probed[cause] = ~np.isclose(doubled, rates[cause], rtol=1e-9, atol=0)
        return is_probed

    def _steady_parts(
        self, columns: Ints, counts: Floats, rates: Floats, length: Floats, is_probed: Mask
    ) -> Floats:
        """All the flows move to the probe together, so doses that are shared out stay whole."""
        flows, probe = np.where(is_probed, rates, 0.0), counts.copy()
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
                species, probed = self._sources[cause], self._rate_at(cause, columns, probe)
                steady[cause] = _steady_part(flows[cause], counts[species], probed, probe[species])
        return steady

    def _take_back(self, columns: Ints, counts: Floats, fired: Floats, is_checked: Mask) -> None:
        """Where a rate ends at zero, its reaction fires only for as long as it is above that."""
        ended = counts.copy()
        for cause in self._irregular:
            self._shift(ended, cause, fired[cause] * is_checked[cause])
        reached = counts.copy()
        for cause in self._irregular:
            has_fired = is_checked[cause] & (fired[cause] > 0)
            for place in np.flatnonzero(has_fired & ~(self._rate_at(cause, columns, ended) > 0)):
                fired[cause, place] = self._most_possible(
                    cause, columns[[place]], reached[:, [place]], fired[cause, place]
                )
            self._shift(reached, cause, fired[cause] * is_checked[cause])

    def _most_possible(self, cause: int, column: Ints, counts: Floats, drawn: float) -> float:
        """Bisect for the last firing that starts from a rate above zero, trying the last first."""
        possible, impossible, tried = 0.0, drawn + 1, drawn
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
