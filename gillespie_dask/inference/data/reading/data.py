"""`Data`: a file or a DataFrame, and what its rows mean."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from gillespie_dask.model.display import Card, ShownAsCard


class Data(ShownAsCard):
    """Observed values as they are published. Print it to see what was understood.

    The file is read at once. Its columns are matched to a model's names when a likelihood takes it.

    Args:
        source: a CSV file, a workbook (`.xlsx`) or a DataFrame.
        time: the column of times or dates, or a pair of columns for year and week. By default it
            is `time` or `date`, or else the dates lie along the header. False says that the rows
            have no times, as individuals from a stationary law need none.
        columns: the model's name -> the file's column, or None for an observation that has none.
            A column that spells a model's name needs no entry. Where dates lie along the header,
            the cells below them are the column "value".
        where: column -> the value, or the values, of the rows to keep, as the file writes them.
            `{"not": values}` keeps all the other rows, and `{"from": first, "to": last}` a range
            of dates or numbers, of which either end may be left out.
        period: "iso_week", "mmwr_week", "month" or "year" says what a label such as 202302 stands
            for, or that a date stands for the period around it. "day" or "week" says that a date
            is the first day of one.
        cumulative: the observations whose values are running totals. `[]` says that none is.

    Example:
        Keep one region's rows, and read the column "value" as the observation `admissions`:

        >>> import pandas as pd
        >>> table = pd.DataFrame(
        ...     {"time": [7, 7, 14, 14], "region": ["north", "south"] * 2, "value": [3, 8, 5, 9]}
        ... )
        >>> print(gd.Data(table, columns={"admissions": "value"}, where={"region": "north"}))
        Data: 2 rows of the DataFrame
          time    time
          where   region: north
          values  admissions (value): time 7 to time 14, every 7, none missing, 2 values
          labels  region: north
    """

    def __init__(
        self,
        source: Any,
        *,
        time: str | Sequence[str] | Literal[False] | None = None,
        columns: Mapping[str, str | None] | None = None,
        where: Mapping[str, Any] | None = None,
        period: str | None = None,
        cumulative: str | Iterable[str] | None = None,
    ) -> None:
        from gillespie_dask.inference.data.reading import dated_table  # pandas is slow to import

        with dated_table.as_faults_of_data():
            # The rows that were kept, with what was declared of them.
            self.dated_table = dated_table.read(source, time, columns, where, period, cumulative)

    def _card(self) -> Card:
        from gillespie_dask.inference.data.reading.display import data_card

        return data_card(self.dated_table)
