"""`Data`: a file or a DataFrame, and what its rows mean."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from gillespie_dask.model.display import Card, ShownAsCard


class Data(ShownAsCard):
    """A table of observed values, read as it was published. Print it to see what was understood.

    The file is read at once. Its columns are matched to a model's names later, when `gd.Filter` or
    `gd.Snapshots` takes it.

    Args:
        source: A CSV file, a workbook (`.xlsx`) or a DataFrame.
        time: The column of times or dates, or a pair of columns for the year and the week. By
            default it is the column `time` or `date`, or else the dates are sought along the
            header. False says that the rows have no times, which suits snapshots of a stationary
            process.
        columns: A mapping from the model's names to the file's columns. None marks an observation
            that has no column. A column that already has the model's name needs no entry. Where
            dates lie along the header, the cells below them count as the column "value".
        where: The rows to keep; by default all. It maps a column to a value or a list of values, as
            the file writes them. `{"not": values}` keeps all the other rows.
            `{"from": first, "to": last}` keeps a range of dates or numbers, of which either end may
            be left out.
        period: The span of time that a row stands for. With "iso_week", "mmwr_week", "month" or
            "year", a row has a label such as 202302, or any date within the period. With "day" or
            "week", it has the period's first date.
        cumulative: The observations whose values are running totals. By default, counts that look
            like running totals are refused; `[]` says that none is one.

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
