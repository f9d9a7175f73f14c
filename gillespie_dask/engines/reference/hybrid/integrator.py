"""Takes one path's variables through time with SciPy's solvers, and fails it where they cannot.

The steps are those of RK45 until stability holds them back, and then those of BDF. The error in a
component may be the tolerance's share of its size, plus its *floor*. For a variable that can
multiply the floor is next to nothing, since how far it fades decides when it returns.
"""

from collections.abc import Iterator
from typing import Any, NoReturn, cast

import numpy as np
from scipy.integrate import BDF, RK45

from gillespie_dask.engines.reference.hybrid.rates import Rates
from gillespie_dask.engines.reference.hybrid.step import Step, fitted_curve
from gillespie_dask.engines.reference.paths import LivePaths
from gillespie_dask.problem import rules
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.prepare.problem import Equations
from gillespie_dask.typedefs import Floats

_LEAST_RTOL = 3e-14  # that SciPy takes
_NEWTON_TOLERANCE = 0.03  # of the error allowed; SciPy's own is lost in the rounding on a ramp
_FLOOR_AT_ZERO = 1e-30  # no share of a variable's value is small enough where it leaves zero
_REVIEW_EVERY = 25  # steps
_MOST_IDLE_STEPS = 2000  # in a row, which together hardly move the clock
_RESOLUTION = 1e-14  # of the clock
_NUDGE = 1e-8  # the share by which a variable is changed to find a slope
_LEAST_GAIN = 1e-6  # of the firings that a solver has added up; a lesser gain loses too many digits


class Integrator:
    """The integrator of one path. Call `restart` after each event, and then take `steps`."""

    def __init__(self, paths: LivePaths, rates: Rates) -> None:
        problem = paths.problem
        equations = cast(Equations, problem.equations)
        self._paths = paths
        self._rates = rates
        self._count = problem.variables.count
        self._is_amount = problem.is_amount
        self._can_multiply = equations.can_multiply
        self._rtol = equations.tolerance(problem.options)
        self._atol = problem.options.accuracy.amount_tolerance
        self._least = np.where(self._is_amount, 0.0, -np.inf)  # what a lower value is read as
        self._largest = np.zeros(self._count)
        self._noise = np.zeros(self._count)  # the error that rounding alone causes
        self._undone = np.zeros(rates.unsigned_count)  # firings, at negative rates
        self._first_length = 0.0  # to try after a restart
        self.time_scale = 0.0  # the first such length

    def restart(self, column: Any) -> None:
        """Begin from the path's present state."""
        paths = self._paths
        self._column = column
        self.restarted_at = self._time = paths.state.clock[column]
        self._last_moment = self._time
        self._steady = paths.values(column, self._time)
        self._variables = paths.state.parameters[paths.variable_places, column]
        # An amount that has faded is still in doubt, unless an event has set it.
        is_set = (self._variables == 0) | (self._variables > rules.RETURNED)
        self._least[self._is_amount & is_set] = 0.0
        self._is_followed = self._is_amount & self._can_multiply & (self._variables > 0)
        self._is_stiff = False
        self._steps = 0
        self._progress = 0, self._time  # the steps and the time when the clock last moved
        self._invalid: tuple[Any, Any] | None = None  # the last source that was, and its rate
        change = self._change(self._time, self._variables)[: self._count]
        if self._invalid:
            paths.fail(Kind.FLOW, column, *self._invalid)
        if not self.time_scale:
            lengths = np.abs(self._variables / change)[self._variables != 0]
            self._first_length = self.time_scale = max(0.01 * lengths.min(initial=1), 1e-100)
        self._length = self._first_length

    def steps(self, end: float) -> Iterator[Step]:
        """Yield the steps up to `end`, beyond which the rates are never read."""
        self._last_moment = np.nextafter(end, -np.inf)  # at `end` a callable may have jumped
        while self._time < end:
            yield from self._steps_of_one_solver(end)

    def take_back(self, step: Step) -> None:
        """Return to the beginning of the last step. The steps must then be asked for anew."""
        self._time = step.begin
        self._variables = step.first_variables

    def _steps_of_one_solver(self, end: float) -> Iterator[Step]:
        """Yield steps until a new solver is needed. Each counts time and firings from zero."""
        origin = self._time
        solver = self._new_solver(origin, end)
        while solver.status == "running":
            before = solver.y.copy()
            self._follow_sizes()
            solver.atol = self._floors()
            solver.step()
            if solver.status == "failed" and solver.t > 0:  # a new one can take shorter steps
                return
            if solver.status == "failed" or not np.isfinite(solver.y).all():
                self._give_up()
            begin = self._time
            self._time = end if solver.status == "finished" else min(origin + solver.t, end)
            self._variables = solver.y[: self._count].copy()
            self._steps += 1
            self._length = 2 * solver.step_size
            if self._steps == 1:
                self._first_length = max(self._length, self._first_length / 2)
            yield Step(
                begin=begin,
                end=self._time,
                lag=solver.t_old - (begin - origin),
                length=solver.step_size,
                first_variables=before[: self._count],
                last_variables=self._variables,
                least=self._least.copy(),
                curve=fitted_curve(solver, before),
            )
            was_stiff = self._is_stiff
            if self._steps % _REVIEW_EVERY == 0:
                self._review(solver.step_size)
            loses_digits = np.abs(solver.y - before) < _LEAST_GAIN * np.abs(before)
            if self._is_stiff != was_stiff or loses_digits[self._count :].any():
                return

    def _new_solver(self, origin: float, end: float) -> Any:
        def change(elapsed: float, state: Floats) -> Floats:
            return self._change(origin + elapsed, state[: self._count])

        def jacobian(elapsed: float, state: Floats) -> Floats:
            return self._jacobian(origin + elapsed, state[: self._count])

        state = np.append(self._variables, np.zeros(self._rates.unsigned_count + 1))
        span = end - origin
        options = {
            "first_step": min(self._length, span),
            "rtol": max(self._rtol * self._strictness, _LEAST_RTOL),
        }
        if not self._is_stiff:
            return RK45(change, 0.0, state, span, **options)
        solver = BDF(change, 0.0, state, span, jac=jacobian, **options)
        solver.newton_tol = _NEWTON_TOLERANCE
        return solver

    @property
    def _strictness(self) -> float:
        """The factor for SciPy's tolerances, which bound only the mean square of the errors."""
        return float(0.3 / np.sqrt(self._count + self._rates.unsigned_count + 1))

    def _sources(self, time: Any, variables: Floats) -> Floats:
        """Return the rate of each source, in one state or in a column for each of several."""
        readable = np.maximum(variables.T, self._least).T
        return self._rates.at(self._steady, np.minimum(time, self._last_moment), readable)

    def _change(self, time: float, variables: Floats) -> Floats:
        """Return the rate of change of each component, and last a 0, so that there is one."""
        rates = self._sources(time, variables)
        is_finite = np.isfinite(rates)
        if not is_finite.all() and np.isfinite(variables).all():
            self._invalid = is_finite.argmin(), rates[is_finite.argmin()]
        return np.append(self._rates.changes @ rates, 0.0)

    def _jacobian(self, time: float, variables: Floats) -> Floats:
        """Return the slopes of `_change`, by finite differences.

        Of the two sides it takes the steeper, since a state may rest at the very end of a ramp.
        """
        changes = self._rates.changes
        nudges = _NUDGE * np.maximum(np.abs(variables), self._floors()[: self._count])
        rates = self._sources(time, variables)
        above, below = self._differences(time, variables, nudges)
        slopes = changes @ (np.where(np.abs(below) > np.abs(above), -below, above) / nudges)
        # Rounding in the linear solve would seed an absent species, which might then grow.
        absent = np.flatnonzero((variables == 0) & ((changes @ rates)[: self._count] == 0))
        slopes[absent] = 0
        slopes[:, absent] = 0
        jacobian = np.zeros((len(slopes) + 1,) * 2)
        jacobian[:-1, : self._count] = np.where(np.isfinite(slopes), slopes, 0)
        return jacobian

    def _differences(self, time: float, variables: Floats, nudges: Floats) -> list[Floats]:
        """Return what the rates gain, by (source, variable), from a nudge up and from one down."""
        rates = self._sources(time, variables)[:, None]
        states = (variables[:, None] + np.diag(sign * nudges) for sign in (1, -1))
        return [self._sources(time, nudged) - rates for nudged in states]

    def _follow_sizes(self) -> None:
        """Note how large the variables have become, and hold those amounts that have faded."""
        values = self._variables
        self._largest = np.maximum(self._largest, np.abs(values))
        is_resolved = values > rules.RESOLVED * self._atol
        self._is_followed |= self._is_amount & self._can_multiply & is_resolved
        self._least[self._is_followed & (values <= rules.FADED)] = rules.FADED

    def _floors(self) -> Floats:
        """Return the error that is allowed in each component, however small it is."""
        by_size = rules.VARIABLE_FLOOR * self._rtol * np.minimum(self._largest, 1)
        of_variables = np.where(self._can_multiply, 0.0, by_size)
        of_variables[self._variables == 0] += _FLOOR_AT_ZERO
        of_amounts = np.where(self._is_followed, 0.0, self._atol)
        floors: Floats = np.where(self._is_amount, of_amounts, of_variables)
        floors = np.append(floors, np.full(self._rates.unsigned_count + 1, self._atol))
        floors = np.maximum(floors * self._strictness, rules.FINEST_FLOOR)
        floors[: self._count] += np.where(self._is_amount, 0.0, self._noise)
        return floors

    def _review(self, length: float) -> None:
        """Find out whether stiffness or rounding holds the steps back, or they lead nowhere."""
        time = self._time
        relaxation = -self._jacobian(time, self._variables).diagonal()[: self._count].clip(max=0)
        self._is_stiff |= bool(length * relaxation.max(initial=0) > 1)

        readable = np.maximum(self._variables, self._least)
        rounding = self._rates.rounding(self._steady, min(time, self._last_moment), readable)
        memory = 1 / (relaxation + 1 / (time - self.restarted_at + self.time_scale))
        noise = np.nan_to_num(rounding[: self._count] * memory, posinf=0)
        self._noise = np.minimum(noise, rules.VARIABLE_FLOOR * self._rtol)

        steps_then, time_then = self._progress
        if time - time_then > _RESOLUTION * abs(time):
            self._progress = self._steps, time
            self._invalid = None
        elif self._steps - steps_then > _MOST_IDLE_STEPS:
            self._give_up()

    def _give_up(self) -> NoReturn:
        if self._invalid and not (np.abs(self._variables) > rules.BLOWING_UP).any():
            self._paths.fail(Kind.FLOW, self._column, *self._invalid)
        self.fail_for_fastest(Kind.STUCK)

    def fail_for_fastest(self, kind: Kind) -> NoReturn:
        """Fail the path, and name the variable that changes fastest for its size."""
        if not self._count:
            self._paths.fail(kind, self._column, 0, -1)
        turnover = abs(self._rates.changes) @ np.abs(self._sources(self._time, self._variables))
        sizes = np.abs(self._variables) + self._floors()[: self._count] / self._rtol
        self._fail_for(kind, (turnover[: self._count] / sizes).argmax(), self._variables)

    def _fail_for(self, kind: Kind, variable: Any, variables: Floats) -> NoReturn:
        """Fail the path for a variable, and name the flow that changes it most, if it has any."""
        changes = self._rates.changes[[variable]].toarray()[0]
        flows = np.flatnonzero(changes)
        effects = (changes * self._sources(self._time, variables))[flows]
        strengths = -effects if kind == Kind.NEGATIVE else np.abs(effects)
        strongest = flows[strengths.argmax()] if len(flows) else -1
        self._paths.fail(kind, self._column, variable, strongest)

    def check(self, step: Step, until: float) -> None:
        """Fail for an amount or a rate that is negative at `until`, or for a faded one's return."""
        gains = step.gains(until)
        variables = step.first_variables + gains[: self._count]
        self._undone -= np.minimum(gains[self._count : -1], 0)
        if (self._undone > rules.NOTICEABLY_UNDONE).any():
            self._require_forward_rates(until, variables)

        is_negative = self._is_amount & (variables < -self._error_bound(self._largest))
        if is_negative.any():
            self._fail_for(Kind.NEGATIVE, is_negative.argmax(), variables)

        is_returning = (self._least == rules.FADED) & (variables > rules.RETURNING)
        if is_returning.any():
            self._least[is_returning] = 0.0
            has_faded = self._is_amount & (variables < rules.RETURNED)
            inflow = self._rates.at(self._steady, until, np.where(has_faded, 0.0, variables))
            is_fed = (self._rates.changes @ inflow)[: self._count] > 0
            is_unknown = is_returning & has_faded & ~is_fed
            if is_unknown.any():
                self._fail_for(Kind.FADED, is_unknown.argmax(), variables)

    def _error_bound(self, sizes: Floats) -> Floats:
        """Return a generous bound on the error in amounts of these sizes."""
        return rules.ERROR_MARGIN * (self._atol + self._rtol * (sizes + 1))

    def _require_forward_rates(self, time: float, variables: Floats) -> None:
        """Fail for a rate that is more negative than the error in the variables can explain."""
        of_variables = rules.ERROR_MARGIN * self._rtol * self._largest
        errors = np.where(self._is_amount, self._error_bound(np.abs(variables)), of_variables)
        rates = self._sources(time, variables)
        highest = rates + np.fmax(*self._differences(time, variables, errors)).clip(0).sum(axis=1)
        examined = np.flatnonzero(self._undone > rules.NOTICEABLY_UNDONE)
        self._undone[examined] = 0
        for source in examined[highest[examined] < 0]:
            self._paths.fail(Kind.FLOW, self._column, source, rates[source])
