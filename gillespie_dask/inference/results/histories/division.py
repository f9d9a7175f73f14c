"""Divides what is asked of a filter among the filters that it consists of.

A plain filter has one *share*, and a panel one for each unit. A *leaf* is a name that a share
records. Leaves add up to *rows*: first one for each label, and then the sums from which a panel
works out the labels that read several units.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gillespie_dask.distributions.streams import first_streams
from gillespie_dask.inference.likelihoods.filters.panels import Panel, unit_order
from gillespie_dask.inference.likelihoods.filters.spec import FilterSpec
from gillespie_dask.inference.results.choice import Choice
from gillespie_dask.problem.start.first_draws import DrawMany
from gillespie_dask.runs.ensemble.simulation import Simulation
from gillespie_dask.typedefs import Floats, Ints, Words


class Share(NamedTuple):
    """Plain filters, and what their particles add to the rows."""

    filters: FilterSpec
    unit: int | None  # of a panel
    leaves: Ints  # their places among the recorded names
    row_of_leaf: Ints

    @property
    def order(self) -> Ints:
        """The order in which its particles pair up with those of the other shares."""
        particles = self.filters.filter_data.particles
        return np.arange(particles) if self.unit is None else unit_order(self.unit, particles)


class Division:
    """The `shares` of a choice's filters. A label that `is_crossing` needs more than one."""

    def __init__(self, choice: Choice, engine: str) -> None:
        self.choice = choice
        self.row_count = len(choice.labels)
        self.is_crossing = np.zeros(len(choice.labels), bool)
        self._engine = engine
        self._panel: Panel | None = None
        if choice.filters.is_panel:
            self.shares = self._divide_panel()
        else:
            rows = np.arange(self.row_count).repeat(choice.term_counts)
            self.shares = [Share(choice.filters, None, choice.terms, rows)]

    def _divide_panel(self) -> list[Share]:
        """Return the shares of a panel's units, and note which labels it has to work out."""
        choice = self.choice
        label_count = len(choice.labels)
        name_count = len(choice.filters.paths.options.recorded.over_time)
        totals: list[tuple[str, Ints]] = []
        self._places = np.empty(label_count, np.int64)  # among the names, and then the totals
        for row, terms in enumerate(choice.terms_by_label):
            self._places[row] = terms[0] if len(terms) == 1 else name_count + len(totals)
            if len(terms) != 1:
                totals.append((choice.labels[row], terms))
        filter_data = choice.filters.filter_data._replace(totals=tuple(totals))
        panel = self._panel = Panel(choice.filters._replace(filter_data=filter_data))

        row_of_place = {place: row for row, place in enumerate(self._places.tolist())}
        self.is_crossing[:] = True
        shares = []
        for unit in panel.filters:
            names = unit.spec.paths.options.recorded.over_time
            pairs = [
                (leaf, row_of_place[place])
                for leaf, place in enumerate(unit.places.tolist())
                if place in row_of_place
            ]
            self.is_crossing[[row for _, row in pairs]] = False
            terms_of_sums = panel.crossings.terms[unit.number]
            pairs += [(names.index(name), label_count + number) for name, number in terms_of_sums]
            if pairs or unit.has_data:
                leaves, rows = np.array(pairs, np.int64).reshape(-1, 2).T
                shares.append(Share(unit.spec, unit.number, leaves, rows))
        self.row_count += panel.crossings.sum_count
        return shares

    def crossings(self, sums: Floats, times: Floats, key: Words) -> Floats:
        """Return the labels that are crossings, given the further rows along (row, time, particle).

        Any reports among them are drawn with the one `key`.
        """
        assert self._panel is not None
        stream = first_streams(np.random.SeedSequence(0), key, 0)
        by_place = self._panel.crossings.evaluate(sums, times, stream, self._draw_many)
        return np.array([by_place[place] for place in self._places[self.is_crossing]])

    @cached_property
    def _draw_many(self) -> DrawMany:
        return Simulation(self.shares[0].filters.paths, self._engine).engine.draw_many


def adder(rows: Ints, row_count: int) -> sparse.csr_array:
    """Return the matrix that adds each leaf to the row that is given for it."""
    places = rows, np.arange(len(rows))
    return sparse.csr_array((np.ones(len(rows)), places), shape=(row_count, len(rows)))
