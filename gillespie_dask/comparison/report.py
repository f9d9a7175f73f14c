"""`Comparison` holds what `compare` found, as a table and in words."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gillespie_dask.comparison.differences import CONFIDENCE
from gillespie_dask.dates import Calendar, time_text
from gillespie_dask.model.display import Card, ShownAsCard

if TYPE_CHECKING:
    import pandas as pd


class Difference(NamedTuple):
    """The largest difference that can be told from noise, or the largest of all if none can."""

    name: str
    time: float | None  # None for a peak or the like
    at: dict[str, Any]  # the sweep point
    value: float  # by the approximate method
    reference: float  # by the method that it is compared against
    difference: float
    error: float  # its standard error
    share: float  # of the largest mean, or deviation, that the name has at this sweep point
    is_clear: bool  # whether it can be told from noise, given how many were looked at
    bound: float  # the share that no true difference is likely to pass


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(ShownAsCard):
    """The differences between two methods, as `gd.compare` returns them. Print it for a summary.

    `mean` and `std` each give the largest difference that can be told from noise, or the largest of
    all if none can. Such a difference has these fields:

    - `name`, `time` and the sweep point `at` say where it lies.
    - `value` is the approximate method's figure, and `reference` is the other method's.
    - `difference` is the gap between those two, and `error` is its standard error.
    - `share` is the difference as a share of the name's largest mean or standard deviation.
    - `is_clear` says whether it can be told from noise, given how many were looked at.
    - `bound` is the share that no true difference is likely to exceed.

    Attributes:
        method: The approximate method and its step, in words.
        against: The method that it was compared against, in words.
        is_against_exact: False if it was compared against itself at half the step.
        replicates: The number of replicates of each method.
        seed: The seed of both methods, as text.
        table: A DataFrame of every difference, with a row for each figure ("mean" or "std"), sweep
            point, name and time.
        calendar: The model's calendar, if it has one.

    Example:
        >>> model = gd.Model(species={"I": 1000}, reactions={"recover": "I -> 0 @ 0.5 * I"})
        >>> comparison = gd.compare(
        ...     model, method="binomial", dt=0.5, times=[1, 2], replicates=20, seed=1
        ... )
        >>> list(comparison.table.index.names)
        ['figure', 'name', 'time']
        >>> comparison.std.name
        'I'
    """

    method: str
    against: str
    is_against_exact: bool
    replicates: int
    seed: str
    table: "pd.DataFrame"
    calendar: Calendar | None = None

    @property
    def mean(self) -> Difference:
        """The largest difference between the two methods' means."""
        return self._largest("mean")

    @property
    def std(self) -> Difference:
        """The largest difference between the two methods' standard deviations."""
        return self._largest("std")

    def _largest(self, figure: str) -> Difference:
        rows = self.table[self.table.index.get_level_values(0) == figure]
        candidates = rows[rows["is_clear"]] if rows["is_clear"].any() else rows
        row = candidates.iloc[np.abs(candidates["share"].to_numpy()).argmax()]
        _, *point, name, time = (np.asarray(label).item() for label in row.name)
        return Difference(
            name,
            None if np.isnan(time) else time,
            dict(zip(rows.index.names[1:-2], point, strict=True)),
            value=float(row["value"]),
            reference=float(row["reference"]),
            difference=float(row["difference"]),
            error=float(row["error"]),
            share=float(row["share"]),
            is_clear=bool(row["is_clear"]),
            bound=float(rows["bound"].max()),
        )

    def _card(self) -> Card:
        rows = {
            "replicates": [f"{self.replicates:,} of each, with seed {self.seed}"],
            "mean": self._lines(self.mean, "mean"),
            "deviation": self._lines(self.std, "deviation"),
        }
        if not self.is_against_exact:
            rows["note"] = ["an error in proportion to the step is twice these differences"]
        return Card(f"{self.method} against {self.against}", rows)

    def _lines(self, largest: Difference, figure: str) -> list[str]:
        if not largest.bound:
            return ["no difference at all"]
        when = [] if largest.time is None else [time_text(largest.time, self.calendar)]
        where = ", ".join([*when, *(f"{dim} = {label}" for dim, label in largest.at.items())])
        subject = f"{largest.name} at {where}" if where else largest.name
        verdict = "this is more than noise"
        if not largest.is_clear:
            verdict = f"this cannot be told from noise, as the largest of {len(self.table) // 2:,}"
        return [
            f"{subject}: {largest.value:,.6g} against {largest.reference:,.6g}",
            f"differs by {largest.difference:+,.4g} (standard error {largest.error:,.3g}), "
            f"{_percent(largest.share)} of its largest {figure}",
            verdict,
            f"with {CONFIDENCE:.0%} confidence, no difference is above {_percent(largest.bound)}",
        ]


def _percent(share: float) -> str:
    return f"{100 * abs(share):.3g}%"
