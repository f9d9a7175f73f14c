"""The times of an event that repeats. They follow from `first`, `every` and `last` alone."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gillespie_dask.errors import InputError
from gillespie_dask.model.network.families import Families
from gillespie_dask.model.network.start import value_at_start
from gillespie_dask.problem.prepare.problem import Change, meaning_of
from gillespie_dask.typedefs import Floats

MAX_REPEATS = 2_000_000
_ROUNDING = 2.0**-50  # the relative error that first + k * every can have
_DIGITS = 12
_POWERS_OF_TEN = np.array([float(10**n) for n in range(23)])  # all that are exact


class Recurrence:
    """The times `first + k * every`, up to `last`, at which an event is due.

    Each of the three has the shape (element of the event, path, 1), with one path if all agree.
    """

    def __init__(
        self,
        change: Change,
        families: Families,
        values: Mapping[str, Any],
        where: Callable[[int], str],
    ) -> None:
        assert change.every is not None
        self._name = meaning_of(change.parameter)
        self._where = where
        self._families = families
        size = families.sizes.get(self._name)
        last = np.inf if change.last is None else value_at_start(change.last, values)
        first = value_at_start(change.time, values)
        every = value_at_start(change.every, values)
        columns = np.broadcast_arrays(np.zeros((size or 1, 1)), first, every, last)[1:]
        self.first, self.every, self.last = (column[..., None] for column in columns)
        self._require(np.isfinite(self.every) & (self.every > 0), "'every' must be positive")
        self._require(np.isfinite(self.first), "'first' must be finite")
        self._require(~np.isnan(self.last), "'last' must be a number")

    def span(self, earliest: float, horizon: float) -> tuple[Floats, int]:
        """Return the first k, and how many lines reach from before `earliest` to past `horizon`."""
        with np.errstate(all="ignore"):
            end = np.minimum(horizon, self.last)
            begin = np.maximum(np.floor((earliest - self.first) / self.every) - 1, 0)
            final = np.floor((end - self.first) / self.every)
            lapsed = end < np.maximum(earliest, self.first)
            count = np.where(lapsed, 0, final - begin)
            distinct = self.every > 16 * _ROUNDING * (np.abs(self.first) + np.abs(end))
        self._require(
            count <= MAX_REPEATS,
            f"it repeats more than the limit of {MAX_REPEATS:,} times by time {horizon:g}; "
            f"raise 'every', or run in parts with start=",
        )
        self._require(lapsed | distinct, "'every' is too small to move the clock")
        return begin, int(count.max(initial=0)) + 3  # rounding may put the horizon one line later

    def lines(self, earliest: float, horizon: float) -> Floats:
        """Return the times of the timetable's lines, by element, path and repeat."""
        begin, count = self.span(earliest, horizon)
        return self._time(begin + np.arange(count))

    def is_due(self, clock: Floats, *, continued: bool) -> Any:
        """Return for each path whether the event is due at its clock.

        At a fresh start, a time that has passed by no more than rounding is due as well.
        """
        with np.errstate(all="ignore"):
            k = np.maximum(np.rint((clock[:, None] - self.first) / self.every), 0)
            late = clock[:, None] - self._time(k)
            due = (late >= 0) & (late <= (0 if continued else 2 * self._slack(k)))
        return due[..., 0] if len(due) > 1 else due[0, :, 0]

    def _slack(self, k: Floats) -> Any:
        return _ROUNDING * (np.abs(self.first) + k * self.every)

    def _time(self, k: Floats) -> Floats:
        """Return `first + k * every`, or infinity past `last`.

        3 * 0.1 is above 0.3, and 3 * 0.7 below 2.1. Of the ways to write a time that differ only
        by rounding, this takes the earliest, so that an output at any of them sees the event.
        """
        with np.errstate(all="ignore"):
            product = self.first + k * self.every
            slack = self._slack(k)
            digits = np.nan_to_num(_DIGITS - np.ceil(np.log10(slack / _ROUNDING)))
            power = _POWERS_OF_TEN[np.clip(digits, 0, len(_POWERS_OF_TEN) - 1).astype(int)]
            decimal = np.rint(product * power) / power
            fraction = self.first + k / np.rint(1 / self.every)
            time = product
            for other in (decimal + 0.0, fraction):
                time = np.where((k > 0) & (other < time) & (product - other <= slack), other, time)
            return np.where(product - slack <= self.last, np.minimum(time, self.last), np.inf)

    def _require(self, holds: Any, rule: str) -> None:
        if not holds.all():
            cell = tuple(np.argwhere(~holds)[0].tolist())
            row, path, _ = cell
            raise InputError(
                f"event {self._families.spell_one(self._name, row)}, with every = "
                f"{self.every[cell]:g} and first = {self.first[cell]:g}{self._where(path)}: {rule}"
            )
