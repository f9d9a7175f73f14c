"""Runs one path with a log, and rebuilds its states from that."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.arguments import whole
from gillespie_dask.errors import InputError
from gillespie_dask.expressions.vectors import groups, joined, spread
from gillespie_dask.model.network.network import READABLE
from gillespie_dask.problem.prepare.problem import NOT_COUNTED, Problem
from gillespie_dask.problem.results.outputs import ABSORBED, LOG_ENTRY, Log, Results, Termination
from gillespie_dask.runs.ensemble.checking import recorded_names
from gillespie_dask.runs.ensemble.simulation import Simulation, empty_arrays
from gillespie_dask.scheduling.planning import check_memory
from gillespie_dask.trajectories.path_values import PathValues
from gillespie_dask.trajectories.trajectory import NO_CAUSE, Trajectory
from gillespie_dask.typedefs import Ints

MAX_BYTES = 2**30


def trace(
    simulation: Simulation,
    position: tuple[int, ...],
    record: Iterable[str] | None,
    max_bytes: int,
    generator: np.random.Generator | None = None,
) -> tuple[Trajectory, Results]:
    spec, problem = simulation.spec, simulation.banks.problem
    network = spec.model.network
    flat_names = network.families.flat_names
    names = flat_names("species") if record is None else recorded_names(network, record, "record")
    section_of = network.families.section_of
    for name in names:
        if section_of(name) not in READABLE:
            raise InputError(
                f"record: a trajectory keeps species, parameters and definitions, and {name} is "
                f"none of these"
            )
    species = tuple(name for name in names if section_of(name) == "species")
    derived = tuple(name for name in names if section_of(name) != "species")
    unused_generator = deepcopy(generator) if derived else None
    if whole(max_bytes, "max_bytes", 0) > MAX_BYTES:
        check_memory(max_bytes, "a log of max_bytes", "lower max_bytes")
    log = Log(int(max_bytes) // (8 * len(species) + 16 + LOG_ENTRY.itemsize))
    positions = [np.array([place]) for place in position]
    out = empty_arrays(spec, 1, with_states=True)
    simulation.compute(positions, out, log=log, generator=generator)

    path_values = None
    if derived:
        path_values = PathValues(simulation, position, derived, log.first_time, unused_generator)
    entries = log.entries[: log.length]
    closing = int(out["termination"][0] <= ABSORBED)  # a last row, if it is known at the horizon
    # A delayed reaction is counted when it completes. Its start has a row if it uses anything up.
    idle = [np.ravel(c.cause) for c in problem.channels if c.delay is not None and not c.changes]
    entries = entries[~np.isin(entries["cause"], joined(idle))] if idle else entries
    changes = entries[entries["species"] < 0]
    numbered = np.where(problem.counted_causes == NOT_COUNTED, NO_CAUSE, problem.counted_causes)
    causes = np.append(numbered, NO_CAUSE)[changes["cause"]]  # the last is for A_STEP
    root, options = None if generator else spec.seed, spec.options
    trajectory = Trajectory(
        times=np.concatenate([[log.first_time], changes["time"], spec.times[-1:][:closing]]),
        states=_states(problem, species, log.first_counts, entries, closing),
        causes=np.concatenate([[NO_CAUSE], causes, np.full(closing, NO_CAUSE)]),
        species=species,
        reactions=flat_names("reactions"),
        event_names=flat_names("events"),
        termination=list(Termination)[out["termination"][0]],
        end_time=float(out["end_time"][0]),
        replicate=int(spec.ids[position[-1]]),
        seed=root if isinstance(root, np.random.SeedSequence) else None,
        generation=spec.generation,
        lineage=spec.lineage,
        event_count=int(out["event_count"][0]),
        calendar=network.calendar,
        method=options.method,
        accuracy=options.accuracy,
        path_values=path_values,
    )
    return trajectory, out


def _states(
    problem: Problem, species: tuple[str, ...], counts: Ints, entries: NDArray[Any], closing: int
) -> Ints:
    """The initial counts and each row's changes, summed."""
    opens, column_of = entries["species"] < 0, np.full(problem.species.count, -1)
    column_of[problem.network.families.numbers(species, problem.species)] = range(len(species))
    states = np.zeros((1 + opens.sum() + closing, len(species)), np.int64)
    states[0, column_of[column_of >= 0]] = counts[column_of >= 0]

    causes, families = entries["cause"][opens], np.full((2, len(problem.counted_causes) + 1), -1)
    for place, channel in enumerate(problem.reactions):
        families[0, channel.cause] = place
        families[1, channel.cause] = np.arange(channel.size) if channel.size else 0
    for steps in groups(families[0, causes]):
        place, rows = families[0, causes[steps[0]]], families[1, causes[steps]]
        for name, change in problem.reactions[place].changes.items() if place >= 0 else ():
            own = spread(column_of[problem.species.of(name)], problem.reactions[place].size)[rows]
            states[1 + steps[own >= 0], own[own >= 0]] = change

    assigned = ~opens & (column_of[entries["species"]] >= 0)
    cells = opens.cumsum()[assigned], column_of[entries["species"][assigned]]
    np.add.at(states, cells, entries["change"][assigned])
    return np.cumsum(states, axis=0, out=states)
