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

_MOST_DENSE = 400  # a system with more equations than this has a sparse Jacobian
_MOST_OPERATIONS = 4e9  # to factorise a sparse Jacobian


class Equations:
    """The rate equations of a problem. Calling them gives the derivative of the state.

    The state is the counts, and then the firings so far of the recorded reactions. The *flows* are
    the rates of the reactions that can fire, and then the rates of products whose number varies.
    The derivative is the stoichiometric matrix `changes` times the flows.
    """

    def __init__(self, problem: Problem, limit: Limit) -> None:
        species_count = problem.species.count
        channels = problem.channels
        self.size = species_count + len(problem.options.recorded.reaction)
        self.is_large = self.size > _MOST_DENSE
        self._species_count = species_count
        self.callbacks: dict[str, tuple[Callback, str]] = {}
        flows = [self._rate(problem, limit, place) for place in range(len(channels))]
        sizes = [channel.size for channel in channels]
        causes = [np.atleast_1d(channel.cause) for channel in channels]

        firing_columns = problem.firing_columns[0][joined(causes)]
        recorded = np.flatnonzero(firing_columns >= 0)
        # Each entry has rows, columns and values of the stoichiometric matrix.
        entries = [(species_count + firing_columns[recorded], recorded, np.ones(len(recorded)))]
        first_column = 0
        flow_count = len(firing_columns)
        for channel, rate in zip(channels, flows.copy(), strict=True):
            elements = np.arange(channel.size or 1)
            changes = [
                (species, first_column, amount) for species, amount in channel.changes.items()
            ]
            first_column += len(elements)
            for species, value in channel.varying:
                flows.append(Call("*", (rate, problem.values[value].formula)))
                sizes.append(channel.size)
                causes.append(np.atleast_1d(channel.cause))
                changes.append((species, flow_count, 1))
                flow_count += len(elements)
            for species, start_column, amount in changes:
                rows = spread(problem.species.of(species), len(elements))
                entries.append(
                    (rows, start_column + elements, np.full(len(elements), float(amount)))
                )
        self.causes = joined(causes)  # of each flow
        rows, columns, values = map(np.concatenate, zip(*entries, strict=True))
        self.changes = sparse.csr_array((values, (rows, columns)), (self.size, flow_count))

        self.formulas = flows
        flows, definitions = limit.graded(flows)
        self.reads_time = any(
            TIME.name in names_in(formula) for formula in (*flows, *definitions.values())
        )
        self.tape = Tape(problem, flows, definitions, sizes, [*self.callbacks])
        self.flows = np.zeros(flow_count)  # at the last call

    def __call__(self, time: float, state: Floats) -> Floats:
        callback_rates = []
        for callback, description in self.callbacks.values():
            counts = np.maximum(state[: self._species_count, None], 0)
            rates = callbacks.call(callback, description, counts, np.array([time]), 0)
            callback_rates.append(rates[0])
        self.flows = self.tape(time, state, callback_rates)
        change: Floats = self.changes @ self.flows
        return change

    def jacobian(self, time: float, state: Floats) -> Any:
        """Return the Jacobian as a sparse matrix.

        It only steers Newton's iteration, so an entry that it lacks costs steps, not accuracy.
        """
        change = self(time, state)
        slopes = self.tape.slopes(self.changes, long_sums=not self.is_large).tocoo()
        # Rounding in the linear solve would seed an absent species, which might then grow.
        is_absent = (state == 0) & (change == 0)
        kept = ~(is_absent[slopes.row] | (is_absent | (state < 0))[slopes.col])
        entries = slopes.data[kept], (slopes.row[kept], slopes.col[kept])
        return sparse.coo_array(entries, (self.size, self.size))

    def cheap_jacobian(self, time: float, state: Floats) -> Any:
        """Return the Jacobian, less its weakest entries if it would be too costly to factorise.

        That happens when its factors fill in, as those of a random network do.
        """
        matrix = self.jacobian(time, state)
        while _factorisation_cost(matrix) > _MOST_OPERATIONS:
            is_diagonal = matrix.row == matrix.col
            strength = np.abs(matrix.data)
            kept = is_diagonal | (strength > np.quantile(strength[~is_diagonal], 1 / 3))
            entries = matrix.data[kept], (matrix.row[kept], matrix.col[kept])
            matrix = sparse.coo_array(entries, matrix.shape)
        return sparse.csc_matrix(matrix)

    def _rate(self, problem: Problem, limit: Limit, place: int) -> Expr:
        """Return a channel's rate. A Python callback is noted, and stands in it as a name."""
        channel = problem.channels[place]
        if not isinstance(channel.propensity, Expr):
            name = hidden_name("rate", channel.name)
            self.callbacks[name] = channel.propensity, f"the propensity of reaction {channel.name}"
            return Name(name)
        reactants = problem.network.reactions[channel.name].reactants
        reactants = reactants if channel.rows is None else select(reactants, channel.rows)
        return limit.with_powers(channel.propensity, reactants)


def _factorisation_cost(matrix: Any) -> float:
    """Bound the operations needed to factorise a matrix, by its rows' widths in a good order."""
    links = sparse.csr_matrix(abs(matrix) + abs(matrix.T))
    place = reverse_cuthill_mckee(links, symmetric_mode=True).argsort()
    rows = place[matrix.row]
    columns = place[matrix.col]
    widths = np.zeros(len(place))
    np.maximum.at(widths, np.maximum(rows, columns), np.abs(rows - columns).astype(np.float64))
    return float(np.square(widths).sum())
