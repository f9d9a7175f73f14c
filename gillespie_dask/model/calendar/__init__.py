"""All that is known about dates. Nothing here needs pandas.

`days` turns dates into a model's times and back. `spellings` and `periods` read the dates, weeks,
months and years of files.
"""

from gillespie_dask.model.calendar.days import (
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
