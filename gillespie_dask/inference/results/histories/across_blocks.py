"""Works out the histories of definitions that read several blocks, such as a sum over the towns.

Each block has its own line of descent, so the value that such a *crossing* had in a particle
belongs to no history. What it reads is traced in its place, and it is evaluated on that.
"""

import numpy as np

from gillespie_dask.expressions.evaluate import evaluate
from gillespie_dask.expressions.trees import TIME, Expr, names_in
from gillespie_dask.inference.results.choice import Choice
from gillespie_dask.model.network.flat import written_out
from gillespie_dask.model.network.units import NONE, dependence_of
from gillespie_dask.typedefs import Floats


class AcrossBlocks:
    """Turns a choice into a `traced` one with no crossing, and that one's values into its own.

    The traced labels are the chosen ones without their crossings, and then all that these read.
    """

    def __init__(self, choice: Choice) -> None:
        self.traced = choice
        self._label_count = len(choice.labels)
        self._formulas: dict[str, Expr] = {}  # each comes after those that it reads
        self._read: dict[str, None] = {}
        self._crossings: list[tuple[int, str]] = []  # each with the label that it adds to
        filters = choice.filters
        if filters.blocks is None or filters.is_panel:
            return

        network = filters.paths.model.network
        self._graph = dependence_of(network, ())
        has_no_label = self._graph.labels(filters.blocks.axes) == NONE
        self._is_crossing = has_no_label & self._graph.reads_labels(filters.blocks.axes)
        recorded = filters.paths.options.recorded.over_time
        is_crossing = self._is_crossing[self._graph.vertices(recorded)]
        if not is_crossing[choice.terms].any():
            return

        self._definitions = written_out(network).definitions
        terms = []
        for label, places in enumerate(choice.terms_by_label):
            terms.append([recorded[place] for place in places[~is_crossing[places]]])
            for place in places[is_crossing[places]]:
                self._crossings.append((label, recorded[place]))
                self._take_apart(recorded[place])
        terms += [[name] for name in self._read]
        self.traced = choice.with_terms([*choice.labels, *self._read], terms)

    def _take_apart(self, crossing: str) -> None:
        """Note the formula of a crossing, and all that it reads."""
        formula = self._definitions[crossing]
        names = sorted(set(names_in(formula)) - {TIME.name} - self._formulas.keys())
        for name, vertex in zip(names, self._graph.vertices(names), strict=True):
            if self._is_crossing[vertex]:
                self._take_apart(name)
            else:
                self._read[name] = None
        self._formulas[crossing] = formula

    def chosen(self, values: Floats, ancestors: Floats, time: float) -> tuple[Floats, Floats]:
        """Return the values and the ancestors of the chosen labels, given those of the traced."""
        count = self._label_count
        known = {TIME.name: np.float64(time), **dict(zip(self._read, values[count:], strict=True))}
        with np.errstate(all="ignore"):
            for name, formula in self._formulas.items():
                known[name] = evaluate(formula, known)
        for label, name in self._crossings:
            values[label] += known[name]
            ancestors[label] = min(ancestors[label], ancestors[count:].min())
        return values[:count], ancestors[:count]
