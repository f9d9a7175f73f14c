"""The right-hand side of the rate equations, and its Jacobian."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from gillespie_dask.engines.reference import callbacks
from gillespie_dask.expressions.trees import TIME, Call, Expr, Name, names_in
from gillespie_dask.expressions.vectors import joined, spread
from gillespie_dask.model.network.elementwise import select
from gillespie_dask.model.network.network import Callback
from gillespie_dask.problem.prepare.problem import Problem, hidden_name
from gillespie_dask.rate_equations.limit import Limit
from gillespie_dask.rate_equations.tape import Tape
from gillespie_dask.typedefs import Floats

_MOST_DENSE = 400  # equations
_MOST_OPERATIONS = 4e9  # to factorise a sparse Jacobian


class Equations:
    """The state is the counts, and then the firings so far of what is recorded.

    The *flows* are the channels' rates, and then the rates of products whose number varies.
    """

    def __init__(self, problem: Problem, limit: Limit) -> None:
        counts, channels = problem.species.count, problem.channels
        self.size = counts + len(problem.options.recorded.reaction)
        self.is_large, self._counts = self.size > _MOST_DENSE, counts
        self.callbacks: dict[str, tuple[Callback, str]] = {}
        flows = [self._rate(problem, limit, place) for place in range(len(channels))]
        sizes = [channel.size for channel in channels]
        causes = [np.atleast_1d(channel.cause) for channel in channels]

        firing = problem.firing_columns[0][joined(causes)]
        recorded = np.flatnonzero(firing >= 0)
        entries = [(counts + firing[recorded], recorded, np.ones(len(recorded)))]
        first, end = 0, len(firing)
        for channel, rate in zip(channels, flows[:], strict=True):
            own = np.arange(channel.size or 1)
            changes = [(species, first, n) for species, n in channel.changes.items()]
            first += len(own)
            for species, value in channel.varying:
                flows.append(Call("*", (rate, problem.values[value].formula)))
                sizes.append(channel.size)
                causes.append(np.atleast_1d(channel.cause))
                changes.append((species, end, 1))
                end += len(own)
            for species, column, n in changes:
                rows = spread(problem.species.of(species), len(own))
                entries.append((rows, column + own, np.full(len(own), float(n))))
        self.causes = joined(causes)  # of each flow
        rows, columns, values = map(np.concatenate, zip(*entries, strict=True))
        self.changes = sparse.csr_array((values, (rows, columns)), (self.size, end))

        self.formulas = flows
        flows, definitions = limit.graded(flows)
        self.reads_time = any(TIME.name in names_in(f) for f in (*flows, *definitions.values()))
        self.tape = Tape(problem, flows, definitions, sizes, [*self.callbacks])
        self.flows = np.zeros(end)  # at the last call

    def __call__(self, time: float, state: Floats) -> Floats:
        given = [
            callbacks.call(*own, np.maximum(state[: self._counts, None], 0), np.array([time]), 0)[0]
            for own in self.callbacks.values()
        ]
        self.flows = self.tape(time, state, given)
        change: Floats = self.changes @ self.flows
        return change

    def jacobian(self, time: float, state: Floats) -> Any:
        """Sparse. It only steers Newton's iteration, so what it lacks costs steps, not accuracy."""
        change = self(time, state)
        slopes = self.tape.slopes(self.changes, long_sums=not self.is_large).tocoo()
        # Rounding in the linear solve would seed an absent species, which might then grow.
        is_absent = (state == 0) & (change == 0)
        kept = ~(is_absent[slopes.row] | (is_absent | (state < 0))[slopes.col])
        entries = slopes.data[kept], (slopes.row[kept], slopes.col[kept])
        return sparse.coo_array(entries, (self.size, self.size))

    def cheap_jacobian(self, time: float, state: Floats) -> Any:
        """Without its weakest links, if its factors would fill in, as a random network's do."""
        matrix = self.jacobian(time, state)
        while _operations(matrix) > _MOST_OPERATIONS:
            is_own, strength = matrix.row == matrix.col, np.abs(matrix.data)
            kept = is_own | (strength > np.quantile(strength[~is_own], 1 / 3))
            entries = matrix.data[kept], (matrix.row[kept], matrix.col[kept])
            matrix = sparse.coo_array(entries, matrix.shape)
        return sparse.csc_matrix(matrix)

    def _rate(self, problem: Problem, limit: Limit, place: int) -> Expr:
        channel = problem.channels[place]
        if not isinstance(channel.propensity, Expr):
            name = hidden_name("rate", channel.name)
            self.callbacks[name] = channel.propensity, f"the propensity of reaction {channel.name}"
            return Name(name)
        reactants = problem.network.reactions[channel.name].reactants
        reactants = reactants if channel.rows is None else select(reactants, channel.rows)
        return limit.with_powers(channel.propensity, reactants)


def _operations(matrix: Any) -> float:
    """A bound on the work of factorising it, by the widths of its rows in a good order."""
    links = sparse.csr_matrix(abs(matrix) + abs(matrix.T))
    place = reverse_cuthill_mckee(links, symmetric_mode=True).argsort()
    rows, columns = place[matrix.row], place[matrix.col]
    widths = np.zeros(len(place))
    np.maximum.at(widths, np.maximum(rows, columns), np.abs(rows - columns).astype(np.float64))
    return float(np.square(widths).sum())
