"""`Comparison`: what `compare` found, as a table and in words."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gillespie_dask.comparison.differences import CONFIDENCE
from gillespie_dask.dates import Calendar, time_text
from gillespie_dask.model.display import Card, ShownAsCard

if TYPE_CHECKING:
    import pandas as pd


class Difference(NamedTuple):
    """The largest of those that can be told from noise, or else of all."""

    name: str
    time: float | None  # None for a peak or the like
    at: dict[str, Any]  # the sweep point
    value: float
    reference: float
    difference: float
    error: float  # its standard error
    share: float  # of the largest mean, or deviation, that the name has at this sweep point
    is_clear: bool  # whether it can be told from noise, given how many were looked at
    bound: float  # the share that no true difference is likely to pass


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(ShownAsCard):
    """`table` has a row for each figure ("mean" or "std"), sweep point, name and time."""

    method: str
    against: str
    is_against_exact: bool
    replicates: int
    seed: str
    table: "pd.DataFrame"
    calendar: Calendar | None = None

    @property
    def mean(self) -> Difference:
        return self._largest("mean")

    @property
    def std(self) -> Difference:
        return self._largest("std")

    def _largest(self, figure: str) -> Difference:
        own = self.table[self.table.index.get_level_values(0) == figure]
        among = own[own["is_clear"]] if own["is_clear"].any() else own
        row = among.iloc[np.abs(among["share"].to_numpy()).argmax()]
        _, *point, name, time = (np.asarray(label).item() for label in row.name)
        return Difference(
            name,
            None if np.isnan(time) else time,
            dict(zip(own.index.names[1:-2], point, strict=True)),
            **{
                key: float(row[key])
                for key in ("value", "reference", "difference", "error", "share")
            },
            is_clear=bool(row["is_clear"]),
            bound=float(own["bound"].max()),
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

    def _lines(self, found: Difference, figure: str) -> list[str]:
        if not found.bound:
            return ["no difference at all"]
        when = [] if found.time is None else [time_text(found.time, self.calendar)]
        where = ", ".join([*when, *(f"{dim} = {label}" for dim, label in found.at.items())])
        return [
            f"{found.name}{f' at {where}' if where else ''}: "
            f"{found.value:,.6g} against {found.reference:,.6g}",
            f"differs by {found.difference:+,.4g} (standard error {found.error:,.3g}), "
            f"{_percent(found.share)} of its largest {figure}",
            "this is more than noise"
            if found.is_clear
            else f"this cannot be told from noise, as the largest of {len(self.table) // 2:,}",
            f"with {CONFIDENCE:.0%} confidence, no difference is above {_percent(found.bound)}",
        ]


def _percent(share: float) -> str:
    return f"{100 * abs(share):.3g}%"
