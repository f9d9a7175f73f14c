"""The tables for draws, products whose number varies, delays and stays."""

from typing import NamedTuple

import numpy as np

from gillespie_dask.engines.compiled.lowering.assembler import Assembler
from gillespie_dask.engines.compiled.lowering.rows import Rows
from gillespie_dask.engines.compiled.table_rows import (
    NONE,
    VARIES,
    DrawRow,
    ExtraRow,
    PoolRow,
    StayRow,
    Tables,
    ValueRow,
)
from gillespie_dask.expressions.trees import ONE, Expr, Name
from gillespie_dask.expressions.vectors import Each, edges_of
from gillespie_dask.jit.structs import rows_of, table
from gillespie_dask.model.network.families import Numbering
from gillespie_dask.problem.prepare.problem import Problem, Value
from gillespie_dask.problem.prepare.steps import is_tabulated, law_kind, may_have_stages
from gillespie_dask.typedefs import Ints


class _Shortfalls(NamedTuple):
    """Pairs of a cause and a pool, with the stays that must start there, or end if negative.

    A product whose number varies counts as `VARIES`.
    """

    causes: Ints
    pools: Ints
    amounts: Ints


class Extras:
    """Fills in the tables for all that a reaction or an event does beside fixed changes."""

    def __init__(self, problem: Problem, assembler: Assembler, tables: Tables) -> None:
        self._problem = problem
        self._assembler = assembler
        self._tables = tables
        numbering = Numbering()
        self.values = [numbering.add("", value.size) for value in problem.values]
        self._value_count = numbering.count
        self._causes = problem.first_event + problem.event_count
        tables.has_draw_stream = problem.has_draw_stream
        tables.has_queue = problem.has_queue
        self._fill_draws()
        self._fill_pools()
        self._fill_touched_pools()
        self._fill_reactions()

    def _fill_draws(self) -> None:
        """Fill in the draws, in the order of the values and the events that use them."""
        problem = self._problem
        program = self._assembler.program
        users: dict[int, Each] = {}  # by draw: its value's number, or _value_count + its event's
        values = Rows(5)
        draws = Rows(10)
        numbers = Numbering()
        for value, value_number in zip(problem.values, self.values, strict=True):
            users |= dict.fromkeys(value.draws, value_number)
            values.add(
                program(value.formula, value.size, often=True),
                law_kind(problem, value),
                is_tabulated(problem, value),
                *self._constant_slots(value),
            )
        for event in problem.events.values():
            for place in event.draws:
                rows = problem.draws[place].meaning.rows
                event_number = np.atleast_1d(event.number)[0 if rows is None else rows]
                users[place] = self._value_count + event_number
        for place, draw in enumerate(problem.draws):
            size = problem.sizes.get(draw.target)
            programs = [program(argument, size, often=True) for argument in draw.arguments]
            arguments = [*programs, NONE, NONE, NONE][:4]
            guard = NONE if draw.guard == ONE else program(draw.guard, size, often=True)
            target = self._assembler.slots[draw.target]
            number = numbers.add("", size)
            draws.add(users[place], draw.rank, place, target, guard, *arguments, number)
        rows = draws.array()
        user, _, self.draw_families, *columns = rows[np.lexsort((rows[:, 1], rows[:, 0]))].T
        edges = edges_of(np.bincount(user, minlength=self._value_count + problem.event_count))
        value_edges = edges[: self._value_count + 1]
        self.first_draws = edges[self._value_count :]
        self._tables.draws = table(DrawRow, columns)
        self._tables.drawn_values = table(
            ValueRow, [value_edges[:-1], value_edges[1:], *values.array().T]
        )

    def _constant_slots(self, value: Value) -> tuple[Each, Each]:
        """Return the fields `a` and `b` of a value's row."""
        assembler = self._assembler
        operands: tuple[Expr, ...] = (value.formula,)
        if value.draws:
            draw = self._problem.draws[value.draws[0]]
            is_one_draw = isinstance(value.formula, Name) and len(value.draws) == 1
            operands = draw.arguments if is_one_draw else ()
        if not (1 <= len(operands) <= 2 and all(map(assembler.constants.holds, operands))):
            return NONE, NONE
        return assembler.constant(operands[0]), assembler.constant(operands[-1])

    def _fill_pools(self) -> None:
        """Number the pools: the species' in the order of their first stays, then the events'."""
        problem = self._problem
        tables = self._tables
        stays = Rows(4)
        for stay in problem.stays:
            stays.add(
                stay.cause,
                problem.species.of(stay.species),
                self.values[stay.duration],
                may_have_stages(problem, problem.values[stay.duration]),
            )
        cause, species, duration, may_be_staged = stays.array()[stays.array()[:, 0].argsort()].T
        staying = species[np.sort(np.unique(species, return_index=True)[1])]
        tables.pool_of_species = np.full(problem.species.count * problem.has_queue, NONE)
        tables.pool_of_species[staying] = np.arange(len(staying))
        pools = tables.pool_of_species[species]
        order = pools.argsort(kind="stable")
        edges = edges_of(np.bincount(pools))
        firsts = order[edges[:-1]]
        is_staged = (may_be_staged[firsts] != 0) & (np.diff(edges) == 1)
        draws = np.where(
            is_staged, rows_of(tables.drawn_values).draws_start[duration[firsts]], NONE
        )
        tables.pools = table(PoolRow, [staying, edges[:-1], edges[1:], draws])
        tables.stays = table(StayRow, [cause[order], duration[order]])
        tables.pool_of_cause = np.full(self._causes * problem.has_queue, NONE)
        tables.pool_of_cause[cause] = pools
        counter = Numbering()
        counter.count = tables.stay_pool_count = len(staying)
        for name, event in problem.events.items():
            if event.arrival is not None and not event.persistent:
                pool = counter.add("", problem.sizes.get(name))
                tables.pool_of_cause[problem.first_event + event.arrival] = pool
        tables.pool_count = counter.count

    def _fill_touched_pools(self) -> None:
        """List all the pools of stays, for the start of a path, and then each cause's."""
        problem = self._problem
        touched = Rows(3)

        def add(cause: Each, rank: Each, species: Name) -> None:
            touched.add(cause, rank, self._tables.pool_of_species[problem.species.of(species)])

        for channel in problem.reactions:
            for species in channel.stays:
                add(channel.cause, 0, species)
        if problem.stays:
            for name, event in problem.events.items():
                causes = problem.first_event + np.atleast_1d(event.number)
                numbered = zip(event.settings, problem.setting_numbers[name], strict=True)
                for setting, number in numbered:
                    if setting.target.name in problem.species:
                        cause = causes[0 if setting.rows is None else setting.rows]
                        add(cause, number, setting.target)
        rows = touched.array()[touched.array()[:, 2] != NONE]
        causes, _, pools = rows[np.lexsort((rows[:, 1], rows[:, 0]))].T
        everyone = np.arange(self._tables.stay_pool_count)
        self._tables.touched_pools = np.concatenate([everyone, pools])
        self.first_pools = len(everyone) + edges_of(np.bincount(causes, minlength=self._causes))

    def _fill_reactions(self) -> None:
        """Fill in each reaction's varying products, delay and pools."""
        problem = self._problem
        count = self._problem.first_event
        numbers = Rows(2)
        delays = np.full((2, count), NONE)
        for channel in problem.reactions:
            for _, value in channel.varying:
                numbers.add(channel.cause, self.values[value])
            if channel.delay is not None:
                delays[:, channel.cause] = self.values[channel.delay], channel.completion
        edges, (self._tables.numbers,) = numbers.by_first(count)
        pools = self.first_pools[: count + 1]
        self.has_extras = (np.diff(edges) > 0) | (delays[0] != NONE)
        if not problem.options.in_steps:  # a step looks at every pool, whatever has fired
            self.has_extras |= np.diff(pools) > 0
        for channel in problem.reactions:
            if any(name.name in problem.variables for name in channel.changes):
                self.has_extras[channel.cause] = True
        if not (problem.values or problem.channels_change_variables):  # then none has extras
            return
        shortfalls = self._shortfalls()
        has_work = np.bincount(shortfalls.causes, minlength=count) > 0
        pools_stop = np.where(has_work, pools[1:], pools[:-1])
        columns = [edges[:-1], edges[1:], *delays, pools[:-1], pools_stop]
        self._tables.extras = table(ExtraRow, [*columns, *self._only_stays(shortfalls)])
        self._tables.needs_details = bool(
            (shortfalls.amounts < 0).any()
            or self.first_pools[-1] > self.first_pools[count]  # an event sets a species with stays
            or problem.network.has_registers
            or any(event.delay is not None for event in problem.events.values())
        )

    def _shortfalls(self) -> _Shortfalls:
        """Return the stays that each firing leaves a pool short of. A completion ends its own."""
        problem = self._problem
        tables = self._tables
        if not problem.stays:
            return _Shortfalls(*np.zeros((3, 0), np.int64))
        shortfalls = Rows(3)
        for stay in problem.stays:
            shortfalls.add(stay.cause, problem.species.of(stay.species), 1)
        for channel in problem.reactions:
            varying = ((name, VARIES) for name, _ in channel.varying)
            for name, amount in (*channel.changes.items(), *varying):
                if name.name in problem.species:
                    shortfalls.add(channel.cause, problem.species.of(name), amount)
        causes, species, amounts = shortfalls.array().T
        pools = tables.pool_of_species[species]
        has_pool = pools != NONE
        pairs = (causes * tables.stay_pool_count + pools)[has_pool]
        pairs, pair_numbers = np.unique(pairs, return_inverse=True)
        shortfall = np.bincount(pair_numbers, amounts[has_pool])
        causes, pools = np.divmod(pairs[shortfall != 0], tables.stay_pool_count)
        return _Shortfalls(causes, pools, shortfall[shortfall != 0].astype(np.int64))

    def _only_stays(self, shortfalls: _Shortfalls) -> Ints:
        """Return the fields `stay` and `duration` of every reaction's row."""
        tables = self._tables
        causes, pools, shortfall = shortfalls
        only_stays = np.full((2, self._problem.first_event), NONE)
        rows = rows_of(tables.pools)[pools]
        starts_one = (shortfall == 1) & (rows.stays_stop == rows.stays_start + 1)
        starts_one &= np.bincount(causes, abs(shortfall))[causes] == 1
        stays = rows_of(tables.stays)[rows.stays_start[starts_one]]
        only_stays[:, causes[starts_one]] = stays.cause, stays.duration
        return only_stays
