"""Limits that bind several names at once, as `N - I - R` does where it is an initial count.

No single name's domain (see domains.py) can hold such a limit. Values that break one get a
likelihood of zero, and are never run. Only formulas that are fixed before a path begins are tested.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.distributions.samplers.arithmetic import WHOLE_TOLERANCE
from gillespie_dask.expressions.evaluate import evaluate
from gillespie_dask.expressions.trees import Call, Expr, Initial, Name, has_draws, names_in
from gillespie_dask.expressions.vectors import Vector, thawed
from gillespie_dask.inference.likelihoods.domains import NOT_NEGATIVE, Demand, Demands
from gillespie_dask.inference.likelihoods.protocol import UNIT_LOG_LIKELIHOOD
from gillespie_dask.model.network.network import Network
from gillespie_dask.problem.spec import Spec
from gillespie_dask.scheduling.job import Arrays, Batching, Computation
from gillespie_dask.typedefs import Checkpoint, Floats, Ints


class _NotFixed(Exception):
    """A formula reads something that moves, is drawn, or is not known here."""


class JointLimits:
    """Tests values of the `tried` names against a model's demands, given a run's other inputs."""

    def __init__(self, spec: Spec, tried: Collection[str]) -> None:
        self._network = network = spec.model.network
        self._is_continued = spec.start is not None
        # An input that varies is there as None, since it takes the place of the model's value.
        self._given = {
            item.name: None if item.dims or item.times is not None else item.values.reshape(1, -1)
            for item in spec.inputs.items
        }
        demands = Demands(network, tried, self._given)
        counts = () if self._is_continued else demands.initial_counts()
        later = (demand for demand in demands.followed() if not demand.is_presumed)
        # A count is read by its name, since values for some elements may replace its formula.
        candidates = [(Demand(Name(species), NOT_NEGATIVE), True) for species in counts]
        candidates += [(each, False) for each in later if isinstance(each.formula, Call)]
        self._demands: list[tuple[Demand, bool]] = []  # each with whether it reads initial counts
        ones = {name: np.ones((1, 1)) for name in tried}
        for demand, is_at_start in candidates:
            with suppress(_NotFixed):
                self._values(ones, is_at_start).of(demand.formula)
                if is_at_start or not self._is_broken_as_declared(demand):
                    self._demands.append((demand, is_at_start))

    def __call__(self, values: Mapping[str, Floats]) -> NDArray[np.bool_]:
        """Return for each row of these values whether it keeps within all the limits."""
        is_allowed = np.ones(len(next(iter(values.values()))), bool)
        readers = {is_at_start: self._values(values, is_at_start) for is_at_start in (True, False)}
        for demand, is_at_start in self._demands:
            is_allowed &= ~readers[is_at_start].violate(demand)
        return is_allowed

    def _is_broken_as_declared(self, demand: Demand) -> bool:
        """Return True if the model's own values break a demand, as a factor of zero may allow."""
        with suppress(_NotFixed):
            return bool(self._values({}, is_at_start=False).violate(demand).any())
        return False

    def _values(self, tried: Mapping[str, Floats], is_at_start: bool) -> "_Values":
        given = {**self._given, **tried}
        return _Values(self._network, given, is_at_start, is_continued=self._is_continued)


class _Values:
    """Works out formulas, with a column for each row of the values that are `given`."""

    def __init__(
        self,
        network: Network,
        given: Mapping[str, Floats | None],
        is_at_start: bool,
        *,
        is_continued: bool,
    ) -> None:
        self._network = network
        self._given = given
        self._is_at_start = is_at_start
        self._is_continued = is_continued
        self._known: dict[str, Any] = {}

    def of(self, formula: Any) -> Any:
        """Return the value of a formula, or of anything else that a model gives for a name."""
        if isinstance(formula, int | Vector):
            return formula if isinstance(formula, int) else formula.array[:, None]
        if isinstance(formula, Initial) and self._is_at_start:
            formula = formula.formula
        if not isinstance(formula, Expr) or has_draws(formula):
            raise _NotFixed
        for name in names_in(formula):
            if name not in self._known:
                self._known[name] = self._of_family(name)
        with np.errstate(all="ignore"):
            return evaluate(formula, self._known)

    def violate(self, demand: Demand) -> NDArray[np.bool_]:
        """Return for each column whether any element of a demand's formula is out of its domain."""
        found = np.atleast_2d(self.of(demand.formula))
        low, high = demand.domain
        # A count is rounded, while a rate or a continuous species is not.
        is_count = isinstance(demand.formula, Name) and demand.formula.name in self._network.species
        slack = WHOLE_TOLERANCE if self._is_at_start and is_count else 0.0
        return np.asarray(((found < low - slack) | (found > high)).any(axis=0))

    def _of_family(self, name: str) -> Any:
        network = self._network
        moves = name in network.species or name in network.assigned
        if moves and not self._is_at_start:
            raise _NotFixed
        family = network.families.members.get(name)
        array = family.array if family else name
        places = np.atleast_1d(thawed(family.places)) if family else np.zeros(1, np.int64)
        if array in self._given:
            whole = self._input(array)
            values = whole[places] if len(whole) > 1 else whole
        elif self._is_continued and name not in network.definitions:  # the states may carry it
            raise _NotFixed
        else:
            sections = network.species, network.parameters, network.definitions
            values = self.of(next((each[name] for each in sections if name in each), None))
        values = np.broadcast_to(values, np.broadcast_shapes(np.shape(values), (len(places), 1)))
        if family:
            values = self._with_elements(values, array, places)
        return values if family and family.size else values[0]

    def _with_elements(self, values: Floats, array: str, places: Ints) -> Floats:
        """Return a family's values, with those that are given for single elements."""
        for flat_name in self._given:
            element = self._network.axes.find(flat_name)
            if element and element[0] == array:
                values = np.where((places == element[1])[:, None], self._input(flat_name), values)
        return values

    def _input(self, name: str) -> Floats:
        values = self._given[name]
        if values is None:
            raise _NotFixed
        return values.T


class SomeRows:
    """The job of a likelihood that runs only the rows that are allowed. The others explain nothing.

    `job` has just the allowed rows. The methods are described in `Computation`.
    """

    def __init__(self, job: Computation, is_allowed: NDArray[np.bool_], t_start: float) -> None:
        self._job = job
        self._places = np.where(is_allowed, is_allowed.cumsum() - 1, -1)  # among the job's rows
        self._t_start = t_start

    @property
    def sizes(self) -> tuple[int, ...]:
        return (len(self._places),)

    @property
    def batching(self) -> Batching:
        return self._job.batching

    def empty(self, rows: int) -> Arrays:
        return self._job.empty(rows)

    def compute(self, positions: Sequence[Ints], out: Arrays, checkpoint: Checkpoint) -> None:
        places = self._places[positions[-1]]
        is_run = places >= 0
        results = self._job.empty(int(is_run.sum()))
        if is_run.any():
            self._job.compute([places[is_run]], results, checkpoint)
        unexplained = dict.fromkeys(("log_likelihood", UNIT_LOG_LIKELIHOOD), -np.inf)
        fillers = unexplained | {"failed_at": self._t_start}
        for name, array in out.items():
            array[~is_run] = fillers.get(name, 0)
            array[is_run] = results[name]

    def pilot(self, positions: Sequence[Ints], checkpoint: Checkpoint) -> None:
        places = self._places[positions[-1]]
        self._job.pilot([places[places >= 0]], checkpoint)

    def probe(self) -> Checkpoint:
        return self._job.probe()
