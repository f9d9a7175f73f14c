"""Takes a swarm through a filter, in which each member is a particle with values of its own."""

import math
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.distributions.streams import first_streams
from gillespie_dask.engines.blocks import Owners
from gillespie_dask.engines.choice import choose_engine, needs_writing_out
from gillespie_dask.engines.methods import engine_for, filter_for
from gillespie_dask.engines.spares import Spares
from gillespie_dask.errors import InputError
from gillespie_dask.inference.likelihoods.filters.block_walks import (
    BlockWalk,
    Shares,
    blocks_of_numbers,
)
from gillespie_dask.inference.likelihoods.filters.panels import unit_filters
from gillespie_dask.inference.likelihoods.filters.spec import FilterSpec
from gillespie_dask.inference.likelihoods.joint_limits import JointLimits
from gillespie_dask.inference.likelihoods.settable import Settable
from gillespie_dask.inference.likelihoods.swarms import (
    Passed,
    Piece,
    Swarm,
    numbers_by_name,
    walk_in_turn,
)
from gillespie_dask.model.display import one_line
from gillespie_dask.model.network.axes import Axes
from gillespie_dask.model.network.network import Network
from gillespie_dask.model.network.units import NONE
from gillespie_dask.problem.failures.faults import Fault
from gillespie_dask.problem.start.walking import WalkingBanks
from gillespie_dask.problem.state.walks import (
    LONGEST_STEP,
    STAYS,
    Allows,
    Walk,
    allowed_sources,
    drift_of,
    random_steps,
    stepped,
)
from gillespie_dask.runs.ensemble.pending_memory import PARTICLES
from gillespie_dask.scheduling.planning import check_memory
from gillespie_dask.scheduling.threads import spare_threads
from gillespie_dask.typedefs import Checkpoint, Floats, Ints

_DEEPEST_TERM = 40.0
_CORNERS = 256  # that are tried against the model's joint limits


class Walker:
    """Takes swarms through some filters. The units of a panel take a swarm in turn."""

    def __init__(self, spec: FilterSpec) -> None:
        self._spec = spec
        self._limits: dict[tuple[Any, ...], JointLimits] = {}  # by the filter and the names

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._spec,)

    @cached_property
    def _units(self) -> list[FilterSpec]:
        return [unit.spec for unit in unit_filters(self._spec) if unit.has_data]

    def walk(self, swarm: Swarm, engine: str, checkpoint: Checkpoint) -> Passed:
        """Return the result of one pass."""
        if not self._spec.is_panel:
            return self._walk_one(self._spec, swarm, engine, checkpoint)
        axes = self._spec.paths.model.network.axes
        numbers = numbers_by_name(swarm.sizes)
        pieces = []
        for unit in self._units:
            known = _known_to(unit.paths.model.network, axes, numbers)
            walk = partial(self._walk_one, unit, engine=engine, checkpoint=checkpoint)
            pieces.append(
                Piece(dict.fromkeys(known, 1), np.array([*known.values()], np.int64), walk)
            )
        return walk_in_turn(swarm, pieces)

    def _walk_one(
        self, spec: FilterSpec, swarm: Swarm, engine: str, checkpoint: Checkpoint
    ) -> Passed:
        """Run one filter, within the model's joint limits if a corner of the bounds breaks one."""
        if not swarm.sizes:
            return _walk_filter(spec, swarm, None, engine, checkpoint)
        key = (id(spec), *swarm.sizes)
        if key not in self._limits:
            self._limits[key] = JointLimits(spec.paths, [*swarm.sizes])

        def allows(positions: Floats) -> NDArray[np.bool_]:
            return self._limits[key](swarm.values(positions))

        width = len(swarm.variances)
        corners = random_steps((_CORNERS, width), np.ones(width), np.uint64(0)) > 0
        is_limited = not allows(corners.astype(float)).all()
        return _walk_filter(spec, swarm, allows if is_limited else None, engine, checkpoint)


def _known_to(unit: Network, panel_axes: Axes, numbers: Mapping[str, Ints]) -> dict[str, int]:
    """Return the flat name of each number that a unit reads, with its place in the swarm."""
    known: dict[str, int] = {}
    for name, places in numbers.items():
        if name in unit.axes.kept:
            elements = np.atleast_1d(panel_axes.ranks(name, unit.axes.kept[name].array))
            known |= zip(panel_axes.elements(name, elements), places[elements], strict=True)
        elif unit.families.section_of(name):
            flat_names = panel_axes.elements(name) if name in panel_axes.arrays else [name]
            known |= zip(flat_names, places, strict=True)
    return known


def _walk_filter(
    spec: FilterSpec, swarm: Swarm, allows: Allows | None, engine: str, checkpoint: Checkpoint
) -> Passed:
    """Run one filter in which the swarm's values walk.

    A number that cannot walk, or matters only at the start, takes its whole walk in the first step.
    """
    size = len(swarm.positions)
    time_count = len(spec.filter_data.times)
    engine_name = choose_engine(spec.paths, engine)
    banks = _banks(spec, swarm, swarm.positions, engine_name)
    check_memory(size * banks.bytes_per_path, "the swarm", "use fewer particles")
    columns = _columns(banks, swarm)
    step_counts = np.where(columns == STAYS, 1, time_count)
    step_sizes = np.sqrt(swarm.variances / step_counts).clip(max=LONGEST_STEP)

    key = first_streams(spec.paths.seed, np.array([swarm.id], np.uint64), 0)[0, 0]
    shares = _shares(spec, banks, swarm, key)
    if shares:
        shares.step(step_sizes, key)
    positions = shares.positions if shares else stepped(swarm.positions, step_sizes, key)
    if allows:
        if not (is_allowed := allows(positions)).any():
            walk = Walk.new(swarm.scales, step_sizes, columns, positions, time_count)
            return _passed(walk, step_counts, -np.inf, 0)
        positions = positions[allowed_sources(is_allowed)]
    moved = banks.with_values(_filters_at(spec, swarm, positions).paths)
    banks = moved or _banks(spec, swarm, positions, engine_name)
    walk = Walk.new(swarm.scales, step_sizes, columns, np.ascontiguousarray(positions), time_count)
    walk = walk._replace(allows=allows)

    problem = banks.problem
    prepared = engine_for(problem, engine_name)
    first = [np.zeros(1, np.int64)]
    bank = banks.bank(
        first, draw_many=prepared.draw_many, particles=size, inputs_of=np.arange(size)
    )
    bank.pending.private_until = np.inf  # since nothing reads what is pending at the end
    filter_data = spec.filter_data._replace(
        particles=size, work_limits=np.array([swarm.work_limit])
    )
    of_engine = results = filter_data.empty(problem.options.recorded, 1)
    by_block = None
    if spec.blocks and shares:
        results = filter_data.empty(problem.options.recorded, 1) | spec.blocks.empty(spec.paths, 1)
        owners = Owners.of(problem, spec.blocks.axes)
        by_block = BlockWalk(problem, owners, filter_data, bank, results)
        by_block.follow(walk, shares)
    filter_data = filter_data._replace(resampler=by_block, walk=None if by_block else walk)

    run_filters = filter_for(engine_name)
    try:
        with PARTICLES.guarding(problem) as check_growth:
            bank.pending.check_growth = check_growth
            threads = spare_threads.get()
            run_filters(prepared, bank, filter_data, of_engine, checkpoint, threads, Spares())
    except Fault as fault:
        where = f"a particle with {_values_text(swarm, walk.positions[fault.row])}"
        raise fault.explain(problem, where, spec.paths.model.hints) from None
    height = _height(results["log_likelihood_terms"][0])
    passed = _passed(walk, step_counts, height, int(results["dropped"][0]))
    if by_block:
        return passed._replace(positions=by_block.last_positions, drifts=by_block.drifts)
    return passed


def _shares(spec: FilterSpec, banks: WalkingBanks, swarm: Swarm, key: np.uint64) -> Shares | None:
    """Return the swarm as shares if the filter resamples by block, and else None."""
    if not spec.blocks:
        return None
    network = spec.paths.model.network
    blocks = blocks_of_numbers(network, [*swarm.sizes], spec.blocks.axes)
    for name, numbers in numbers_by_name(swarm.sizes).items():
        if banks.is_pinned(name) and (blocks[numbers] == NONE).any():
            raise InputError(
                f"blocks: {name} is set by an event or times one, so its value cannot follow the "
                f"blocks as they are resampled; give it a profile, or leave blocks out"
            )
    return Shares(blocks, math.prod(network.axes.shape(spec.blocks.axes)), swarm.positions, key)


def _filters_at(spec: FilterSpec, swarm: Swarm, positions: Floats) -> FilterSpec:
    """Return a replicate for each position, all with the swarm's ID.

    One more has the lower bounds, so that the model is prepared for any value that may be negative.
    """
    network = spec.paths.model.network
    values = swarm.values(np.vstack([positions, np.zeros(positions.shape[1])]))
    inputs = [Settable.named(network, name).input(tried) for name, tried in values.items()]
    return spec.with_inputs(np.full(len(positions) + 1, swarm.id, np.uint64), inputs)


def _banks(spec: FilterSpec, swarm: Swarm, positions: Floats, engine_name: str) -> WalkingBanks:
    """Prepare the model for particles at these positions. A name that is held fixed cannot walk."""
    paths = _filters_at(spec, swarm, positions).paths
    is_free = swarm.scales.low < swarm.scales.high
    names = [
        name for name, numbers in numbers_by_name(swarm.sizes).items() if is_free[numbers].any()
    ]
    is_flat = needs_writing_out(paths.model, paths.options, engine_name)
    return WalkingBanks(paths, names, is_written_out=is_flat)


def _columns(banks: WalkingBanks, swarm: Swarm) -> Ints:
    return np.concatenate([np.zeros(0, np.int64), *map(banks.columns_of, swarm.sizes)])


def _values_text(swarm: Swarm, position: Floats) -> str:
    """Return the values at one position, for a message."""
    values = swarm.values(position[None])
    texts = [f"{name} = {one_line(row[0], '{:.6g}'.format)[0]}" for name, row in values.items()]
    return "".join(one_line(texts)) or "the filter's values"


def _height(terms: Floats) -> float:
    """Add up a filter's terms, but let none lie far below the usual.

    A small swarm now and then misses one value of the data by far, which says little of its worth.
    """
    if not np.isfinite(terms).all():
        return -np.inf
    return float(terms.clip(np.median(terms) - _DEEPEST_TERM).sum())


def _passed(walk: Walk, step_counts: Ints, height: float, dropped: int) -> Passed:
    """Sum up a walk over the times that it reached."""
    reached = ~np.isnan(walk.works)
    means = walk.means[reached] if reached.any() else walk.positions.mean(axis=0, keepdims=True)
    variances = walk.variances[reached] if reached.any() else walk.positions.var(axis=0)[None]
    return Passed(
        log_likelihood=height,
        positions=walk.positions,
        means=means.mean(axis=0),
        variances=variances.mean(axis=0),
        scatters=means.var(axis=0),
        drifts=np.full(len(walk.columns), drift_of(walk.diversities)),
        step_counts=step_counts.astype(float),
        work=float(walk.works[reached].max(initial=0)),
        dropped=dropped,
    )
