"""Checks the arguments of an ensemble."""

from collections import defaultdict
from typing import Any

import numpy as np

from gillespie_dask import arguments
from gillespie_dask.dates import in_days
from gillespie_dask.dates.recognition import refuse_written_date
from gillespie_dask.engines.choice import choose_accuracy, choose_method
from gillespie_dask.engines.methods import METHODS
from gillespie_dask.errors import InputError, InputTypeError, ModelError, brief
from gillespie_dask.expressions.trees import Expr
from gillespie_dask.model.expansion.binder import Binder
from gillespie_dask.model.expansion.names import recorded_by_default, resolve_names
from gillespie_dask.model.model import Model, as_declared, with_entries
from gillespie_dask.model.network.network import READABLE, Network
from gillespie_dask.model.schema import at, listed
from gillespie_dask.problem.inputs.given_states import GivenStates, check_horizon
from gillespie_dask.problem.inputs.inputs import blamed_on, gather_inputs
from gillespie_dask.problem.inputs.posteriors import Draws, fits_behind, sort_given
from gillespie_dask.problem.inputs.reuse import refuse_reuse
from gillespie_dask.problem.options import HYBRID, MEAN_FIELD, Accuracy, Limits, Options, Recorded
from gillespie_dask.problem.results.report_intervals import report_intervals
from gillespie_dask.problem.spec import Spec
from gillespie_dask.problem.state.grid import StepGrid
from gillespie_dask.runs.ensemble.continuous import continuous_species, model_to_run
from gillespie_dask.runs.ensemble.inheriting import (
    follow_continuous_species,
    inherited_method,
    lineage_of,
    naming_inherited,
)

_RECORDED = ("species", "reactions", "definitions", "events")


def make_spec(
    model: Model,
    *,
    times: Any,
    replicates: Any = None,
    seed: Any = None,
    t_start: Any = None,
    start: Any = None,
    parameters: Any = None,
    initial: Any = None,
    sweep: Any = None,
    record: Any = None,
    peaks: Any = None,
    stop_when: Any = None,
    method: str = "auto",
    dt: Any = None,
    tolerance: Any = None,
    continuous: Any = None,
    atol: float | None = None,
    reports_means: bool = False,
    default_replicates: int | None = None,
    sweeps_draws: bool = False,
    cuts_steps: bool = False,
    for_particles: bool = False,
    **limits: Any,
) -> Spec:
    """Check the arguments of `Ensemble`, and some that only the package itself passes.

    `default_replicates` serves where neither states nor a posterior give a number. With
    `sweeps_draws`, which suits a result that has no noise, a posterior's draws keep their dims.
    With `cuts_steps`, as for the times of data, a time between two binomial steps cuts one.
    With `for_particles` the replicates are filters, whose particles begin in all of the states.
    """
    if not isinstance(model, Model):
        raise InputTypeError(f"model must come from gd.Model or gd.load, got {brief(model)}")
    asked_method = method
    declared = as_declared(model).network
    asked = Accuracy(dt, tolerance, atol, continuous_species(declared, continuous))
    fits = fits_behind(sweep, parameters, initial)
    method, accuracy = inherited_method(start, asked_method, asked, fits)
    source = "posterior" if start is None else "states"
    with naming_inherited(asked_method, method, accuracy, source):
        accuracy = accuracy._replace(continuous=continuous_species(declared, accuracy.continuous))
        model = model_to_run(model, method, accuracy, None)
    network = model.network
    states = None
    given = sort_given(network, sweep, parameters, initial)
    draws = Draws(network, given)
    if replicates is None and (start is None or for_particles):
        replicates = draws.count or default_replicates
        if replicates is None and method == MEAN_FIELD:
            replicates = 1  # all of its paths are the same
    if start is None:
        if replicates is None:
            raise InputTypeError("replicates is missing; give their number, as in replicates=100")
        ids = arguments.check_replicates(replicates)
    elif t_start is None:
        with blamed_on("start"):
            states = GivenStates(
                start,
                model,
                replicates,
                may_round=follow_continuous_species(start),
                for_particles=for_particles,
            )
        ids = states.ids
    else:
        raise InputError("each state starts at its own time, so give start or t_start, not both")
    if not sweeps_draws:
        given = draws.by_replicate(ids, states)
    with at("stop_when"):
        refuse_written_date(_with_days(network, stop_when))
    stop = parse_stop(network, stop_when)
    inputs, start, entries = gather_inputs(network, ids, states, given, stop)
    if entries or network.continuous:
        model = with_entries(as_declared(model), entries) if entries else model
        model = model_to_run(model, method, accuracy, inputs.items)
        network = model.network
        stop = parse_stop(network, stop_when)
    if states and start:
        with blamed_on("start"):
            start = states.with_stages(start, network)
    with blamed_on("times"):
        times = in_days(times, network.calendar)
    if start is None:
        t_start = in_days(t_start, network.calendar)
        t_start = 0.0 if t_start is None else arguments.finite(t_start, "t_start")
        times = arguments.check_times(times, t_start)
    else:
        t_start = float(start.handover.time.min())
        times = arguments.check_times(times, -np.inf)
        check_horizon(start, times)
    is_swept = any(len(labels) > 1 for labels in inputs.points.values())
    with naming_inherited(asked_method, method, accuracy, source):
        chosen = choose_method(model, method, compared=is_swept, smooth_inputs=inputs.move_smoothly)
        accuracy = choose_accuracy(chosen if chosen == HYBRID else method, accuracy)
    options = Options(
        recorded=make_recorded(network, record, peaks),
        stop=stop,
        limits=_limits(limits),
        method=chosen,
        revision=METHODS[chosen].revision,
        accuracy=accuracy,
        reports_means=reports_means,
    )
    seed = arguments.check_seed(seed, len(ids))
    lineage = lineage_of(options, t_start, states, fits)
    spec = Spec(model, options, times, t_start, ids, seed, inputs, stop_when, start, lineage)
    refuse_reuse(seed, ids, spec.generation, lineage.stream_start, given._asdict())
    if spec.grid:
        # A forecast goes on from such a time, and its own times are apt to be as irregular.
        may_cut = cuts_steps or (start is not None and not spec.grid.divides(start.handover.time))
        with naming_inherited(asked_method, method, accuracy, source):
            spec.grid.check(t_start, times, options.limits.max_interval_events, may_cut=may_cut)
            if not may_cut:
                _check_beginnings(spec, spec.grid)
    return spec


def _check_beginnings(spec: Spec, grid: StepGrid) -> None:
    """Refuse a report that begins within a step: to cut that step would change the path."""
    if not spec.options.recorded.observation:
        return
    beginnings = np.setdiff1d(report_intervals(spec).halts, spec.times)
    within = beginnings[grid.position(beginnings) % 1 != 0]
    if len(within):
        raise InputError(
            f"a report counts firings from time {within[0]:.12g}, which falls between two steps of "
            f"dt = {grid.dt:.12g}; make each 'over' a whole number of steps"
        )


def _limits(given: dict[str, Any]) -> Limits:
    """Check the limits on events. One that is off by default may be None or 0."""
    checked: dict[str, Any] = {}
    for name, value in given.items():
        optional = Limits._field_defaults[name] is None
        if value is not None or not optional:
            checked[name] = arguments.whole(value, name, 0 if optional else 1)
    return Limits(**checked)


def parse_stop(network: Network, text: Any) -> Expr | None:
    """Return the expression for a `stop_when`, or None if there is none."""
    if text is None:
        return None
    if not isinstance(text, str):
        raise InputTypeError(f"stop_when must be a condition such as 'I == 0', got {brief(text)}")
    names = [name for section in READABLE for name in network.families.declared(section)]
    binder = Binder(network.axes, names)
    try:
        return binder.expression(_with_days(network, text))
    except ModelError as error:
        raise InputError(f"stop_when: {error}") from None


def _with_days(network: Network, text: Any) -> Any:
    """Return an expression's text with its dates turned into times, if there is a calendar."""
    calendar = network.calendar
    return calendar.in_expression(text) if calendar and isinstance(text, str) else text


def make_recorded(network: Network, record: Any, peaks: Any) -> Recorded:
    """Check `record` and `peaks`, and sort their names by the output that holds them."""
    key = None if record is None else _texts(record), _texts(peaks)
    return network.remembered("recorded", key, lambda: _sorted_by_output(network, *key))


def _sorted_by_output(network: Network, record: list[str] | None, peaks: list[str]) -> Recorded:
    chosen = (
        recorded_by_default(network)
        if record is None
        else recorded_names(network, record, "record")
    )
    tracked = recorded_names(network, peaks, "peaks")
    section_of = network.families.section_of
    fired = [name for name in chosen if section_of(name) == "reactions"] if network.flowing else []
    flowing = {
        fired[place]
        for family, places in network.families.locate(fired)
        if family.name in network.flowing
        for place in np.atleast_1d(places).tolist()
    }
    by_section = defaultdict(list)
    for name in chosen:
        section = section_of(name)
        # The value of a parameter or a variable is sampled just as a definition's is, and so are
        # the firings of a reaction that flows, which are real numbers too.
        is_real = section == "parameters" or name in flowing
        by_section["definitions" if is_real else section].append(name)
        if section == "events":  # whose firings are counted with those of the reactions
            by_section["reactions"].append(name)
    for name in tracked:
        if section_of(name) not in ("species", "definitions") and not network.is_variable(name):
            raise InputError(f"peaks: {name} is neither a species nor a definition, nor a variable")
    species, counted, definitions, events = (tuple(by_section[section]) for section in _RECORDED)
    return Recorded(
        species, counted, definitions, events, tracked, tuple(by_section["observations"])
    )


def recorded_names(network: Network, names: Any, argument: str) -> tuple[str, ...]:
    """Return the names that an argument selects. An error names the `argument`."""
    with blamed_on(argument):
        return resolve_names(network, _texts(names))


def _texts(names: Any) -> list[str]:
    return [str(name) for name in listed(names)]
