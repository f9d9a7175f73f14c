"""The probability of what was seen of each individual, given the law of its state.

A *reading* is a distinct value of one observation, with any covariates of its row. States that give
an observation the same arguments are one class to it. So its density is worked out once for each
reading and class, and is kept for as long as those stay the same.
"""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.distributions.table import DISTRIBUTIONS
from gillespie_dask.expressions.trees import TIME
from gillespie_dask.inference.data.cells import Mark
from gillespie_dask.inference.data.individuals import Individuals
from gillespie_dask.problem.failures.faults import Fault, Kind
from gillespie_dask.projection.chain.equation import Equation, Formula
from gillespie_dask.projection.chain.space import sums_at
from gillespie_dask.projection.kernels.densities import log_densities
from gillespie_dask.projection.kernels.listing import Listing
from gillespie_dask.projection.limits import Budget
from gillespie_dask.projection.memory import digest, kept
from gillespie_dask.projection.solving.solution import Moment
from gillespie_dask.typedefs import Floats, Ints

_MOST_ROWS = 1000  # in a sample, and readings that all samples share
_MOST_NUMBERS = 10**6  # that are worked on at once
_OPERATIONS_PER_DENSITY = 30
_LEAST_BY_SUBTRACTION = 1e-8  # a smaller tail keeps too few digits as 1 less all the rest


class Readings(NamedTuple):
    """Some distinct readings of one observation."""

    values: Floats
    marks: NDArray[np.int8]  # which tell a limit from a number
    covariates: Floats  # (reading, covariate)
    key: bytes

    @classmethod
    def of(cls, table: Floats) -> Self:
        """Take a row for each reading: its value, its `Mark` and its covariates."""
        return cls(table[:, 0], table[:, 1].astype(np.int8), table[:, 2:], digest(table))


class Sample(NamedTuple):
    """Some distinct rows of the data that share their time and their conditions."""

    time: float
    counts: Ints
    # By the place of each observed element, its readings and each row's among them; -1 for none.
    readings: dict[int, tuple[Readings, Ints]]


def samples_by_condition(individuals: Individuals) -> list[list[Sample]]:
    """Return the samples of each distinct row of conditions, in order of time."""
    tables = [
        np.column_stack([values, marks, individuals.covariate_values])
        for values, marks in zip(individuals.values.T, individuals.marks.T, strict=True)
    ]
    shared = [_distinct(table) for table in tables]
    samples: dict[bytes, list[Sample]] = {}
    for group in individuals.groups:
        condition = individuals.condition_values[group.start].tobytes()
        for first in range(group.start, group.stop, _MOST_ROWS):
            rows = slice(first, min(first + _MOST_ROWS, group.stop))
            readings = {}
            for element, (all_readings, places) in enumerate(shared):
                if len(all_readings.values) <= _MOST_ROWS and not individuals.covariates:
                    readings[element] = all_readings, places[rows]
                else:
                    readings[element] = _distinct(tables[element][rows])
            seen = {element: pair for element, pair in readings.items() if pair[1].max() >= 0}
            sample = Sample(float(individuals.times[first]), individuals.counts[rows], seen)
            samples.setdefault(condition, []).append(sample)
    return list(samples.values())


def _distinct(table: Floats) -> tuple[Readings, Ints]:
    has_value = ~np.isnan(table[:, 0])
    distinct, inverse = np.unique(table[has_value], return_inverse=True, axis=0)
    places = np.full(len(table), -1)
    places[has_value] = inverse.ravel()
    return Readings.of(distinct), places


class Observation(NamedTuple):
    """One element of an observation, as formulas of a state."""

    place: int  # among those that the problem records
    distribution: str
    arguments: tuple[Formula, ...]
    columns: tuple[int, ...]  # of the state, that they read

    @classmethod
    def all_of(cls, equation: Equation, elements: Sequence[str]) -> list[Self]:
        """Return these elements, which the equation's problem records."""
        problem = equation.problem
        by_name = {}
        for call, place in problem.observed:
            arguments = tuple(map(equation.formula, call.args))
            columns = tuple(sorted({column for each in arguments for column in each.columns}))
            name = problem.options.recorded.observation[place]
            by_name[name] = cls(place, call.op, arguments, columns)
        return [by_name[name] for name in elements]


class _Densities(NamedTuple):
    """The densities of some readings, and last of no reading at all, which is certain."""

    scaled: Floats  # (reading, class), each row divided by its greatest
    log_scales: Floats
    invalid: Floats  # by class: a log density that is NaN or infinite if there is one, or else 0
    only_classes: Ints | None  # of each reading, if each has one, as for a count with no error

    def summed_over(self, law: Floats) -> Floats:
        """Return for each reading the sum of its scaled densities times a law of the classes."""
        if self.only_classes is None:
            return np.asarray(np.einsum("rc,c->r", self.scaled, law))
        return np.append(law[self.only_classes], law.sum())

    @property
    def nbytes(self) -> int:
        return self.scaled.nbytes


class Weigher:
    """Weighs samples by the laws of one solution."""

    def __init__(
        self,
        equation: Equation,
        observations: Sequence[Observation],
        covariates: Sequence[str],
        negligible: float,
        budget: Budget,
    ) -> None:
        """Allow invalid arguments in states whose probability together is `negligible`."""
        self._equation = equation
        self._observations = observations
        self._covariates = covariates
        self._negligible = negligible
        self._budget = budget
        self._paid_for: set[Any] = set()
        self._latest: dict[int, tuple[tuple[Any, ...], tuple[_Densities, Ints]]] = {}

    def weigh(self, sample: Sample, moment: Moment) -> tuple[Floats, float]:
        """Return the log probability of each row, and about the most that any state could give."""
        log_scales = np.zeros(len(sample.counts))
        log_ceiling = 0.0
        factors = []
        for element, (readings, places) in sample.readings.items():
            observation = self._observations[element]
            densities, class_of_state = self._latest_densities(observation, readings, moment)
            log_scales += densities.log_scales[places]
            if not DISTRIBUTIONS[observation.distribution].whole:
                # The row of no reading keeps this at 0 or more, as an empty cell needs.
                log_ceiling += densities.log_scales.max()
            factors.append(_Factor(densities, places, class_of_state))
        return log_scales + np.log(self._summed(factors, moment.law)), float(np.exp(log_ceiling))

    def _summed(self, factors: list["_Factor"], law: Floats) -> Floats:
        """Return for each row the sum, over the states, of the law times all the factors."""
        first, *others = sorted(factors, key=lambda factor: -factor.densities.scaled.shape[1])
        class_count = first.densities.scaled.shape[1]
        if not others:
            self._budget.spend(len(first.places) * class_count)
            marginal = sums_at(first.class_of_state, law, class_count)
            return first.densities.summed_over(marginal)[first.places]

        from scipy import sparse

        # The first factor is summed out for each of its readings, and the others row by row.
        rest = Listing(np.column_stack([factor.class_of_state for factor in others]))
        classes = rest.rows.astype(np.int64).T
        entries = law, (rest.places, first.class_of_state)
        joint = sparse.csr_array(entries, shape=(len(rest.rows), class_count))
        sums = np.empty(len(first.places))
        order = first.places.argsort(kind="stable")
        step = max(_MOST_NUMBERS // max(len(rest.rows), class_count), 1)
        for start in range(0, len(order), step):
            rows = order[start : start + step]
            readings, of_row = np.unique(first.places[rows], return_inverse=True)
            self._budget.spend(len(readings) * joint.nnz + 3 * len(rows) * classes.size)
            terms = (joint @ first.densities.scaled[readings].T).T[of_row]
            for factor, its_classes in zip(others, classes, strict=True):
                terms *= factor.densities.scaled[factor.places[rows]][:, its_classes]
            sums[rows] = terms.sum(axis=1)
        return sums

    def _latest_densities(
        self, observation: Observation, readings: Readings, moment: Moment
    ) -> tuple[_Densities, Ints]:
        """Return what `_densities` gave for the last sample, unless anything has changed."""
        reads_time = any(TIME.name in formula.reads for formula in observation.arguments)
        given = readings, moment.space, moment.parameters
        earlier, found = self._latest.get(observation.place, ((), None))
        is_same = all(map(operator.is_, given, earlier))
        if found is None or not is_same or reads_time or found[0].invalid.any():
            found = self._densities(observation, readings, moment)
            self._latest[observation.place] = given, found
        return found

    def _densities(
        self, observation: Observation, readings: Readings, moment: Moment
    ) -> tuple[_Densities, Ints]:
        """Return the densities of the readings, and each state's class among them."""
        classes = moment.space.classes(observation.columns)
        class_of_state = classes.of_state
        values = moment.parameters | self._equation.named(classes.rows, observation.columns)
        values[TIME.name] = np.float64(moment.time)
        values |= zip(self._covariates, readings.covariates.T[..., None], strict=True)
        arguments = [np.atleast_2d(formula.value(values)) for formula in observation.arguments]
        class_count = len(classes.rows)
        if len(observation.columns) > 1 and all(len(each) == 1 for each in arguments):
            # Several species, as in a total, often give the same arguments.
            distinct = Listing(np.vstack(np.broadcast_arrays(*arguments)).T + 0.0)
            arguments = list(distinct.rows.T[:, None])
            class_of_state = np.broadcast_to(distinct.places, class_count)[class_of_state]
            class_count = len(distinct.rows)

        key = observation.distribution, readings.key, class_count, digest(*arguments)
        if key not in self._paid_for:
            self._paid_for.add(key)
            terms = np.where(readings.marks == Mark.NUMBER, 1, readings.values).sum()
            self._budget.check_table(len(readings.values) * class_count)
            self._budget.spend(_OPERATIONS_PER_DENSITY * terms * class_count)
        name = observation.distribution
        densities = kept(key, lambda: _scaled_densities(name, readings, arguments, class_count))
        if densities.invalid.any():
            self._refuse_invalid(observation, densities, arguments, class_of_state, moment)
        return densities, class_of_state

    def _refuse_invalid(
        self,
        observation: Observation,
        densities: _Densities,
        arguments: Sequence[Floats],
        class_of_state: Ints,
        moment: Moment,
    ) -> None:
        chances = np.where(densities.invalid[class_of_state] != 0, moment.law, 0)
        if chances.sum() <= self._negligible:
            return
        state = chances.argmax()
        its_class = class_of_state[state]
        by_reading = np.broadcast_arrays(*arguments, densities.invalid[None])[:-1]
        given = [each[:, its_class] for each in by_reading]
        reading = np.isnan(log_densities(observation.distribution, np.zeros(1), given)).argmax()
        counts = moment.space.rows[state, : len(self._equation.species)].astype(np.int64)
        raise Fault(
            Kind.OBSERVATION,
            0,
            moment.time,
            counts,
            observation.place,
            densities.invalid[its_class],
            [each[reading] for each in given],
        )


class _Factor(NamedTuple):
    """One observation's part in the probabilities of a sample's rows."""

    densities: _Densities
    places: Ints  # of each row among the readings
    class_of_state: Ints


def _scaled_densities(
    distribution: str, readings: Readings, arguments: Sequence[Floats], class_count: int
) -> _Densities:
    shape = len(readings.values), class_count
    by_reading = [np.broadcast_to(argument, shape) for argument in arguments]
    logs = np.zeros((shape[0] + 1, class_count))
    step = max(_MOST_NUMBERS // class_count, 1)
    for first in range(0, shape[0], step):
        rows = slice(first, min(first + step, shape[0]))
        given = [argument[rows] for argument in by_reading]
        logs[rows] = log_densities(distribution, readings.values[rows, None], given)
    for row in np.flatnonzero(readings.marks != Mark.NUMBER):
        given = [argument[row] for argument in by_reading]
        limit = int(readings.values[row])
        if readings.marks[row] == Mark.BELOW:
            logs[row] = _log_chances_of(distribution, range(limit), given)
        else:
            logs[row] = _log_chances_above(distribution, limit, given)
    is_valid = logs < np.inf
    invalid = np.where(is_valid, 0, logs).sum(axis=0)
    logs[~is_valid] = -np.inf
    greatest = logs.max(axis=1)
    log_scales = np.where(greatest > -np.inf, greatest, 0)
    scaled = np.exp(logs - log_scales[:, None])
    has_one_each = (np.count_nonzero(scaled[:-1], axis=1) == 1).all()
    only_classes = scaled[:-1].argmax(axis=1) if has_one_each else None
    return _Densities(scaled, log_scales, invalid, only_classes)


def _log_chances_of(distribution: str, counts: range, arguments: Sequence[Floats]) -> Floats:
    """Return for each class the log probability of any of these counts."""
    logs = log_densities(distribution, np.array(counts, np.float64)[:, None], arguments)
    return np.asarray(np.logaddexp.reduce(logs, axis=0))


def _log_chances_above(distribution: str, limit: int, arguments: Sequence[Floats]) -> Floats:
    """Return for each class the log probability of a count above the limit."""
    tails = -np.expm1(_log_chances_of(distribution, range(limit + 1), arguments))
    is_far = tails < _LEAST_BY_SUBTRACTION
    logs: Floats = np.log(np.where(is_far, 1, tails))
    # A tail that has fallen so far by the limit falls as far again within twice as many counts.
    next_counts = range(limit + 1, 3 * (limit + 1))
    logs[is_far] = _log_chances_of(distribution, next_counts, [each[is_far] for each in arguments])
    return logs
