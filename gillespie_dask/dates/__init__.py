"""Everything that the package knows about dates.

| module | job |
|---|---|
| `days` | `Calendar`, which turns dates into a model's times and back |
| `recognition` | tells a date from arithmetic, and refuses a date where there is no calendar |
| `spellings` | reads the dates in files |
| `periods` | reads the weeks, months and years in files |
| `in_values` | converts the dates in what is given for a parameter |
| `in_results` | finds the calendar of a Dataset; only this module needs xarray |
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
