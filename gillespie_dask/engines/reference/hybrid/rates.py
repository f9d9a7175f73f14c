"""The rates that move between events, and the rates of change that they give.

A *source* is a flow, or a channel whose propensity moves, in the order of `Equations.rates`. A
*component* is one number that is integrated: each variable, and then the firings of each source
but for the signed ones, which are the rates of declared variables.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from scipy import sparse

from gillespie_dask.engines.reference import callbacks
from gillespie_dask.engines.reference.paths import LivePaths, Lookup
from gillespie_dask.expressions.evaluate import VECTORISED, Operations, evaluate
from gillespie_dask.expressions.trees import TIME, Expr, Name
from gillespie_dask.model.network.network import Callback
from gillespie_dask.problem.prepare.continuous.limit import SPELLED_OUT, definitions_read_by
from gillespie_dask.problem.prepare.problem import Equations, Flow
from gillespie_dask.typedefs import Floats


def _graded_operation(spell: Callable[..., Expr]) -> Callable[..., Any]:
    """Return the function of numbers that a graded operation stands for."""
    operands = "abc"[: spell.__code__.co_argcount]
    formula = spell(*map(Name, operands))
    return lambda *values: evaluate(formula, dict(zip(operands, values, strict=True)), _OPERATIONS)


_OPERATIONS: Operations = {
    **VECTORISED,
    # On NumPy's scalars, Python's operators are several times quicker than NumPy's functions.
    "+": operator.add,
    "*": operator.mul,
    "/": operator.truediv,
    "neg": operator.neg,
    **{op: _graded_operation(spell) for op, spell in SPELLED_OUT.items()},
}
# Only sums lose digits. The rates that these give differ by what rounding may do to them.
_BADLY_ROUNDED: Operations = {**_OPERATIONS, "+": lambda a, b: a * (1 + 2.0**-50) + b}


class Rates:
    """Evaluates the sources of a problem. `changes` is (component, source)."""

    def __init__(self, paths: LivePaths) -> None:
        problem = paths.problem
        equations = cast(Equations, problem.equations)
        self._paths = paths
        self._sources = equations.rates
        propensities = (channel.propensity for channel in equations.moving_channels)
        formulas = [rate for rate in propensities if isinstance(rate, Expr)]
        self._sharp_definitions = definitions_read_by(formulas, problem.definitions)
        self._graded_definitions = equations.definitions

        variable_count = problem.variables.count
        self.unsigned_count = len(self._sources) - sum(flow.is_signed for flow in equations.flows)
        changes = sparse.lil_array((variable_count + self.unsigned_count, len(self._sources)))
        self.hazards = []  # the components that add up to the integral of the moving propensities
        self.tally_columns = {}  # by component
        for place, source in enumerate(self._sources):
            firings = variable_count + place
            if place < self.unsigned_count:
                changes[firings, place] = 1
            if not isinstance(source, Flow):
                self.hazards.append(firings)
                continue
            for target, amount in source.changes.items():
                changes[problem.variables[target.name], place] = amount
            if source.name in problem.tallies and not source.is_of_products:
                self.tally_columns[firings] = problem.tallies[source.name]
        self.changes = changes.tocsr()

    def at(
        self, steady: Lookup, time: Any, variables: Floats, operations: Operations = _OPERATIONS
    ) -> Floats:
        """Return the rate of each source, given the `steady` values of all other names.

        `variables` may have a second dim, for several states, which the result then has too.
        """
        graded = self._values(steady, time, variables, self._graded_definitions, operations)
        sharp = self._values(steady, time, variables, self._sharp_definitions, operations)
        rates = np.empty((len(self._sources), *variables.shape[1:]))
        for place, source in enumerate(self._sources):
            rate, values = (
                (source.rate, graded) if isinstance(source, Flow) else (source.propensity, sharp)
            )
            if isinstance(rate, Expr):
                rates[place] = evaluate(rate, values, operations)
            else:
                rates[place] = self._call(rate, source.name, values)
        return rates

    def rounding(self, steady: Lookup, time: float, variables: Floats) -> Floats:
        """Return about how much rounding adds to each component's rate of change."""
        errors = self.at(steady, time, variables, _BADLY_ROUNDED) - self.at(steady, time, variables)
        rounding: Floats = np.abs(self.changes @ errors)
        return rounding

    def _values(
        self,
        steady: Lookup,
        time: Any,
        variables: Floats,
        definitions: dict[str, Expr],
        operations: Operations,
    ) -> Lookup:
        values = Lookup(steady.__getitem__)
        values.update(zip(self._paths.variable_names, variables, strict=True))
        values[TIME.name] = time
        for name, formula in definitions.items():
            values[name] = evaluate(formula, values, operations)
        return values

    def _call(self, callback: Callback, reaction: str, values: Lookup) -> Floats:
        """Call a user's propensity on one state at a time, since these are no replicates."""
        names = TIME.name, *self._paths.declared_species
        table = np.array(np.broadcast_arrays(*(values[name] for name in names)))
        what = f"the propensity of reaction {reaction}"
        rates = [
            callbacks.call(callback, what, state[1:, None], state[:1], 0)
            for state in table.reshape(len(names), -1).T
        ]
        return np.reshape(rates, table.shape[1:])
