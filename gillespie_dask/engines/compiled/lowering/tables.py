"""Turns a problem into the tables that the fixed kernels run from."""

from collections.abc import Callable
from typing import cast

import numpy as np

from gillespie_dask.engines.compiled.lowering.assembler import Assembler
from gillespie_dask.engines.compiled.lowering.channels import Channels
from gillespie_dask.engines.compiled.lowering.dependencies import Dependencies
from gillespie_dask.engines.compiled.lowering.events import lower_events
from gillespie_dask.engines.compiled.lowering.extras import Extras
from gillespie_dask.engines.compiled.lowering.observers import Observers
from gillespie_dask.engines.compiled.table_rows import NONE, TRIGGER, Instruction, Tables
from gillespie_dask.engines.methods import method_options
from gillespie_dask.expressions.trees import Expr, Name, names_in
from gillespie_dask.jit.structs import table
from gillespie_dask.model.network.network import reachable
from gillespie_dask.model.network.start import MAX_COUNT
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.problem.results.outputs import MOST_ARGUMENTS
from gillespie_dask.typedefs import Ints


class Lowered:
    """A problem's `tables`, and what the methods and the generators of code need to know."""

    def __init__(
        self,
        problem: Problem,
        *,
        in_written_order: bool,
        keeps_totals: bool,
        add: Callable[[Assembler], None] = lambda _: None,
    ) -> None:
        """Lower a problem. With `add`, a method writes further programs of its own."""
        self.problem = problem
        often_read = _often_read(problem) if keeps_totals else None
        self.assembler = assembler = Assembler(problem, often_read)
        options = problem.options
        recorded = problem.options.recorded
        families = problem.network.families
        self.tables = tables = Tables(
            species_count=problem.species.count,
            one=assembler.one,
            time=assembler.time,
            parameters=assembler.time + 1,
            parameter_count=problem.parameters.count,
            thinned=problem.thinned,
            in_steps=options.in_steps,
            coarse_clock=method_options(problem).coarse_clock,
            recorded=families.numbers(recorded.species, problem.species),
            recorded_count=len(recorded.species),
            firing_count=len(recorded.reaction),
            variable_slots=assembler.time + 1 + problem.variable_parameters,
            variable_count=problem.variables.count,
            derives_firings=bool(problem.recorded_flows),
            derived_count=len(recorded.definition),
            tracked_count=len(recorded.tracked),
            first_fired_count=len(recorded.recorded_event),
            first_event=problem.first_event,
            **{
                name: MAX_COUNT if limit is None else limit
                for name, limit in options.limits._asdict().items()
            },
        )
        lower_observations(problem, assembler, tables)
        tables.derived = self._derived()
        observers = Observers(problem, assembler)
        self.channels = Channels(problem, assembler, in_written_order=in_written_order)
        self.extras = Extras(problem, assembler, tables)
        self.held = lower_events(
            problem, assembler, self.extras, observers.programs(TRIGGER), tables
        )
        if problem.thinned:
            tables.keeps_bounds = method_options(problem).keeps_bounds
            tables.window = assembler.allocate(2)[0]
        add(assembler)
        self.graph = Dependencies(problem, assembler)
        observers.fill(tables, self.graph)
        self.channels.fill(tables, self.extras.has_extras)
        tables.code = table(Instruction, assembler.code().T)
        tables.template = assembler.template()
        tables.slot_count = assembler.slots.count
        tables.total_drives = np.zeros(tables.total_count, np.int64)
        if tables.total_count:
            drives = self.graph.upstream(self.channels.reads(self.graph)[0])
            tables.total_drives[:] = drives[self.graph.totals]

    def _derived(self) -> Ints:
        """Write and return the program of each recorded definition."""
        names = self.problem.options.recorded.definition
        programs = np.zeros(len(names), np.int64)
        for name, columns in self.problem.network.families.locate(names):
            size = len(columns) if np.ndim(columns) else None
            programs[columns] = self.assembler.program(name, size)
        return programs


def _often_read(problem: Problem) -> set[str]:
    """Return the names that may be read at every event, or for every node or movement."""
    families = problem.network.families
    events = problem.events.values()
    barring = (event.register.unless for event in events if event.register)
    exprs = [
        *(channel.propensity for channel in problem.channels),
        *problem.network.invariants.values(),
        *(event.when for event in events),
        *(setting.value for event in events if np.ndim(event.number) for setting in event.settings),
        *(Name(name) for unless in barring if unless for name in families.of(unless)),
        *(name for name, _ in families.locate(problem.options.recorded.tracked)),
        *(argument for draw in problem.draws for argument in draw.arguments),
        *(value.formula for value in problem.values),
        *problem.watched,
        problem.stop,
    ]
    direct = (name for expr in exprs if expr for name in names_in(cast(Expr, expr)))
    return reachable(direct, problem.definitions) if problem.network.blocks else set()


def lower_observations(problem: Problem, assembler: Assembler, tables: Tables) -> None:
    """Write the programs for the observations' arguments, and give slots to their tallies."""
    tallies = problem.tallies
    if tallies:
        # The column NONE gets a slot too, so that counting needs no branch.
        first = int(assembler.allocate(1 + tallies.count)[0]) - NONE
        tables.first_tally = first
        tables.tally_count = tallies.count
        assembler.slots.update({name: first + column for name, column in tallies.items()})
        assembler.constants.moving.update(tallies)
    programs = np.full((len(problem.options.recorded.observation), MOST_ARGUMENTS), NONE)
    for call, columns in problem.observed:
        size = len(columns) if np.ndim(columns) else None
        for place, argument in enumerate(call.args):
            programs[columns, place] = assembler.program(argument, size)
    tables.arguments = programs.ravel()
    tables.argument_count = programs.size
