"""The direct method in each of many nodes that no reaction links, with a clock for each.

This is the next subvolume method of Elf and Ehrenberg (Syst. Biol. 1:230, 2004). Each node has its
own stream, so a path does not depend on the order in which the nodes are worked on. While nothing
watches the state between two breakpoints, a *scan* takes every node through that stretch on its
own. Otherwise, and where a stretch has few events, a tournament tree gives them in order of time.
"""

import math

from numpy import uint64

from gillespie_dask.engines.compiled.programs.interpreter import propensity, repaired_propensity
from gillespie_dask.engines.compiled.stepping.changes import list_reaction
from gillespie_dask.engines.compiled.stepping.completing import complete
from gillespie_dask.engines.compiled.stepping.draws import draw_pair
from gillespie_dask.engines.compiled.stepping.moves import (
    arrival_time,
    begin_next_row,
    blame_fastest,
    draw,
    fire,
    interrupt,
    is_all_done,
    move_clock,
    next_boundary,
    stalls,
)
from gillespie_dask.engines.compiled.stepping.recording import after, sample_before, set_time
from gillespie_dask.engines.compiled.structures import Box, Launch, Path
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.intrinsics import call_for_float, likely, select
from gillespie_dask.jit.structs import Short, Struct
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.results.outputs import RUNNING
from gillespie_dask.problem.rules import COARSE_CLOCK
from gillespie_dask.typedefs import Floats, Ints, Words

_NODES_SCANNED_PER_EVENT = 32  # a scan pays if it has an event to expect for so many nodes


class Node(Struct):
    """One node: its channels, their total propensity, and the draws for its next event."""

    first: Short  # in `Nodes.channels`
    end: Short
    total: float
    pick: float  # the uniform draw for its next event
    lead: float
    mark: int


class Nodes(Struct):
    """All the nodes of the path at hand, and the time of each one's next event."""

    count: int
    nodes: Node
    channels: Ints  # by node
    kinds: Ints  # for each of `channels`, its generated rate or NONE
    rates: int  # the address of the generated rates
    first_readers: Ints  # by slot, in `readers`
    readers: Ints  # nodes
    mark: int
    streams: Words  # the increment, which all share, and then the state of each node
    arrivals: Floats  # padded to `leaves` with infinity
    live: int  # the nodes that can fire
    total: float  # roughly; it only steers between scans and the tree
    may_scan: int
    scan_end: float  # of the last scan
    is_scanning: int  # whether a pause cut the last scan short
    due: Ints
    leaves: int
    tree: Ints  # the node that is first below each branch; 1 is the root
    has_tree: int
    everywhere: Box  # `fire` needs a box; every count lies outside this one


@export
def nodes_kernel(launch: Launch, path: Path, nodes: Nodes) -> int:
    """Run every path. Return 1 if a pause has left work undone."""
    while not launch.paused:
        if path.status != RUNNING:
            if is_all_done(launch, path):
                return 0
            if begin_next_row(launch, path):
                nodes.live = NONE
        elif path.next_due <= path.clock:
            index = complete(launch, path, nodes.everywhere)
            if index != NONE:
                list_reaction(launch.tables, path, index)
        elif nodes.live == NONE:
            _start(launch, path, nodes)
        elif path.changed_count:
            _follow_changes(launch, path, nodes)
        elif not _scan_if_it_pays(launch, path, nodes):
            _step_in_order(launch, path, nodes)
    return launch.fault_kind == 0


@jit
def _start(launch: Launch, path: Path, nodes: Nodes) -> None:
    """Seed each node's stream from the path's, and draw each node's first event."""
    for word in range(2 * nodes.count + 2):
        wait, pick = draw(launch, path)
        nodes.streams[word] = uint64(pick * 2.0**53) << uint64(11) ^ uint64(wait * 2.0**53)
    nodes.streams[1] |= uint64(1)
    nodes.live = nodes.has_tree = nodes.is_scanning = 0
    nodes.total = 0.0
    nodes.scan_end = path.clock
    for index in range(nodes.count):
        nodes.nodes[index].total = 0.0
        nodes.arrivals[index] = math.inf
        _renew(launch, path, nodes, index)


@jit
def _follow_changes(launch: Launch, path: Path, nodes: Nodes) -> None:
    """Renew once each node that reads a slot that has changed."""
    nodes.mark += 1
    for place in range(path.changed_count):
        slot = path.changed[place]
        path.is_changed[slot] = 0
        for n in range(nodes.first_readers[slot], nodes.first_readers[slot + 1]):
            index = nodes.readers[n]
            if nodes.nodes[index].mark != nodes.mark:
                nodes.nodes[index].mark = nodes.mark
                _renew(launch, path, nodes, index)
    path.changed_count = 0


@inline
def _renew(launch: Launch, path: Path, nodes: Nodes, index: int) -> None:
    """Draw a node's wait anew if its total has changed, which is exact: a wait has no memory."""
    node = nodes.nodes[index]
    total = _add_up(launch, path, nodes, node)
    if total != node.total:
        node.lead = 0.0
        _schedule(launch, path, nodes, index, total)


@inline
def _add_up(launch: Launch, path: Path, nodes: Nodes, node: Node) -> float:
    """Return a node's total propensity, and put its running sums in `path.sums`."""
    tables = launch.tables
    total = 0.0
    valid = True
    for n in range(node.first, node.end):
        if nodes.kinds[n] == NONE:
            rate = propensity(tables, path, nodes.channels[n])
        else:
            program = tables.channels[nodes.channels[n]].program
            rate = call_for_float(nodes.rates, (nodes.kinds[n], program, tables.code, path))
        valid &= rate >= 0
        total += rate
        path.sums[n] = total
    return total if valid & (total < math.inf) else _add_up_with_care(launch, path, nodes, node)


@jit
def _add_up_with_care(launch: Launch, path: Path, nodes: Nodes, node: Node) -> float:
    """Add up a node's repaired propensities, and fail the path if one is still invalid."""
    total = 0.0
    valid = True
    for n in range(node.first, node.end):
        rate = repaired_propensity(launch.tables, path, nodes.channels[n])
        valid &= rate >= 0
        total += rate
        path.sums[n] = total
    if valid & (total < math.inf):
        return total
    blame_fastest(launch, path, Kind.TOTAL, total)
    return 0.0


@inline
def _schedule(launch: Launch, path: Path, nodes: Nodes, index: int, total: float) -> None:
    """Draw a node's next event at this total, and update the tree if there is one."""
    node = nodes.nodes[index]
    streams = nodes.streams
    clock = path.clock
    arrival = math.inf
    nodes.live += (total > 0) - (node.total > 0)
    nodes.total += total - node.total
    node.total = total
    cell = 2 * index + 2
    if total > 0:
        wait, node.pick, stream = draw_pair(
            (streams[cell], streams[cell + 1], streams[0], streams[1])
        )
        streams[cell], streams[cell + 1] = stream[0], stream[1]
        arrival = clock + wait / total
        if not likely((arrival > clock) & (abs(total * clock) < COARSE_CLOCK) & (node.lead == 0)):
            arrival = _arrival_with_care(launch, path, node, wait)
    nodes.arrivals[index] = arrival
    if nodes.has_tree:
        branch = (nodes.leaves + index) >> 1
        while branch:
            _play(nodes, branch)
            branch >>= 1


@jit
def _arrival_with_care(launch: Launch, path: Path, node: Node, wait: float) -> float:
    """Return the time of a node's next event, where the clock is coarse beside its wait."""
    if stalls(path.clock, node.total):
        blame_fastest(launch, path, Kind.STALLED, node.total)
    path.lead = node.lead
    arrival = arrival_time(launch.tables, path, wait, node.total)
    node.lead = path.lead
    path.lead = 0.0
    return arrival


@inline
def _play(nodes: Nodes, branch: int) -> None:
    """Let the earlier of the two nodes below a branch of the tree win it."""
    left, right = nodes.tree[2 * branch], nodes.tree[2 * branch + 1]
    nodes.tree[branch] = select(nodes.arrivals[right] < nodes.arrivals[left], right, left)


@inline
def _fire_in(launch: Launch, path: Path, nodes: Nodes, index: int) -> None:
    """Fire the channel that a node has drawn, and schedule the node's next event."""
    node = nodes.nodes[index]
    target = node.pick * node.total
    chosen = node.first
    for n in range(node.first, node.end - 1):
        chosen += (path.sums[n] <= target) & (path.sums[n] < node.total)
    fire(launch, path, nodes.channels[chosen], nodes.everywhere)
    if path.status == RUNNING:
        _schedule(launch, path, nodes, index, _add_up(launch, path, nodes, node))


@jit
def _step_in_order(launch: Launch, path: Path, nodes: Nodes) -> None:
    """Fire the earliest event of all the nodes, or go to the boundary that comes before it."""
    if not nodes.has_tree:
        for branch in range(nodes.leaves - 1, 0, -1):
            _play(nodes, branch)
    index = nodes.tree[1]
    nodes.has_tree = 1
    arrival = nodes.arrivals[index]
    boundary = next_boundary(launch, path, arrival)
    if boundary <= arrival or arrival > launch.horizon or path.status != RUNNING:
        interrupt(launch, path, boundary, nodes.live > 0)
    else:
        move_clock(launch, path, arrival)
        _fire_in(launch, path, nodes, index)


@jit
def _scan_if_it_pays(launch: Launch, path: Path, nodes: Nodes) -> bool:
    """Scan to the next breakpoint or output time. Return False if the tree is to be used."""
    tables = launch.tables
    if not nodes.may_scan or launch.log_capacity != NONE:
        return False
    boundary = next_boundary(launch, path, math.inf)
    sample = launch.times[path.next_sample]
    end = min(boundary, after(sample))
    expected = nodes.total * (end - max(path.clock, nodes.scan_end))
    if not (nodes.is_scanning or expected * _NODES_SCANNED_PER_EVENT >= nodes.count):
        return False
    nodes.has_tree = 0
    nodes.scan_end = end
    nodes.is_scanning = not _scan(launch, path, nodes, end)
    if nodes.is_scanning or path.status != RUNNING:
        return True
    set_time(tables, path, path.clock)
    if boundary <= sample or sample == launch.horizon:
        interrupt(launch, path, boundary, nodes.live > 0)
    else:
        sample_before(launch, path, end)
    return True


@jit
def _scan(launch: Launch, path: Path, nodes: Nodes, end: float) -> bool:
    """Fire an event in each node that has one before `end`, in turns.

    Return True once none is left.
    """
    due = nodes.due
    arrivals = nodes.arrivals
    count = 0
    latest = path.clock
    for index in range(nodes.count):
        due[count] = index
        count += arrivals[index] < end
    while count and not launch.paused:
        for n in range(count):
            path.clock = arrivals[due[n]]
            latest = max(latest, path.clock)
            _fire_in(launch, path, nodes, due[n])
            if path.status != RUNNING:
                return False
        # Within the loop above, this would make each node wait for the one before it.
        turn = count
        count = 0
        for n in range(turn):
            index = due[n]
            due[count] = index
            count += arrivals[index] < end
        path.clock = path.last_active = latest
    return count == 0
