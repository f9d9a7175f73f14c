"""What an `Ensemble` shows of itself."""

from typing import Any

import numpy as np

from gillespie_dask.dates import date_text
from gillespie_dask.model.display import Card, counted, first_lines, model_size, one_line
from gillespie_dask.problem.inputs.inputs import Input
from gillespie_dask.problem.lineage import with_earlier
from gillespie_dask.problem.options import method_text
from gillespie_dask.problem.spec import Spec
from gillespie_dask.problem.state.continuation import Start
from gillespie_dask.runs.ensemble.records import seed_record, seed_text
from gillespie_dask.runs.ensemble.variables import bytes_per_path


def ensemble_card(spec: Spec, is_summary: bool = False) -> Card:
    """Return the table that an ensemble shows as its `repr`."""
    from dask.utils import format_bytes

    options = spec.options
    points = spec.inputs.points
    times = spec.times
    recorded = options.recorded
    title = f"Ensemble: {counted(len(spec.ids), 'replicate')}"
    if points:
        title += f" at {counted(spec.paths // len(spec.ids), 'sweep point')}"
    span = f"{len(times):,} from {times[0]:g} to {times[-1]:g}"
    calendar = spec.model.network.calendar
    dates = [" to ".join(date_text(calendar.dates(np.unique(times[[0, -1]]))))] if calendar else []
    unswept = [item for item in spec.inputs.items if item.name not in points]
    size = format_bytes(spec.paths * bytes_per_path(spec))
    max_events = options.limits.max_events
    rows = {
        "model": [model_size(spec.model.network)],
        "times": [span if len(times) > 1 else f"only {times[0]:g}"],
        "dates": dates,
        "start": [_start_text(spec.start, spec.lineage.earlier_text)] if spec.start else [],
        "sweep": first_lines(points, lambda dim: f"{dim}: {one_line(points[dim], _label)[0]}"),
        "inputs": first_lines(unswept, _input_text),
        "record": one_line(recorded.over_time),
        "peaks": one_line(recorded.tracked),
        "stop_when": [] if spec.stop_when is None else [spec.stop_when],
        "max_events": [] if max_events is None else [f"{max_events:,}"],
        "method": [method_text({"method": options.method} | options.accuracy.given)],
        "seed": [seed_text(seed_record(spec.seed))],
        "results": ["a summary" if is_summary else f"{size} uncompressed"],
    }
    return Card(title, rows)


def _start_text(start: Start, earlier_methods: str) -> str:
    time = start.handover.time
    span = f"time {time.min():g}" + (f" to {time.max():g}" if time.max() > time.min() else "")
    return with_earlier(f"{counted(time.shape[-1], 'state')} at {span}", earlier_methods)


def _label(label: Any) -> str:
    return f"{label:g}" if isinstance(label, float) else str(label)


def _input_text(item: Input) -> str:
    along = [*item.dims, *([] if item.times is None else ["time"])]
    if along:
        return f"{item.name} varies along {', '.join(along)}"
    return f"{item.name} = {one_line(item.values.ravel(), _label)[0]}"
