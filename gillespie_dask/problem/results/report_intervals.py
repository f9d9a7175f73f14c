"""The interval that each simulated report covers. state/tallies.py defines *begins* and *halts*."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gillespie_dask.dates import Calendar
from gillespie_dask.model.network.network import Network
from gillespie_dask.problem.results.spacing import TOLERANCE, Ruler
from gillespie_dask.problem.spec import Spec
from gillespie_dask.problem.state.tallies import TallyPlan, halts_for, plan_tallies, snapped
from gillespie_dask.typedefs import Floats

_SLACK = 1.1 * TOLERANCE  # months differ by up to 3 days in 28


class ReportIntervals(NamedTuple):
    """The intervals of an ensemble's recorded observations."""

    # (time, observation): a path that starts after this has no report, as it would be cut short.
    latest_starts: Floats
    halts: Floats
    plan: TallyPlan | None


def since_previous(
    network: Network, elements: Sequence[str], times: Floats, first_begin: float
) -> Floats:
    """Return the begins of reports that count firings since the previous time."""
    previous = np.append(first_begin, times[:-1])
    return np.where(network.counts_firings(elements), previous[:, None], times[:, None])


def report_begins(
    network: Network, elements: Sequence[str], times: Floats, t_start: float, first_begin: float
) -> Floats:
    """Return the begins that the model calls for. Some may lie before the start."""
    lengths = network.lengths_over(elements)
    has_over = ~np.isnan(lengths) & network.counts_firings(elements)
    begins = since_previous(network, elements, times, first_begin)
    begins = np.where(has_over, times[:, None] - lengths, begins)
    return snapped(begins, np.append(t_start, times))


def report_intervals(spec: Spec) -> ReportIntervals:
    """Return the intervals that the reports of an ensemble cover."""
    network = spec.model.network
    elements = spec.options.recorded.observation
    first_begin = _first_begin(spec)
    since = spec.t_start if first_begin is None else first_begin
    begins = report_begins(network, elements, spec.times, spec.t_start, since)

    # Where nothing sets its length, a report begins wherever its path does.
    latest_starts = begins.copy()
    if first_begin is None:
        latest_starts[:, np.isnan(network.lengths_over(elements))] = np.inf

    # The reports that begin too early are dropped, so they may cover whatever is cheapest.
    begins = np.where(begins < spec.t_start, spec.times[:, None], begins)
    halts_at_start = network.counts_events_over and bool(elements)
    halts = halts_for(spec.times, begins, spec.t_start, halts_at_start=halts_at_start)
    return ReportIntervals(latest_starts, halts, plan_tallies(halts, spec.times, begins))


def cut_report_time(spec: Spec) -> float | None:
    """Return the output time whose report of firings a continued run starts too late for."""
    first_begin = _first_begin(spec)
    if first_begin is None or first_begin >= spec.t_start:
        return None
    before_start = spec.times[spec.times <= spec.t_start]
    if len(before_start) and before_start[-1] == spec.t_start:
        return spec.t_start
    return float(spec.times[min(len(before_start), len(spec.times) - 1)])


def _first_begin(spec: Spec) -> float | None:
    """Return where a continued run's first report begins, or None if simply at the start.

    Among evenly spaced reports it covers as much as the others, so a forecast that skips a week
    does not double it. States that differ in time have no step in common.
    """
    if spec.start is None or spec.start.for_particles or not spec.follows_model_intervals:
        return None
    if spec.start.handover.time.max() > spec.t_start:
        return None
    if spec.times[0] <= spec.t_start:
        return -np.inf
    return one_step_before(spec.times[:3], spec.t_start, spec.model.network.calendar)


def one_step_before(times: Floats, t_start: float, calendar: Calendar | None) -> float | None:
    """Return the time one step before the first, if these few times show a step."""
    if len(times) < 2:
        return None
    ruler = Ruler.through(times, t_start, calendar)
    first, step, *later = np.diff(ruler.measure(np.append(t_start, times))).tolist()
    ratio = first / step
    if abs(ratio - 1) <= _SLACK:
        return t_start
    if later and later[0] >= (1 - _SLACK) * step:
        is_step = later[0] <= (1 + _SLACK) * step
    else:  # a single step, or a second that the horizon has cut short
        is_step = ratio > 1 and abs(ratio - round(ratio)) <= _SLACK
    return float(ruler.earlier(times[:1], np.array([step]))[0]) if is_step else None
