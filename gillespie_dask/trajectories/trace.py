"""Runs one path with a log, and rebuilds its states from that."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.arguments import whole
from gillespie_dask.errors import InputError
from gillespie_dask.expressions.vectors import joined, spread
from gillespie_dask.model.expansion.names import state_names
from gillespie_dask.model.network.network import READABLE, Network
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
    names = state_names(network) if record is None else recorded_names(network, record, "record")
    section_of = network.families.section_of
    for name in names:
        if section_of(name) not in READABLE:
            raise InputError(
                f"record: a trajectory keeps species, variables, parameters and definitions, and "
                f"{name} is none of these"
            )
    species = tuple(name for name in names if section_of(name) == "species")
    derived = tuple(name for name in names if section_of(name) != "species")
    unused_generator = deepcopy(generator) if derived else None
    if whole(max_bytes, "max_bytes", 0) > MAX_BYTES:
        check_memory(max_bytes, "a log of max_bytes", "lower max_bytes")
    log = Log(int(max_bytes) // (8 * len(names) + 16 + LOG_ENTRY.itemsize))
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
    opens_row = entries["species"] < 0
    opening = entries if opens_row.all() else entries[opens_row]
    counted = problem.counted_causes
    if network.variables:
        counted = _declared_numbers(network)[counted]
    numbered = np.where(problem.counted_causes == NOT_COUNTED, NO_CAUSE, counted)
    causes = np.append(numbered, NO_CAUSE)[opening["cause"]]  # the last is for A_STEP
    root = None if generator else spec.seed
    options = spec.options
    trajectory = Trajectory(
        times=np.concatenate([[log.first_time], opening["time"], spec.times[-1:][:closing_rows]]),
        states=_states(problem, species, log.first_counts, entries, opening, closing_rows),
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
        variables=tuple(filter(network.is_variable, derived)),
        continuous=network.continuous,
    )
    return trajectory, out


def _declared_numbers(network: Network) -> Ints:
    """Number the reactions and events again, without the hidden reactions that move variables."""
    families = network.families
    numberings = network.numbering("reactions"), network.numbering("events")
    declared = families.flat_names("reactions") + families.flat_names("events")
    numbers = np.full(sum(numbering.count for numbering in numberings) + 1, NO_CAUSE)
    old_numbers = families.numbers(declared, *numberings)
    numbers[old_numbers] = range(len(declared))
    return numbers


def _states(
    problem: Problem,
    species: tuple[str, ...],
    counts: Ints,
    entries: NDArray[Any],
    opening: NDArray[Any],
    closing_rows: int,
) -> Ints:
    """Return the counts in each row, by adding the logged changes to the initial `counts`.

    An entry with no species opens a row. Those that follow it are changes to single species.
    `opening` has only the former.
    """
    column_of = np.full(problem.species.count, -1)
    column_of[problem.network.families.numbers(species, problem.species)] = range(len(species))
    states = np.zeros((1 + len(opening) + closing_rows, len(species)), np.int64)
    states[0, column_of[column_of >= 0]] = counts[column_of >= 0]

    causes = opening["cause"].astype(np.intp)
    has_occurred = np.zeros(len(problem.counted_causes) + 1, bool)  # the last is for A_STEP
    has_occurred[causes] = True
    fixed = _fixed_changes(problem, has_occurred, column_of, len(species))
    row_of = has_occurred.cumsum() - 1
    # Under its default mode, `take` would fill a copy of the output first.
    np.take(fixed, row_of[causes], axis=0, out=states[1 : 1 + len(causes)], mode="clip")

    places = np.flatnonzero(entries["species"] >= 0)
    rows = places - np.arange(len(places))  # as many as the entries before it that open one
    columns = column_of[entries["species"][places]]
    is_recorded = columns >= 0
    cells = rows[is_recorded], columns[is_recorded]
    np.add.at(states, cells, entries["change"][places[is_recorded]])
    return np.cumsum(states, axis=0, out=states)


def _fixed_changes(
    problem: Problem, has_occurred: NDArray[np.bool_], column_of: Ints, width: int
) -> Ints:
    """Return a row for each cause that has occurred, with what it always adds to each column."""
    row_of = has_occurred.cumsum() - 1
    fixed = np.zeros((has_occurred.sum(), width), np.int64)
    for channel in problem.reactions:
        causes = np.ravel(channel.cause)
        if not has_occurred[causes].any():
            continue
        for name, change in channel.changes.items():
            if name.name not in problem.species:  # it is continuous
                continue
            columns = spread(column_of[problem.species.of(name)], channel.size)
            is_wanted = has_occurred[causes] & (columns >= 0)
            fixed[row_of[causes[is_wanted]], columns[is_wanted]] = change
    return fixed
