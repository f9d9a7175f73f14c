"""Makes a model's own draws, from each path's second stream."""

import numpy as np

from gillespie_dask.distributions.samplers.cohorts import (
    ANY_OTHER,
    EXPONENTIAL,
    FIXED,
    UNIFORM,
    truncate_law,
)
from gillespie_dask.distributions.sampling import draw_many, means
from gillespie_dask.engines.reference.paths import LivePaths, Rules
from gillespie_dask.model.network.start import is_count
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.prepare.steps import is_tabulated, law_kind
from gillespie_dask.typedefs import Floats, Ints


def law_without_draw(kind: int, wait: float) -> list[float]:
    """Return a law of which `samplers.cohorts` knows only the kind and one wait."""
    return [kind, 0.0, 0.0, wait, 1.0, 0.0, np.inf]


class Chance:
    """Evaluates the problem's `values`: formulas, such as delays, that may hold random draws.

    A method's `index` is a place among those values.
    """

    def __init__(self, paths: LivePaths) -> None:
        self._paths = paths
        problem = paths.problem
        self._arguments = [Rules(problem, [draw.guard, *draw.arguments]) for draw in problem.draws]
        self._formulas = [Rules(problem, [value.formula]) for value in problem.values]
        self._draw_many = means if problem.options.is_mean_field else draw_many
        self.is_tabulated = [is_tabulated(problem, value) for value in problem.values]

    def make_draws(self, draws: range, columns: Ints) -> None:
        """Make these draws in each path, and keep them in the state's `temporaries`.

        Where a draw's guard is zero, it is not made and its value is zero.
        """
        paths = self._paths
        state = self._paths.state
        for index in draws:
            guard, *arguments = paths.evaluate(self._arguments[index], columns)
            drawing = columns[guard != 0]
            arguments = [row[guard != 0] for row in arguments]
            streams = state.draw_stream[:, drawing].T.copy()
            drawn = self._draw_many(paths.problem.draws[index].distribution, arguments, streams)
            if np.isnan(drawn).any():
                place = np.isnan(drawn).argmax()
                given = [row[place] for row in arguments]
                paths.fail(Kind.DRAW, drawing[place], index, arguments=given)
            state.draw_stream[:, drawing] = streams.T
            state.temporaries[index, columns] = 0
            state.temporaries[index, drawing] = drawn

    def value(self, index: int, columns: Ints) -> Floats:
        """Return a value in each path, with its draws made afresh."""
        self._paths.checkpoint()
        self.make_draws(self._paths.problem.values[index].draws, columns)
        values: Floats = self._paths.evaluate(self._formulas[index], columns)[0]
        return values

    def due_after(self, index: int, columns: Ints) -> Floats:
        """Return the time at which a delay that begins now ends in each path."""
        return self._paths.state.clock[columns] + self.delay(index, columns)

    def delay(self, index: int, columns: Ints) -> Floats:
        """Return a value as a delay, and fail where it is negative or not finite."""
        delay = self.value(index, columns)
        is_valid = (delay >= 0) & (delay < np.inf)
        if not is_valid.all():
            place = is_valid.argmin()
            self._paths.fail(Kind.DELAY, columns[place], index, delay[place])
        return delay

    def number(self, index: int, columns: Ints) -> Ints:
        """Return a value as a number of individuals, and fail where it is no count."""
        number = self.value(index, columns)
        is_valid = is_count(number)
        if not is_valid.all():
            place = is_valid.argmin()
            self._paths.fail(Kind.NUMBER, columns[place], index, number[place])
        return np.rint(number).astype(np.int64)

    def arguments(self, index: int, path: Ints) -> list[float]:
        """Return the arguments, in one path, of a value that is a single draw."""
        draw = self._paths.problem.values[index].draws[0]
        _, *arguments = self._paths.evaluate(self._arguments[draw], path).ravel().tolist()
        return arguments

    def law(self, index: int, path: Ints) -> list[float]:
        """Return a wait's distribution in one path, as `samplers.cohorts` takes it.

        That is its kind, its two arguments, the shift and the scale that turn a draw into the
        wait, and the hazards at its limits. One wait is drawn, to check the arguments, which for a
        tabulated wait leaves the stream as it was.
        """
        paths = self._paths
        wait = self._paths.problem.values[index]
        kind = law_kind(paths.problem, wait)
        stream = paths.state.draw_stream[:, path]
        drawn = self.delay(index, path).item()
        if self.is_tabulated[index]:
            paths.state.draw_stream[:, path] = stream
        if kind in (FIXED, ANY_OTHER):
            return law_without_draw(kind, drawn)
        first, *limits = self.arguments(index, path)
        second = 0.0 if kind == EXPONENTIAL else limits.pop(0)

        def wait_for(draw: float) -> float:
            paths.state.temporaries[wait.draws[0], path] = draw
            return float(paths.evaluate(self._formulas[index], path).item())

        at_zero = wait_for(0.0)
        at_one = wait_for(1.0)
        law = np.array([kind, first, second, at_zero, at_one - at_zero, 0.0, np.inf])
        if limits:
            truncate_law(law, 0, *limits)
        if not (0 <= at_zero < at_one and (kind != UNIFORM or first >= 0)):
            law[0] = ANY_OTHER
        return list(law.tolist())
