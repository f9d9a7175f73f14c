"""All that is known about dates.

| module | job |
|---|---|
| `days` | `Calendar`, which turns dates into a model's times and back |
| `recognition` | tells a date from arithmetic, and refuses one that no calendar reads |
| `spellings`, `periods` | read the dates, weeks, months and years of files |
| `in_values` | dates in what is given for a parameter: days, and series along dates |
| `in_results` | the calendar of a Dataset; only this module needs xarray |
"""

from gillespie_dask.dates.days import (
    DATE,
    MOMENT,
    Calendar,
    Dates,
    When,
    as_moment,
    as_numpy_dates,
    date_text,
    in_days,
    time_text,
    with_date,
)

__all__ = [
    "DATE",
    "MOMENT",
    "Calendar",
    "Dates",
    "When",
    "as_moment",
    "as_numpy_dates",
    "date_text",
    "in_days",
    "time_text",
    "with_date",
]
