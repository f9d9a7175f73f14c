"""The options that say when a run starts and at which times it is sampled."""

from fractions import Fraction
from typing import Any

import click
import numpy as np

from gillespie_dask.arguments import MAX_TIMES, finite
from gillespie_dask.cli.options import fraction, in_order, number_or_date
from gillespie_dask.dates import Calendar, time_text

_POINTS = 101


time_options = in_order(
    click.option("--t-end", metavar="T", help="The horizon. With a calendar, T may be a date."),
    click.option("--t-start", metavar="T", help="[default: 0]"),
    click.option(
        "--step",
        metavar="T",
        callback=fraction,
        help="Between output times.  [default: the data's, after a fit; else 1 with a calendar]",
    ),
    click.option(
        "--points",
        type=click.IntRange(1, MAX_TIMES),
        help=f"Evenly spaced output times; 1 keeps only the horizon.  [default: {_POINTS}]",
    ),
    click.option("--times", metavar="T,...", help="The output times, in place of --t-end."),
)


def time_of(text: str, option: str, calendar: Calendar | None) -> float:
    value = number_or_date(text, option, calendar)
    return finite(calendar.days(value) if calendar else value, option[2:].replace("-", "_"))


def output_times(
    options: dict[str, Any],
    t_start: float,
    calendar: Calendar | None,
    dt: float | None,
    *,
    continues: bool,
    data_step: float | None,
) -> Any:
    """Takes its own out of `options`. Those that it chooses lie on the steps of any `--dt`."""
    times, t_end, step, points = (options.pop(key) for key in ("times", "t_end", "step", "points"))
    if times is not None:
        if (t_end, step, points) != (None, None, None):
            raise click.UsageError("--times does not go with --t-end, --step or --points")
        return [time_of(text, "--times", calendar) for text in times.split(",")]
    if t_end is None:
        raise click.UsageError("Missing option '--t-end' or '--times'.")
    if step is not None and points is not None:
        raise click.UsageError("give --step or --points, not both")
    t_end = time_of(t_end, "--t-end", calendar)
    if t_end < t_start or (t_end == t_start and points != 1):
        start = time_text(t_start, calendar)
        raise click.UsageError(f"--t-end must be later than the start, {start}")
    usual = data_step or (1 if calendar else None)
    if dt is not None and dt > 0 and 0 < (t_end - t_start) / dt < 2**53:
        steps = int((t_end - t_start) / dt + 1e-6)
        if continues:  # a state may lie between two steps, so the horizon places them
            t_start = max(t_start, t_end - steps * dt)
        if step is None and points is None:
            step = dt * _steps_between_outputs(steps, dt, usual)
    step = usual if step is None and points is None else step
    if step is not None:
        return _stepped(t_start, t_end, finite(step, "--step"))
    gaps = (points or _POINTS) - 1
    # Dividing last makes 0.3 the float that a user types, where linspace can miss it.
    return [*t_start + (t_end - t_start) * np.arange(gaps) / max(1, gaps), t_end]


def _steps_between_outputs(steps: int, dt: float, usual: float | None) -> int:
    """As near to any `usual` time between outputs as whole steps come."""
    return max(1, round(usual / dt) if usual else -(-steps // (_POINTS - 1)))


def _stepped(t_start: float, t_end: float, step: float) -> list[float]:
    """The last interval is shorter if the horizon is off the grid."""
    if step <= 0 or (t_end - t_start) / step >= MAX_TIMES:
        raise click.UsageError(f"--step must be above 0, and give at most {MAX_TIMES:,} times")
    # Whole numbers over one denominator make three steps of 0.1 the 0.3 that a user types.
    (a, b), (c, d) = (_as_typed(value).as_integer_ratio() for value in (t_start, step))
    count = max(1, int(np.ceil((t_end - t_start) / step - 1e-6)))
    return [*((a * d + k * c * b) / (b * d) for k in range(count)), t_end]


def _as_typed(value: float) -> Fraction:
    """1/12 or 3/10 for a float that only rounding keeps from it."""
    simple = Fraction(value).limit_denominator(10**6)
    return simple if abs(simple - value) <= 2**-51 * abs(value) else Fraction(repr(value))
