"""Binds an entry under `observations` to a call of its distribution, which is its law."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from gillespie_dask.distributions.table import DISTRIBUTIONS
from gillespie_dask.errors import ModelError, brief
from gillespie_dask.expressions.evaluate import evaluate
from gillespie_dask.expressions.parser import Operation, first_draw
from gillespie_dask.expressions.trees import Expr, names_in
from gillespie_dask.model.expansion.binder import Binder
from gillespie_dask.model.expansion.scopes import Scope
from gillespie_dask.model.network.axes import Axes


class ObservationBinder(Binder):
    """A binder that can also read the name of a reaction or an event, as its firings."""

    def __init__(self, axes: Axes, sections: Mapping[str, str]) -> None:
        super().__init__(
            axes, [name for name, section in sections.items() if section != "observations"]
        )
        self._sections = sections

    def observation(self, text: str, scope: Scope) -> Expr:
        """Return the law of an observation, which must be one distribution with no draw inside."""
        call = self.parse(text)
        if not (isinstance(call, Operation) and call.op in DISTRIBUTIONS):
            raise ModelError(
                f"an observation is one distribution, with any arithmetic inside its arguments, "
                f"as in poisson(rho * I); got {brief(text)}"
            )
        inner_draw = next(filter(None, map(first_draw, call.args)), None)
        if inner_draw:
            raise ModelError(
                f"the arguments of an observation cannot draw, as {inner_draw}(...) does; "
                f"let an event or {{initial: ...}} draw a parameter, and read that"
            )
        return self.expression(text, scope, once=True)

    def length(self, over: str | float, laws: Iterable[Expr]) -> float:
        """Return the number that `over` stands for, given the laws of the elements."""
        sections_read = {self._sections.get(name) for law in laws for name in names_in(law)}
        if sections_read.isdisjoint({"reactions", "events"}):
            raise ModelError(
                "'over' says how long firings are counted for, but this law reads no reaction and "
                "no event; a species is read at one moment"
            )
        formula = self.expression(over)
        with np.errstate(all="ignore"):
            length = math.nan if names_in(formula) else np.ravel(evaluate(formula, {}))[0]
        if not 0 < length < math.inf:
            raise ModelError(f"'over' must be a plain number above 0, as in 7, got {brief(over)}")
        return float(length)

    def unknown(self, name: str) -> ModelError:
        """Return the error for a name that an observation cannot read."""
        if self._sections.get(name) == "observations":
            return ModelError(f"{name} is an observation, which no expression can read")
        return super().unknown(name)
