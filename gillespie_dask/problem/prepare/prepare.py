"""Turns a network into a `Problem`, in which all that happens at set times is a parameter."""

import sys
from collections.abc import Collection, Mapping
from typing import NamedTuple

from gillespie_dask.errors import InputError
from gillespie_dask.expressions.trees import TIME, ZERO, Call, Expr, Initial, Name, Number, names_in
from gillespie_dask.model.expansion.dividing import in_terms_of
from gillespie_dask.model.expansion.stages import PACE
from gillespie_dask.model.network.axes import array_of
from gillespie_dask.model.network.families import Numbering, Sizes
from gillespie_dask.model.network.network import (
    Network,
    Parameter,
    Steps,
    Timed,
    in_dependency_order,
    reachable,
    readers,
)
from gillespie_dask.model.network.series import Lines, TimeSeries
from gillespie_dask.model.network.start import formulas_of
from gillespie_dask.problem.options import Options
from gillespie_dask.problem.prepare.actions import Actions
from gillespie_dask.problem.prepare.chance import Chance
from gillespie_dask.problem.prepare.clock import Clock
from gillespie_dask.problem.prepare.continuous.equations import EquationMaker, with_sharp_rules
from gillespie_dask.problem.prepare.continuous.limit import Limit
from gillespie_dask.problem.prepare.events import SET_AT, SET_TO, Events
from gillespie_dask.problem.prepare.flows import Care
from gillespie_dask.problem.prepare.problem import Change, Problem, hidden_name, meaning_of
from gillespie_dask.problem.prepare.pruning import Zeros, live_reactions
from gillespie_dask.problem.prepare.rounding import Repairs

NEVER = -sys.float_info.max  # finite, since it stands in an expression


class Structure(NamedTuple):
    """All that preparing knows of a run's inputs. Runs that agree in this share a problem."""

    formulas: tuple[tuple[str, Parameter], ...]  # the parameters that are not plain numbers
    overridden: tuple[str, ...]  # definitions that an input has turned into parameters
    zeros: Zeros
    negative: frozenset[str]  # names that are given a value below 0
    already_set: frozenset[str]  # parameters that were set before the start
    irregular: tuple[tuple[str, Care], ...] = ()  # see flows.py; it goes by the undivided network
    walking: frozenset[str] = frozenset()  # parameters that a filter changes; see start/walking.py


def changing_parameters(
    network: Network, parameters: Mapping[str, Parameter], walking: Collection[str] = ()
) -> tuple[set[str], dict[str, Expr]]:
    """Return the parameters that steps, events or a walk change, and the formulas of *followers*.

    A follower is a parameter whose formula reads one that changes.
    """
    changing = {
        name
        for name, source in parameters.items()
        if isinstance(source, Steps | TimeSeries) or name in network.assigned or name in walking
    }
    formulas = in_dependency_order(
        {name: formula for name, formula in parameters.items() if isinstance(formula, Name | Call)}
    )
    moving = readers(changing, formulas)
    followers = {
        name: formula
        for name, formula in formulas.items()
        if not moving.isdisjoint(names_in(formula))
    }
    return changing - set(followers), followers


def given_value(definition: str) -> str:
    """Return the name of the parameter that holds an input's value for a definition."""
    return hidden_name("given", definition)


def definitions_with(
    network: Network, overridden: Collection[str], sizes: Sizes
) -> dict[str, Expr]:
    """Return the definitions, of which each overridden one just reads its given value."""
    given = {name: sizes.declare(given_value(name), sizes.get(name)) for name in overridden}
    return network.definitions | given


def driving_names(network: Network, definitions: Mapping[str, Expr]) -> set[str]:
    """Return all the names that the rates and the triggers read."""
    rules = [
        reaction.propensity
        for reaction in network.reactions.values()
        if isinstance(reaction.propensity, Expr)
    ]
    rules += [event.when for event in network.events.values() if event.when is not None]
    return reachable({name for rule in rules for name in names_in(rule)}, definitions)


def prepare(network: Network, structure: Structure, options: Options) -> Problem:
    """Return the problem that engines run, for inputs of this structure and these options."""
    sizes = Sizes(network.families.sizes)
    names = map(given_value, structure.overridden)
    parameters: dict[str, Parameter] = dict.fromkeys([*network.parameters, *names], ZERO)
    parameters |= structure.formulas
    lines, pieces = linear_as_formulas(parameters, sizes)
    parameters |= lines | pieces
    changing, followers = changing_parameters(network, parameters, structure.walking)
    definitions = in_dependency_order(
        followers | definitions_with(network, structure.overridden, sizes)
    )
    moving = readers({*changing, *followers, *network.species, TIME.name}, definitions)
    limit = Limit(network, definitions) if options.integrates else None
    integrated = limit.moving if limit else ()
    clock = Clock(moving, sizes, searches=not options.in_plain_steps, integrated=integrated)
    _schedule(clock, network, parameters)
    stop = options.stop and in_terms_of(network, options.stop)
    if limit:
        network = with_sharp_rules(network, limit, options)
        stop = stop and limit.sharp(stop)
    settable = (network.assigned | structure.already_set) - network.variable_families
    for name in [name for name in parameters if name in settable]:
        first = Initial(TIME) if isinstance(parameters[name], Initial) else Number(NEVER)
        is_set = Call(">", (clock.parameter(first, name, SET_AT), Number(NEVER)))
        if name in followers:
            set_to = clock.parameter(ZERO, name, SET_TO)
            definitions[name] = Call("if", (is_set, set_to, followers[name]))

    # Reactions that cannot fire keep their breakpoints, so dropping them changes no path.
    propensities = {name: reaction.propensity for name, reaction in network.reactions.items()}
    driving = driving_names(network, definitions)
    thinned = False
    for name, formula in definitions.items():
        if name.startswith(PACE):
            stay = array_of(meaning_of(name))
            clock.require_constant(
                [formula], f"to be run as a reaction with a rate, the waits of {stay}"
            )
        definitions[name] = clock.define(name, formula, drives_paths=name in driving)
    for name, propensity in propensities.items():
        if TIME.name in driving and isinstance(propensity, Expr):
            propensities[name] = smooth_part = clock.without_jumps(propensity)
            thinned |= clock.is_smooth(smooth_part)
    chance = Chance(sizes)
    live = live_reactions(network, structure.zeros)
    if limit:
        maker = EquationMaker(network, limit, clock, propensities, definitions, live)
        live = {name: rows for name, rows in live.items() if name not in network.flowing}
        definitions = {name: limit.sharp(formula) for name, formula in definitions.items()}
        for name in live:
            if isinstance(propensity := propensities[name], Expr):
                propensities[name] = limit.sharp(propensity)
    actions = Actions(network, chance, live)
    events = Events(network, sizes, clock, chance, followers)
    event_actions = events.actions()
    definitions |= in_dependency_order(events.named_draws)

    non_followers = {name: source for name, source in parameters.items() if name not in followers}
    variables = network.variable_families
    steady = {name: source for name, source in non_followers.items() if name not in variables}
    negative = structure.negative | (variables - network.amounts)
    repairs = Repairs(network.species, steady, settable, negative, definitions, sizes)
    reactions = {name: actions.live_part(name, propensities[name]) for name in live}
    channels = [
        actions.channel(name, reaction, repairs.of(reaction.propensity))
        for name, reaction in reactions.items()
    ]
    if options.in_plain_steps:
        conditions = [*(event.when for event in event_actions.values()), stop or ZERO]
        thinned |= any(map(clock.is_smooth, conditions))
    elif options.in_steps:
        stop = stop and clock.without_jumps(stop)  # which spares a search in every step
    elif not limit:
        _refuse_smooth_peaks(network, clock, options)
    is_integrated = bool(limit and stop and limit.moves(stop))
    return Problem(
        network=network,
        options=options,
        sizes=sizes,
        parameters=Numbering.in_turn([*non_followers, *clock.hidden, *repairs.parameters], sizes),
        definitions=definitions,
        followers=tuple(followers),
        channels=tuple(channels),
        events={name: repairs.keeping_sizes(event) for name, event in event_actions.items()},
        completions=actions.completions,
        stays=actions.stays,
        draws=tuple(chance.draws),
        values=tuple(chance.values),
        stop=stop,
        switches=clock.switches,
        watched=() if options.in_plain_steps else _watched(clock, None if is_integrated else stop),
        changing=frozenset(changing | set(clock.hidden) | repairs.changing),
        thinned=thinned and not limit,
        hidden=pieces | clock.hidden | repairs.parameters,
        timetable=tuple(clock.timetable),
        irregular=dict(structure.irregular),
        equations=maker.equations(channels, event_actions, stop) if limit else None,
    )


def _schedule(clock: Clock, network: Network, parameters: Mapping[str, Parameter]) -> None:
    """Put the steps of parameters, and the breakpoints of callables, into the timetable."""
    for name, source in parameters.items():
        if isinstance(source, Steps):
            clock.require_constant(formulas_of(source), f"the steps of {name}")
            for time, value in zip(source.times, source.values, strict=True):
                clock.timetable.append(Change(time, name, value))
    timed = [callback for callback in network.callbacks if isinstance(callback, Timed)]
    if breakpoints := sorted({time for callback in timed for time in callback.breakpoints}):
        clock.mark([Number(time) for time in breakpoints], "")


def _refuse_smooth_peaks(network: Network, clock: Clock, options: Options) -> None:
    for name, _ in network.families.locate(options.recorded.tracked):
        if name.name in clock.smooth:
            raise InputError(
                f"peaks: {name.name} reads time, so its maximum can fall between events; "
                f"record it on a grid, or give what changes with time as steps"
            )


def _watched(clock: Clock, stop: Expr | None) -> tuple[Expr, ...]:
    """Return the conditions on time whose next change an engine must search for."""
    watched = list(clock.switches.values())
    if stop is not None and clock.is_smooth(stop):
        watched.append(Call("!=", (stop, ZERO)))
    return tuple(watched)


def linear_as_formulas(
    parameters: Mapping[str, Parameter], sizes: Sizes
) -> tuple[dict[str, Parameter], dict[str, Parameter]]:
    """Return a formula in time for each linear series, and the stepped parameters it reads."""
    formulas: dict[str, Parameter] = {}
    pieces: dict[str, Parameter] = {}
    for name, source in parameters.items():
        if isinstance(source, TimeSeries) and source.linear:
            names = [hidden_name(role, name) for role in Lines._fields]
            pieces |= zip(
                names, (TimeSeries(source.begins, levels) for levels in source.lines), strict=True
            )
            since = Name(names[0])  # which all the elements of a family share
            start, end, slope = (sizes.declare(piece, sizes.get(name)) for piece in names[1:])
            elapsed = Call("+", (TIME, Call("neg", (since,))))
            line = Call("+", (start, Call("*", (slope, elapsed))))
            # Rounding must not take a value past those of its rows, as to just below zero.
            floored = Call("max", (line, Call("min", (start, end))))
            formulas[name] = Call("min", (floored, Call("max", (start, end))))
    return formulas, pieces
