"""Makes a model's own draws, from each path's second stream."""

import numpy as np

from gillespie_dask.distributions.samplers.cohorts import ANY_OTHER, FIXED, UNIFORM
from gillespie_dask.distributions.sampling import draw_many
from gillespie_dask.engines.reference.paths import LivePaths, Rules
from gillespie_dask.model.network.start import is_count
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.prepare.steps import law_kind
from gillespie_dask.typedefs import Floats, Ints


class Chance:
    def __init__(self, paths: LivePaths) -> None:
        self._paths, problem = paths, paths.problem
        self._arguments = [Rules(problem, [draw.guard, *draw.arguments]) for draw in problem.draws]
        self._formulas = [Rules(problem, [value.formula]) for value in problem.values]

    def make_draws(self, draws: range, columns: Ints) -> None:
        paths, state = self._paths, self._paths.state
        for index in draws:
            guard, *arguments = paths.evaluate(self._arguments[index], columns)
            drawing, arguments = columns[guard != 0], [row[guard != 0] for row in arguments]
            streams = state.draw_stream[:, drawing].T.copy()
            drawn = draw_many(paths.problem.draws[index].distribution, arguments, streams)
            if np.isnan(drawn).any():
                place = np.isnan(drawn).argmax()
                given = [row[place] for row in arguments]
                paths.fail(Kind.DRAW, drawing[place], index, arguments=given)
            state.draw_stream[:, drawing] = streams.T
            state.temporaries[index, columns], state.temporaries[index, drawing] = 0, drawn

    def value(self, index: int, columns: Ints) -> Floats:
        self._paths.checkpoint()
        self.make_draws(self._paths.problem.values[index].draws, columns)
        values: Floats = self._paths.evaluate(self._formulas[index], columns)[0]
        return values

    def due_after(self, index: int, columns: Ints) -> Floats:
        return self._paths.state.clock[columns] + self.delay(index, columns)

    def delay(self, index: int, columns: Ints) -> Floats:
        delay = self.value(index, columns)
        if not (valid := (delay >= 0) & (delay < np.inf)).all():
            self._paths.fail(Kind.DELAY, columns[valid.argmin()], index, delay[valid.argmin()])
        return delay

    def number(self, index: int, columns: Ints) -> Ints:
        number = self.value(index, columns)
        if not (good := is_count(number)).all():
            self._paths.fail(Kind.NUMBER, columns[good.argmin()], index, number[good.argmin()])
        return np.rint(number).astype(np.int64)

    def law(self, index: int, path: Ints) -> list[float]:
        """A wait's distribution, for `samplers.cohorts`. One is drawn to check the arguments."""
        paths, wait = self._paths, self._paths.problem.values[index]
        kind, drawn = law_kind(paths.problem, wait), self.delay(index, path).item()
        if kind in (FIXED, ANY_OTHER):
            return [kind, 0.0, 0.0, drawn, 1.0]
        _, a, b = np.append(paths.evaluate(self._arguments[wait.draws[0]], path), 0.0)[:3]
        ends = []
        for draw in (0.0, 1.0):
            paths.state.temporaries[wait.draws[0], path] = draw
            ends.append(paths.evaluate(self._formulas[index], path).item())
        is_usable = 0 <= ends[0] < ends[1] and (kind != UNIFORM or a >= 0)
        return [kind if is_usable else ANY_OTHER, a, b, ends[0], ends[1] - ends[0]]
