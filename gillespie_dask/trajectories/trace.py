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
    """Run the path at `position`, and return its trajectory and its row of ensemble results."""
    spec = simulation.spec
    problem = simulation.banks.problem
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
    closing_rows = int(
        out["termination"][0] <= ABSORBED
    )  # a last row, if it is known at the horizon
    # A delayed reaction is counted when it completes. Its start has a row if it uses anything up.
    idle = [
        np.ravel(channel.cause)
        for channel in problem.channels
        if channel.delay is not None and not channel.changes
    ]
    if idle:
        entries = entries[~np.isin(entries["cause"], joined(idle))]
    changes = entries[entries["species"] < 0]
    numbered = np.where(problem.counted_causes == NOT_COUNTED, NO_CAUSE, problem.counted_causes)
    causes = np.append(numbered, NO_CAUSE)[changes["cause"]]  # the last is for A_STEP
    root = None if generator else spec.seed
    options = spec.options
    trajectory = Trajectory(
        times=np.concatenate([[log.first_time], changes["time"], spec.times[-1:][:closing_rows]]),
        states=_states(problem, species, log.first_counts, entries, closing_rows),
        causes=np.concatenate([[NO_CAUSE], causes, np.full(closing_rows, NO_CAUSE)]),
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
    problem: Problem,
    species: tuple[str, ...],
    counts: Ints,
    entries: NDArray[Any],
    closing_rows: int,
) -> Ints:
    """Return the counts in each row, by adding the logged changes to the initial `counts`.

    An entry with no species opens a row. Those that follow it are changes to single species.
    """
    opens_row = entries["species"] < 0
    column_of = np.full(problem.species.count, -1)
    column_of[problem.network.families.numbers(species, problem.species)] = range(len(species))
    states = np.zeros((1 + opens_row.sum() + closing_rows, len(species)), np.int64)
    states[0, column_of[column_of >= 0]] = counts[column_of >= 0]

    causes = entries["cause"][opens_row]
    # For each cause: its family of reactions, and which member of that family it is.
    family_of = np.full(len(problem.counted_causes) + 1, -1)
    member_of = family_of.copy()
    for family, channel in enumerate(problem.reactions):
        family_of[channel.cause] = family
        member_of[channel.cause] = np.arange(channel.size) if channel.size else 0
    for steps in groups(family_of[causes]):
        family = family_of[causes[steps[0]]]
        if family < 0:
            continue
        channel = problem.reactions[family]
        members = member_of[causes[steps]]
        for name, change in channel.changes.items():
            columns = spread(column_of[problem.species.of(name)], channel.size)[members]
            is_recorded = columns >= 0
            states[1 + steps[is_recorded], columns[is_recorded]] = change

    assigned = ~opens_row & (column_of[entries["species"]] >= 0)
    cells = opens_row.cumsum()[assigned], column_of[entries["species"][assigned]]
    np.add.at(states, cells, entries["change"][assigned])
    return np.cumsum(states, axis=0, out=states)
