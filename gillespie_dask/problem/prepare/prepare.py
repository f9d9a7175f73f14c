"""A network to a `Problem`: steps, timed events and conditions on time become parameters."""

import sys
from collections.abc import Collection, Mapping
from typing import NamedTuple

from gillespie_dask.errors import InputError
from gillespie_dask.expressions.trees import TIME, ZERO, Call, Expr, Initial, Name, Number, names_in
from gillespie_dask.model.expansion.dividing import in_terms_of
from gillespie_dask.model.network.families import Numbering, Sizes
from gillespie_dask.model.network.network import (
    Network,
    Parameter,
    Steps,
    Timed,
    dependency_order,
    reachable,
    readers,
)
from gillespie_dask.model.network.series import TimeSeries
from gillespie_dask.model.network.start import formulas_of
from gillespie_dask.problem.options import Options
from gillespie_dask.problem.prepare.actions import Actions
from gillespie_dask.problem.prepare.chance import Chance
from gillespie_dask.problem.prepare.clock import Clock
from gillespie_dask.problem.prepare.events import SET_AT, SET_TO, Events
from gillespie_dask.problem.prepare.flows import Care
from gillespie_dask.problem.prepare.problem import Change, Problem, hidden_name
from gillespie_dask.problem.prepare.pruning import Zeros, live_reactions
from gillespie_dask.problem.prepare.rounding import Repairs
from gillespie_dask.problem.prepare.series import linear_as_formulas

NEVER = -sys.float_info.max  # finite, since it stands in an expression


class Structure(NamedTuple):
    """All that preparing knows of a run's inputs. Runs that agree in this share a problem."""

    formulas: tuple[tuple[str, Parameter], ...]  # the parameters that are not plain numbers
    overridden: tuple[str, ...]  # definitions that an input has turned into parameters
    zeros: Zeros
    negative: frozenset[str]  # names that are given a value below 0
    already_set: frozenset[str]  # parameters that were set before the start
    irregular: tuple[tuple[str, Care], ...] = ()  # see flows.py; it goes by the undivided network


def changing_parameters(
    network: Network, parameters: Mapping[str, Parameter]
) -> tuple[set[str], dict[str, Expr]]:
    """The parameters that steps or events change, and the formulas of those that follow them."""
    changing = {
        name
        for name, source in parameters.items()
        if isinstance(source, Steps | TimeSeries) or name in network.assigned
    }
    formulas = _in_order({n: f for n, f in parameters.items() if isinstance(f, Name | Call)})
    moving = readers(changing, formulas)
    followers = {n: f for n, f in formulas.items() if not moving.isdisjoint(names_in(f))}
    return changing - set(followers), followers


def given_value(definition: str) -> str:
    """The parameter that holds the value of a definition which an input overrides."""
    return hidden_name("given", definition)


def definitions_with(
    network: Network, overridden: Collection[str], sizes: Sizes
) -> dict[str, Expr]:
    given = {name: sizes.declare(given_value(name), sizes.get(name)) for name in overridden}
    return network.definitions | given


def driving_names(network: Network, definitions: Mapping[str, Expr]) -> set[str]:
    """All that the rates and the triggers read."""
    rules = [r.propensity for r in network.reactions.values() if isinstance(r.propensity, Expr)]
    rules += [event.when for event in network.events.values() if event.when is not None]
    return reachable({name for rule in rules for name in names_in(rule)}, definitions)


def prepare(network: Network, structure: Structure, options: Options) -> Problem:
    sizes, names = Sizes(network.families.sizes), map(given_value, structure.overridden)
    parameters: dict[str, Parameter] = dict.fromkeys([*network.parameters, *names], ZERO)
    parameters |= structure.formulas
    lines, pieces = linear_as_formulas(parameters, sizes)
    parameters |= lines | pieces
    changing, followers = changing_parameters(network, parameters)
    definitions = _in_order(followers | definitions_with(network, structure.overridden, sizes))
    moving = readers({*changing, *followers, *network.species, TIME.name}, definitions)
    clock = Clock(moving, sizes, searches=not options.in_plain_steps)
    _schedule(clock, network, parameters)
    settable = network.assigned | structure.already_set
    for name in [name for name in parameters if name in settable]:
        first = Initial(TIME) if isinstance(parameters[name], Initial) else Number(NEVER)
        is_set = Call(">", (clock.parameter(first, name, SET_AT), Number(NEVER)))
        if name in followers:
            set_to = clock.parameter(ZERO, name, SET_TO)
            definitions[name] = Call("if", (is_set, set_to, followers[name]))

    # Reactions that cannot fire keep their breakpoints, so dropping them changes no path.
    propensities = {name: reaction.propensity for name, reaction in network.reactions.items()}
    driving, thinned = driving_names(network, definitions), False
    for name, formula in definitions.items():
        definitions[name] = clock.define(name, formula, drives_paths=name in driving)
    for name, propensity in propensities.items():
        if TIME.name in driving and isinstance(propensity, Expr):
            propensities[name] = smooth_part = clock.without_jumps(propensity)
            thinned |= clock.is_smooth(smooth_part)
    chance, live = Chance(sizes), live_reactions(network, structure.zeros)
    actions = Actions(network, chance, live)
    events = Events(network, sizes, clock, chance, followers)
    fired = events.actions()
    definitions |= _in_order(events.named_draws)

    own = {name: source for name, source in parameters.items() if name not in followers}
    repairs = Repairs(network.species, own, settable, structure.negative, definitions, sizes)
    reactions = {name: actions.live_part(name, propensities[name]) for name in live}
    channels = [actions.channel(n, r, repairs.of(r.propensity)) for n, r in reactions.items()]
    stop = options.stop and in_terms_of(network, options.stop)
    if options.in_plain_steps:
        conditions = [*(event.when for event in fired.values()), stop or ZERO]
        thinned |= any(map(clock.is_smooth, conditions))
    elif options.in_steps:
        stop = stop and clock.without_jumps(stop)  # which spares a search in every step
    else:
        _refuse_smooth_peaks(network, clock, options)
    return Problem(
        network=network,
        options=options,
        sizes=sizes,
        parameters=Numbering.in_turn([*own, *clock.hidden, *repairs.parameters], sizes),
        definitions=definitions,
        followers=tuple(followers),
        channels=tuple(channels),
        events={name: repairs.keeping_sizes(event) for name, event in fired.items()},
        completions=actions.completions,
        stays=actions.stays,
        draws=tuple(chance.draws),
        values=tuple(chance.values),
        stop=stop,
        switches=clock.switches,
        watched=() if options.in_plain_steps else _watched(clock, stop),
        changing=frozenset(changing | set(clock.hidden) | repairs.changing),
        thinned=thinned,
        hidden=pieces | clock.hidden | repairs.parameters,
        timetable=tuple(clock.timetable),
        irregular=dict(structure.irregular),
    )


def _schedule(clock: Clock, network: Network, parameters: Mapping[str, Parameter]) -> None:
    for name, source in parameters.items():
        if isinstance(source, Steps):
            clock.require_constant(formulas_of(source), f"the steps of {name}")
            clock.timetable += map(Change, source.times, [name] * len(source.times), source.values)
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
    watched = list(clock.switches.values())
    if stop is not None and clock.is_smooth(stop):
        watched.append(Call("!=", (stop, ZERO)))
    return tuple(watched)


def _in_order(formulas: Mapping[str, Expr]) -> dict[str, Expr]:
    order = dependency_order({name: names_in(formula) for name, formula in formulas.items()})
    return {name: formulas[name] for name in order}
