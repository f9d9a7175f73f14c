"""Writes the source of a model's steps: a block of direct steps for every lane of the history.

The source holds indices and literals, never a user's text, and no value of a parameter. A step has
no branch, so it is taken in a vector of lanes at once.
"""

from typing import NamedTuple, cast

from gillespie_dask.engines.compiled.codegen.blocks import Block
from gillespie_dask.engines.compiled.codegen.lane_values import LaneValues
from gillespie_dask.engines.compiled.codegen.proofs import Signs, unguarded
from gillespie_dask.engines.compiled.codegen.source import BRANCH, MEANWHILE_DRAW, module_source
from gillespie_dask.engines.compiled.codegen.time_bounds import Range, TimeBounds
from gillespie_dask.engines.compiled.lowering.tables import Lowered
from gillespie_dask.engines.compiled.methods.direct.history import (
    CHANNEL,
    CLOCK,
    COUNTS,
    LANES,
    PICK,
    STEPS,
    TOTAL,
    WAIT,
)
from gillespie_dask.expressions.trees import TIME, Expr, Name
from gillespie_dask.problem.prepare.problem import Draw


class LaneCode(NamedTuple):
    source: str
    row: int  # the cells in a row of the history
    inputs: list[tuple[int, int]]  # (register, cell) for each value that a lane needs from its path
    size: int  # the cells in the history


def generate(lowered: Lowered) -> LaneCode:
    return _Generator(lowered).steps()


class _Generator(LaneValues):
    def __init__(self, lowered: Lowered) -> None:
        problem, self.species_count = lowered.problem, len(lowered.problem.species)
        self.row = COUNTS + LANES * (self.species_count + len(problem.options.recorded.tracked))
        super().__init__(lowered, self.row * (STEPS + 1))
        self.propensities = [cast(Expr, channel.propensity) for channel in problem.channels]
        self.varies = any(channel.varying for channel in problem.channels)

    def steps(self) -> LaneCode:
        line = self.body.lines.append
        line(f"clock = history[now + {CLOCK}]")
        self._load_counts("x", "now")
        self._enter_state("x", "clock")
        rates, doubtful = self._bounded_rates() if self.problem.thinned else self._rates()
        self._choose(rates)
        checks = ["(arrival > clock)", "(abs(total * clock) < COARSE_CLOCK)", *self._update()]
        if self.problem.thinned:  # past the lower bounds, `direct_step` has to decide
            checks.append(f"(target < sum{len(rates) - 1})")
        if doubtful:
            line(f"valid = {' & '.join(f'({rate} >= 0)' for rate in doubtful)}")
            checks.append("valid")
        line(
            f"history[now + {TOTAL}] = {'select(valid, total, math.nan)' if doubtful else 'total'}"
        )
        step, branching = [], []
        if self.varies:
            step, branching = [*self._closed(checks), BRANCH], self._vary()
            self.body, checks = Block("w"), []
            self.body.lines.append(f"arrival = history[new + {CLOCK}]")
            self._load_counts("y", "new")
        self._enter_state("y", "arrival")
        checks += self._observe()
        self.body.lines.append(MEANWHILE_DRAW)
        step += self._closed(checks)
        samplers = dict.fromkeys(draw.distribution for draw in self.problem.draws)
        source = module_source(self.prologue.lines, step, branching, self.row, samplers)
        return LaneCode(source, self.row, list(self.inputs.items()), self.size)

    def _closed(self, checks: list[str]) -> list[str]:
        ordinary = " & ".join(checks) or "True"
        return [*self.body.lines, f"history[new + {CLOCK}] = select({ordinary}, arrival, math.nan)"]

    def _load_counts(self, prefix: str, row: str) -> None:
        for n in range(self.species_count):
            self.body.lines.append(f"{prefix}{n} = history[{row} + {COUNTS + n * LANES}]")

    def _vary(self) -> list[str]:
        """Add the products whose number varies. This alone branches, and goes lane by lane."""
        now, new = "stream_at(step, lane)", "stream_at(step + 1, lane)"
        lines = [f"copy_pair(streams, {now}, {new})", f"arrival = history[new + {CLOCK}]"]
        for index, channel in enumerate(self.problem.channels):
            if not channel.varying:
                continue
            self.body, checks = Block(f"c{index}_"), []
            self._load_counts("x", "now")
            self._enter_state("x", "arrival")
            self.body.lines.append(f"copy_pair(streams, {now}, 0)")
            self.body.lines.append("copy_pair(streams, stream_at(0, lane) + 2, 2)")
            for name, value in channel.varying:
                draws, formula, *_ = self.problem.values[value]
                checks += [self._draw(self.problem.draws[draw]) for draw in draws]
                number = self.body.let(f"as_count({self.values([formula])[0]})")
                cell = COUNTS + self.problem.species.of(name) * LANES
                self.body.lines.append(f"history[new + {cell}] += {number}")
                checks.append(f"(0 <= {number}) & ({number} <= LARGEST_NUMBER)")
            self.body.lines.append(f"copy_pair(streams, 0, {new})")
            lines.append(f"if (history[now + {CHANNEL}] == {index}) & (arrival == arrival):")
            lines += ("    " + line for line in self._closed(checks))
        return lines

    def _draw(self, draw: Draw) -> str:
        """Make the draw, and give what holds if it was valid."""
        guard, *arguments = self.values([draw.guard, *draw.arguments])
        call = f"sample_{draw.distribution}(streams, {', '.join(arguments)})"
        value = self.body.known[Name(draw.target)] = self.body.let(
            f"{call} if {guard} != 0 else 0.0"
        )
        return f"({value} == {value})"

    def _enter_state(self, prefix: str, time: str) -> None:
        species = self.problem.species
        self.body.known = {Name(name): f"{prefix}{n}" for n, name in enumerate(species)}
        self.body.known[TIME] = time

    def _bounded_rates(self) -> tuple[list[Range], list[str]]:
        first = self.lowered.tables.window
        window = Range(*(f"history[{self.input_cell(first + end)} + lane]" for end in (0, 1)))
        blocks = self.prologue, self.body
        bounds = TimeBounds(self.problem, self.constants, blocks, window, self.value, self.carried)
        self.define(self.propensities, skip=bounds.moves)
        rates = bounds.of_rates(self.propensities)
        return rates, [rate.low for rate in rates]

    def _rates(self) -> tuple[list[Range], list[str]]:
        """The variable of each propensity, and those that have to be checked for their sign."""
        signs, propensities = Signs(self.problem, self.constants), self.propensities
        premises = [signs.premises(rate) for rate in propensities]
        self.premises = {constant for found in premises for constant in found or ()}
        rates = self.values(propensities)
        self.premises, self.hoisted = set(), {}
        doubtful = [rate for rate, found in zip(rates, premises, strict=True) if found is None]
        return [Range(rate, rate) for rate in rates], doubtful

    def _choose(self, rates: list[Range]) -> None:
        """The channel is the number of running sums that the target is past."""
        line, last = self.body.lines.append, len(rates) - 1
        line(MEANWHILE_DRAW)
        for n, rate in enumerate(rates):
            line(f"sum{n} = {f'sum{n - 1} + ' if n else ''}{rate.low}")
        highs = " + ".join(rate.high for rate in rates)
        line(f"total = {highs if self.problem.thinned else f'sum{last}'}")
        line(MEANWHILE_DRAW)
        line(f"arrival = clock + history[now + {WAIT}] / total")
        # No `nextafter` is needed: only a subnormal total can round up, and that never fires.
        line(f"target = history[now + {PICK}] * total")
        line(MEANWHILE_DRAW)
        for n in range(last):
            line(f"past{n} = sum{n} <= target")
        if self.problem.options.recorded.reaction or self.problem.tallies or self.varies:
            line(f"history[now + {CHANNEL}] = {self._by_channel(list(range(last + 1)))}")

    def _by_channel(self, values: list[int]) -> str:
        """The chosen channel's value."""
        text = f"{values[0]}.0"
        for n, value in enumerate(values[1:]):
            if value != values[n]:
                text = self.body.let(f"select(past{n}, {value}.0, {text})")
        return text

    def _update(self) -> list[str]:
        checks, at_risk = [], set()
        for rate, channel in zip(self.propensities, self.problem.channels, strict=True):
            at_risk.update(unguarded(rate, channel.changes))
        for n, name in enumerate(map(Name, self.problem.species)):
            changes = [channel.changes.get(name, 0) for channel in self.problem.channels]
            change = f" + {self._by_channel(changes)}" if any(changes) else ""
            cell = COUNTS + n * LANES  # to load the count again is cheaper than to spill it
            self.body.lines.append(f"history[new + {cell}] = y{n} = history[now + {cell}]{change}")
            if name in at_risk:
                checks.append(f"(y{n} >= 0)")
        return checks

    def _observe(self) -> list[str]:
        """Keep the tracked values, and list what holds while nothing else needs doing."""
        problem, options = self.problem, self.problem.options
        invariants = [cast(Expr, rule) for rule in problem.network.invariants.values()]
        triggers = [event.when for event in problem.events.values()]
        tracked = self.values([Name(name) for name in options.recorded.tracked])
        for n, value in enumerate(tracked, self.species_count):
            self.body.lines.append(f"history[new + {COUNTS + n * LANES}] = {value}")
        checks = [f"(abs({value}) > 0)" for value in self.values(invariants)]
        for value, held in zip(self.values(triggers), self.lowered.held.tolist(), strict=True):
            checks.append(
                f"(select({value} != 0, 1.0, 0.0) == history[{self.input_cell(held)} + lane])"
            )
        if problem.stop is not None:
            checks.append(f"({self.values([problem.stop])[0]} == 0)")
        return checks
