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
    click.option(
        "--t-end",
        metavar="T",
        help="The last output time. If the model has a calendar, T may be a date.",
    ),
    click.option("--t-start", metavar="T", help="The time at which the paths begin.  [default: 0]"),
    click.option(
        "--step",
        metavar="T",
        callback=fraction,
        help="The time between outputs.  [default: the data's, after a fit; else 1 with a "
        "calendar]",
    ),
    click.option(
        "--points",
        type=click.IntRange(1, MAX_TIMES),
        help=f"Evenly spaced output times; 1 keeps only the horizon.  [default: {_POINTS}]",
    ),
    click.option("--times", metavar="T,...", help="The output times, in place of --t-end."),
)


def time_of(text: str, option: str, calendar: Calendar | None) -> float:
    """Parse the time or the date that was given to an option."""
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
    has_periods: bool,
) -> Any:
    """Return the output times, and remove the options that give them from `options`.

    Times that the user does not list lie on the steps of any `dt`. `continues` says that the run
    starts from saved states, and `data_step` is the spacing of the data that those came from.
    `has_periods` says that the rows of that data were periods.
    """
    times = options.pop("times")
    t_end = options.pop("t_end")
    step = options.pop("step")
    points = options.pop("points")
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
    usual_step = data_step or (1 if calendar else None)
    if dt is not None and dt > 0 and 0 < (t_end - t_start) / dt < 2**53:
        steps = int((t_end - t_start) / dt + 1e-6)
        if continues:  # a state may lie between two steps, so the horizon places them
            t_start = max(t_start, t_end - steps * dt)
        if step is None and points is None:
            step = dt * _steps_between_outputs(steps, dt, usual_step)
    if step is None and points is None:
        step = usual_step
    if step is not None:
        times = _stepped(t_start, t_end, finite(step, "--step"))
        if has_periods and step == data_step:
            _refuse_last_day(times, step, calendar)
        return times
    gaps = (points or _POINTS) - 1
    # Dividing last makes 0.3 the float that a user types, where linspace can miss it.
    return [*t_start + (t_end - t_start) * np.arange(gaps) / max(1, gaps), t_end]


def _refuse_last_day(times: list[float], period: float, calendar: Calendar | None) -> None:
    """Refuse a horizon that is the date of a period's last day, and so cuts that day off."""
    if times[-1] - times[-2] == period - 1:
        raise click.UsageError(
            f"--t-end {time_text(times[-1], calendar)} ends the run as that day begins, a day "
            f"before the data's period ends; use --t-end {time_text(times[-1] + 1, calendar)}"
        )


def _steps_between_outputs(steps: int, dt: float, usual_step: float | None) -> int:
    """Return how many steps come nearest to `usual_step`, or else give the default points."""
    if usual_step:
        return max(1, round(usual_step / dt))
    return max(1, -(-steps // (_POINTS - 1)))


def _stepped(t_start: float, t_end: float, step: float) -> list[float]:
    """Return times `step` apart. The last interval is shorter if the horizon is off the grid."""
    if step <= 0 or (t_end - t_start) / step >= MAX_TIMES:
        raise click.UsageError(f"--step must be above 0, and give at most {MAX_TIMES:,} times")
    # Whole numbers over one denominator make three steps of 0.1 the 0.3 that a user types.
    start_numerator, start_denominator = _as_typed(t_start).as_integer_ratio()
    step_numerator, step_denominator = _as_typed(step).as_integer_ratio()
    denominator = start_denominator * step_denominator
    first = start_numerator * step_denominator
    stride = step_numerator * start_denominator
    count = max(1, int(np.ceil((t_end - t_start) / step - 1e-6)))
    return [*((first + place * stride) / denominator for place in range(count)), t_end]


def _as_typed(value: float) -> Fraction:
    """Return the fraction that a user meant by a float, such as 1/12 or 3/10."""
    simple = Fraction(value).limit_denominator(10**6)
    return simple if abs(simple - value) <= 2**-51 * abs(value) else Fraction(repr(value))
