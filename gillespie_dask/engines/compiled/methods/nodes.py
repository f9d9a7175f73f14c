"""The direct method in each of many nodes that no reaction links, with a clock for each.

This is the next subvolume method of Elf and Ehrenberg (Syst. Biol. 1:230, 2004). Each node has its
own stream, so a path does not depend on the order in which the nodes are worked on. While nothing
watches the state between two breakpoints, a *sweep* takes every node through that stretch on its
own. Otherwise, and where a stretch has few events, a tournament tree gives them in order of time.
"""

import math

from numpy import uint64

from gillespie_dask.engines.compiled.stepping.changes import list_reaction
from gillespie_dask.engines.compiled.stepping.completing import complete
from gillespie_dask.engines.compiled.stepping.delays import save_pending
from gillespie_dask.engines.compiled.stepping.draws import draw_pair
from gillespie_dask.engines.compiled.stepping.interpreter import propensity, repaired_propensity
from gillespie_dask.engines.compiled.stepping.lookahead import next_boundary
from gillespie_dask.engines.compiled.stepping.moves import (
    arrival_time,
    begin,
    blame_fastest,
    draw,
    fire,
    interrupt,
    move_clock,
    stalls,
)
from gillespie_dask.engines.compiled.stepping.recording import after, sample_before, set_time
from gillespie_dask.engines.compiled.stepping.states import load_state
from gillespie_dask.engines.compiled.structures import Box, Job, Path
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.intrinsics import call_for_float, likely, select
from gillespie_dask.jit.structs import Short, Struct
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.results.outputs import RUNNING
from gillespie_dask.problem.rules import COARSE_CLOCK
from gillespie_dask.typedefs import Floats, Ints, Words

_NODES_SCANNED_PER_EVENT = 32  # a sweep pays if it has an event to expect for so many nodes


class Node(Struct):
    first: Short  # in `Nodes.channels`
    end: Short
    total: float
    pick: float  # the uniform draw for its next event
    lead: float
    mark: int


class Nodes(Struct):
    count: int
    nodes: Node
    channels: Ints  # by node
    kinds: Ints  # for each of `channels`, its generated rate or NONE
    rates: int  # the address of the generated rates
    first_readers: Ints  # by register, in `readers`
    readers: Ints  # nodes
    mark: int
    streams: Words  # the increment, which all share, and then the state of each node
    arrivals: Floats  # padded to `leaves` with infinity
    live: int  # the nodes that can fire
    total: float  # roughly; it only steers between sweeps and the tree
    may_sweep: int
    sweep_end: float  # of the last sweep
    is_sweeping: int  # whether a pause cut the last sweep short
    due: Ints
    leaves: int
    tree: Ints  # the node that is first below each branch; 1 is the root
    has_tree: int
    everywhere: Box  # `fire` needs a box; every count lies outside this one


@export
def nodes_kernel(job: Job, path: Path, nodes: Nodes) -> int:
    """Run every path. Tell whether a pause has left work undone."""
    while not job.paused:
        if path.status != RUNNING and path.is_unsaved:
            save_pending(job, path)
        elif path.status != RUNNING:
            if job.next_row == job.size:
                return 0
            load_state(job, path, job.next_row)
            begin(job, path)
            job.next_row += 1
            nodes.live = NONE
        elif path.next_due <= path.clock:
            index = complete(job, path, nodes.everywhere)
            if index != NONE:
                list_reaction(job.tables, path, index)
        elif nodes.live == NONE:
            _start(job, path, nodes)
        elif path.changed_count:
            _follow_changes(job, path, nodes)
        elif not _sweep_if_it_pays(job, path, nodes):
            _step_in_order(job, path, nodes)
    return job.fault_kind == 0


@jit
def _start(job: Job, path: Path, nodes: Nodes) -> None:
    for word in range(2 * nodes.count + 2):
        wait, pick = draw(job, path)
        nodes.streams[word] = uint64(pick * 2.0**53) << uint64(11) ^ uint64(wait * 2.0**53)
    nodes.streams[1] |= uint64(1)
    nodes.live = nodes.has_tree = nodes.is_sweeping = 0
    nodes.total, nodes.sweep_end = 0.0, path.clock
    for index in range(nodes.count):
        nodes.nodes[index].total, nodes.arrivals[index] = 0.0, math.inf
        _renew(job, path, nodes, index)


@jit
def _follow_changes(job: Job, path: Path, nodes: Nodes) -> None:
    nodes.mark += 1
    for place in range(path.changed_count):
        register = path.changed[place]
        path.is_changed[register] = 0
        for n in range(nodes.first_readers[register], nodes.first_readers[register + 1]):
            index = nodes.readers[n]
            if nodes.nodes[index].mark != nodes.mark:
                nodes.nodes[index].mark = nodes.mark
                _renew(job, path, nodes, index)
    path.changed_count = 0


@inline
def _renew(job: Job, path: Path, nodes: Nodes, index: int) -> None:
    """A wait has no memory, so it is drawn anew. One whose rate is the same still holds."""
    node = nodes.nodes[index]
    total = _add_up(job, path, nodes, node)
    if total != node.total:
        node.lead = 0.0
        _schedule(job, path, nodes, index, total)


@inline
def _add_up(job: Job, path: Path, nodes: Nodes, node: Node) -> float:
    tables, total, valid = job.tables, 0.0, True
    for n in range(node.first, node.end):
        if nodes.kinds[n] == NONE:
            rate = propensity(tables, path, nodes.channels[n])
        else:
            program = tables.channels[nodes.channels[n]].program
            rate = call_for_float(nodes.rates, (nodes.kinds[n], program, tables.code, path))
        valid &= rate >= 0
        path.sums[n] = total = total + rate
    return total if valid & (total < math.inf) else _add_up_with_care(job, path, nodes, node)


@jit
def _add_up_with_care(job: Job, path: Path, nodes: Nodes, node: Node) -> float:
    total, valid = 0.0, True
    for n in range(node.first, node.end):
        rate = repaired_propensity(job.tables, path, nodes.channels[n])
        valid &= rate >= 0
        path.sums[n] = total = total + rate
    if valid & (total < math.inf):
        return total
    blame_fastest(job, path, Kind.TOTAL, total)
    return 0.0


@inline
def _schedule(job: Job, path: Path, nodes: Nodes, index: int, total: float) -> None:
    node, streams, clock, arrival = nodes.nodes[index], nodes.streams, path.clock, math.inf
    nodes.live += (total > 0) - (node.total > 0)
    nodes.total += total - node.total
    node.total, cell = total, 2 * index + 2
    if total > 0:
        wait, node.pick, stream = draw_pair(
            (streams[cell], streams[cell + 1], streams[0], streams[1])
        )
        streams[cell], streams[cell + 1], arrival = stream[0], stream[1], clock + wait / total
        if not likely((arrival > clock) & (abs(total * clock) < COARSE_CLOCK) & (node.lead == 0)):
            arrival = _arrival_with_care(job, path, node, wait)
    nodes.arrivals[index] = arrival
    branch = (nodes.leaves + index) >> 1 if nodes.has_tree else 0
    while branch:
        _play(nodes, branch)
        branch >>= 1


@jit
def _arrival_with_care(job: Job, path: Path, node: Node, wait: float) -> float:
    if stalls(path.clock, node.total):
        blame_fastest(job, path, Kind.STALLED, node.total)
    path.lead = node.lead
    arrival = arrival_time(job.tables, path, wait, node.total)
    node.lead, path.lead = path.lead, 0.0
    return arrival


@inline
def _play(nodes: Nodes, branch: int) -> None:
    left, right = nodes.tree[2 * branch], nodes.tree[2 * branch + 1]
    nodes.tree[branch] = select(nodes.arrivals[right] < nodes.arrivals[left], right, left)


@inline
def _fire_in(job: Job, path: Path, nodes: Nodes, index: int) -> None:
    node = nodes.nodes[index]
    target, chosen = node.pick * node.total, node.first
    for n in range(node.first, node.end - 1):
        chosen += (path.sums[n] <= target) & (path.sums[n] < node.total)
    fire(job, path, nodes.channels[chosen], nodes.everywhere)
    if path.status == RUNNING:
        _schedule(job, path, nodes, index, _add_up(job, path, nodes, node))


@jit
def _step_in_order(job: Job, path: Path, nodes: Nodes) -> None:
    for branch in range(0 if nodes.has_tree else nodes.leaves - 1, 0, -1):
        _play(nodes, branch)
    index, nodes.has_tree = nodes.tree[1], 1
    arrival = nodes.arrivals[index]
    boundary = next_boundary(job, path, arrival)
    if boundary <= arrival or arrival > job.horizon or path.status != RUNNING:
        interrupt(job, path, boundary, nodes.live > 0)
    else:
        move_clock(job, path, arrival)
        _fire_in(job, path, nodes, index)


@jit
def _sweep_if_it_pays(job: Job, path: Path, nodes: Nodes) -> bool:
    """Up to the next breakpoint or output time."""
    tables = job.tables
    if not nodes.may_sweep or job.log_capacity != NONE:
        return False
    boundary, sample = next_boundary(job, path, math.inf), job.times[path.next_sample]
    end = min(boundary, after(sample))
    expected = nodes.total * (end - max(path.clock, nodes.sweep_end))
    if not (nodes.is_sweeping or expected * _NODES_SCANNED_PER_EVENT >= nodes.count):
        return False
    nodes.has_tree, nodes.sweep_end = 0, end
    nodes.is_sweeping = not _sweep(job, path, nodes, end)
    if nodes.is_sweeping or path.status != RUNNING:
        return True
    set_time(tables, path, path.clock)
    if boundary <= sample or sample == job.horizon:
        interrupt(job, path, boundary, nodes.live > 0)
    else:
        sample_before(job, path, end)
    return True


@jit
def _sweep(job: Job, path: Path, nodes: Nodes, end: float) -> bool:
    """An event in each node that has one before `end`, in turns. Tell whether none is left."""
    due, arrivals, count, latest = nodes.due, nodes.arrivals, 0, path.clock
    for index in range(nodes.count):
        due[count] = index
        count += arrivals[index] < end
    while count and not job.paused:
        for n in range(count):
            path.clock = arrivals[due[n]]
            latest = max(latest, path.clock)
            _fire_in(job, path, nodes, due[n])
            if path.status != RUNNING:
                return False
        # Within the loop above, this would make each node wait for the one before it.
        turn, count = count, 0
        for n in range(turn):
            index = due[count] = due[n]
            count += arrivals[index] < end
        path.clock = path.last_active = latest
    return count == 0
