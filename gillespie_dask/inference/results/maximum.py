"""What `ds.gillespie` is for the results of `Maximize`."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from gillespie_dask.analysis.confidence import check_confidence
from gillespie_dask.analysis.lookup.selection import Names
from gillespie_dask.errors import InputError, UnknownNameError, suggest
from gillespie_dask.inference.estimators.maxima.layout import (
    NAME,
    START,
    Entry,
    Layout,
    best_of,
    heights_of,
    interval_along,
    standings_of,
)
from gillespie_dask.inference.estimators.maxima.profiles import FEWEST_POINTS, Interval
from gillespie_dask.inference.estimators.maxima.race import GIVEN_UP, OUTCOMES
from gillespie_dask.inference.results.base import Accessor, verdict_rows
from gillespie_dask.model.display import Card, counted, first_lines, one_line
from gillespie_dask.model.network.axes import array_of, element_name
from gillespie_dask.problem.inputs.best_values import BestValues
from gillespie_dask.problem.options import MEAN_FIELD, Approximation
from gillespie_dask.runs.verdict import verdict_in

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_INTERVAL_FIGURES = ("estimate", "lower", "upper", "standard_error", "monte_carlo_error", "cutoff")
_MOST_DRAWN = 15  # numbers whose searches a figure has by default


class Maximum(Accessor):
    """The best values, intervals and plots of a search, which `found.gillespie` offers.

    Print it to see the best values and whether they can be trusted.

    Example:
        >>> model = gd.Model(
        ...     species={"X": 20},
        ...     parameters={"k": 0.3},
        ...     reactions={"decay": "X -> 0 @ k * X"},
        ...     observations={"seen": "poisson(X + 1)"},
        ... )
        >>> import pandas as pd
        >>> data = pd.DataFrame({"time": [1, 2, 3], "seen": [16, 12, 9]})
        >>> filters = gd.Filter(model, data, seed=1)
        >>> values = [0.05, 0.1, 0.2, 0.3, 0.45, 0.7, 1]
        >>> found = gd.Maximize(filters, {}, profile={"k": values}).run(workers=1)
        >>> found["log_likelihood"].dims
        ('k', 'start')
    """

    _what = "a maximum"
    _elsewhere = "For any other, run a filter or an ensemble with parameters=found.gillespie.best()"

    def best(self) -> dict[str, Any]:
        """Return the best values that any start found, by name, with those of any profiled names.

        The mapping can be passed as `parameters` or to `Filter.log_likelihood`, even if it has
        initial counts. An array is a DataArray, and a date is in days. A start that was given up
        counts only if it is clearly higher than all the others.

        The values make up for the error of an approximate method, so a run at them takes the
        search's method unless it is given another. The mean field is not passed on.

        Example:
            >>> found.gillespie.best()
            {'k': 0.3}
        """
        best = best_of(self._dataset)
        if best["log_likelihood"].fillna(-np.inf) == -np.inf:
            raise InputError("no start here has found values that explain the data")
        layout = Layout.of(best)
        values: dict[str, Any] = {}
        for entry in (*layout.bounds, *layout.profile):
            if entry.variable not in best.variables:
                raise InputError(f"the results have lost {entry.variable!r}; ask before that")
            value = best[entry.variable].reset_coords(drop=True).drop_encoding()
            value = value.astype(np.int64) if entry.is_count else value
            if array_of(entry.name) not in values:  # or else its array has it
                values[entry.name] = value if value.ndim else value.item()
        fitted_by = Approximation.from_record(self._dataset.attrs)
        # At one set of values, all the replicates of the mean field would be the same.
        if fitted_by is None or fitted_by.method == MEAN_FIELD:
            return BestValues(values)
        return BestValues(values, {"method": fitted_by.method, **fitted_by.accuracy.given})

    def summary(self, names: Names = None) -> xr.Dataset:
        """Return a Dataset of each start's `log_likelihood`, its error, its outcome and its values.

        The starts are in order from the best. For a profile, it has the best start at each
        value.

        Args:
            names: The names or elements to show; by default all.

        Example:
            >>> found.gillespie.summary()["log_likelihood"].dims
            ('k',)
        """
        results = self._dataset
        layout = Layout.of(results)
        if START in results.dims:
            ranked = standings_of(results)
            is_profile = ranked.ndim > 1
            results = results.isel(
                {START: ranked.argmax(START) if is_profile else (-ranked).argsort().values}
            )
        summary = results[["log_likelihood", "log_likelihood_sem", "outcome", "steps"]]
        numbers = _numbers(results, layout)
        for name in self._chosen(names):
            summary[name if name not in summary.variables else f"{name}_"] = numbers[name]
        summary.attrs = verdict_in(results.attrs)
        return summary

    def interval(self, *, confidence: float = 0.95) -> xr.Dataset:
        """Return the `estimate`, `lower` and `upper` of a profiled name, allowing for noise.

        The profile is smoothed, and the interval is where it lies within `cutoff` of its top.
        `standard_error` is the estimate's error from the data, and `monte_carlo_error` that from
        the noise of the filters and the searches, which widens the interval. An end beyond the
        profile's values is infinite. Several profiled names lie along `name`.

        Args:
            confidence: The interval's level, between 0 and 1.

        Example:
            >>> interval = found.gillespie.interval()
            >>> 0.05 < float(interval["lower"]) < 0.3 < float(interval["upper"]) < 1
            True
        """
        intervals = self._intervals(confidence)
        figures = {
            figure: (NAME, [getattr(interval, figure) for _, interval in intervals])
            for figure in _INTERVAL_FIGURES
        }
        attrs = verdict_in(self._dataset.attrs) | {"confidence": confidence}
        table = xr.Dataset(figures, {NAME: [entry.name for entry, _ in intervals]}, attrs)
        if any(entry.calendar for entry, _ in intervals):
            for figure in _INTERVAL_FIGURES[:3]:
                texts = [entry.text(getattr(interval, figure)) for entry, interval in intervals]
                table[f"{figure}_date"] = NAME, np.array(texts, object)
        return table.squeeze(NAME) if len(intervals) == 1 else table

    def plot(self, names: Names = None) -> "Figure":
        """Draw the profile if there is one, or else the searches.

        Args:
            names: as for `plot_profile` or `plot_searches`.

        Example:
            >>> found.gillespie.plot().savefig("profile.png")
        """
        return self.plot_profile(names) if self._profiled() else self.plot_searches(names)

    def plot_searches(self, names: Names = None) -> "Figure":
        """Draw the course of each start: its log-likelihood, and each of its numbers.

        Of a profile it shows the highest value's starts; select another value to see those.

        Args:
            names: the names or elements to show; by default the first 15, of which those that
                are no elements of arrays come first.

        Example:
            >>> found.sel(k=0.3).gillespie.plot_searches().savefig("searches.png")
        """
        from gillespie_dask.inference.results.maximum_plots import plot_searches

        best = best_of(self._dataset)
        starts = self._dataset.sel(
            {entry.variable: float(best[entry.variable]) for entry in self._profiled()}
        )
        starts = starts if START in starts.dims else starts.expand_dims(START)
        chosen = self._chosen(names)
        shown = chosen if names else sorted(chosen, key=_is_element)[:_MOST_DRAWN]
        return plot_searches(starts, shown, len(chosen) - len(shown), self._caveats())

    def plot_profile(self, names: Names = None, *, confidence: float = 0.95) -> "Figure":
        """Draw the profile's starts, its smoothed curve and its interval.

        Args:
            names: other names or elements, whose best values along the profile are shown too.
            confidence: the interval's level, between 0 and 1.

        Example:
            >>> found.gillespie.plot_profile(confidence=0.9).savefig("profile.png")
        """
        from gillespie_dask.inference.results.maximum_plots import plot_profile

        check_confidence(confidence)
        entries = self._required_profile()
        chosen = self._chosen(names) if names else []
        numbers = _numbers(self._dataset, Layout.of(self._dataset))
        others = {name: numbers[name] for name in chosen}
        return plot_profile(self._dataset, entries, others, confidence, self._caveats())

    def _profiled(self) -> list[Entry]:
        """Return the profiled names that no selection has taken away."""
        profile = Layout.of(self._dataset).profile
        return [entry for entry in profile if entry.variable in self._dataset.dims]

    def _required_profile(self) -> list[Entry]:
        if not self._profiled():
            raise InputError(
                "these results have no profile; give gd.Maximize a profile=, such as "
                "{'beta': np.linspace(1, 4, 10)}, and select none of its values"
            )
        return self._profiled()

    def _intervals(self, confidence: float) -> list[tuple[Entry, Interval]]:
        check_confidence(confidence)
        intervals = []
        for entry in self._required_profile():
            interval = interval_along(self._dataset, entry, confidence)
            if interval is None:
                raise InputError(
                    f"an interval needs a finite log-likelihood at {FEWEST_POINTS} values of "
                    f"{entry.name} or more; give the profile more"
                )
            intervals.append((entry, interval))
        return intervals

    def _chosen(self, names: Names) -> list[str]:
        """Return the free numbers that some names or elements stand for."""
        free = Layout.of(self._dataset).free_elements(self._dataset)
        if names is None:
            return free
        chosen = []
        for name in [names] if isinstance(names, str) else names:
            elements = [each for each in free if name in (each, array_of(each))]
            if not elements:
                raise UnknownNameError(f"{name!r} was not maximised over{suggest(name, free)}")
            chosen += elements
        return chosen

    def _card(self) -> Card:
        results = self._dataset
        layout = Layout.of(results)
        rows = verdict_rows(
            results, "in that no check failed; none can see a maximum that no start found"
        )
        best = best_of(results)
        if np.isfinite(best["log_likelihood"]):
            error = f" ± {float(best['log_likelihood_sem']):.2f}" if layout.is_noisy else ""
            rows["log-likelihood"] = [f"{float(best['log_likelihood']):.2f}{error}"]
            numbers = {entry.name: best[entry.variable] for entry in layout.profile}
            numbers |= _numbers(best, layout)
            texts = [
                f"{name} = {layout.entry_of(name).text(float(numbers[name]))}"
                for name in sorted(numbers, key=_is_element)
            ]
            in_fours = [", ".join(texts[first : first + 4]) for first in range(0, len(texts), 4)]
            rows["best"] = first_lines(in_fours)
        if profiled := self._profiled():
            rows["estimate (95%)"] = [_interval_text(results, entry) for entry in profiled]
        else:
            rows |= _start_rows(results)
        size = counted(results.sizes.get(START, 1), "start")
        if profiled:
            size += f" at each of {np.prod([results.sizes[e.variable] for e in profiled]):,} values"
        return Card(
            f"{'Profile' if profiled else 'Maximum'}: {size}", rows | {"method": self._method_row()}
        )


def _is_element(name: str) -> bool:
    """Return True for an element of an array. Sorted by this, no long array hides a shared name."""
    return array_of(name) != name


def _start_rows(results: xr.Dataset) -> dict[str, list[str]]:
    """Return a row that counts the starts by their outcomes, and one with the heights reached.

    A start that was given up stopped on its way, so its height is that of no maximum.
    """
    outcomes = np.ravel(results["outcome"])
    counts = {outcome: np.count_nonzero(outcomes == outcome) for outcome in OUTCOMES}
    tally = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items() if count)
    heights = np.ravel(heights_of(results))[outcomes != OUTCOMES[GIVEN_UP]]
    reached = one_line(np.sort(heights)[::-1], "{:.1f}".format)
    return {"starts": [tally], "heights": reached} if reached else {"starts": [tally]}


def _numbers(results: xr.Dataset, layout: Layout) -> dict[str, xr.DataArray]:
    """Return the values of each number with bounds, by its flat name."""
    numbers = {}
    for entry in layout.bounds:
        values = results[entry.variable]
        axes = [dim for dim in values.dims if dim not in results["log_likelihood"].dims]
        for place in np.ndindex(*(values.sizes[axis] for axis in axes)):
            element = values.isel(dict(zip(axes, place, strict=True)))
            labels = [element[axis].item() for axis in axes]
            numbers[element_name(entry.name, labels) if axes else entry.name] = element.drop_vars(
                axes
            )
    return numbers


def _interval_text(results: xr.Dataset, entry: Entry) -> str:
    """Return a line with the estimate of a profiled name and its 95% interval."""
    interval = interval_along(results, entry, 0.95)
    if interval is None:
        return f"{entry.name} has too few values for one"
    estimate, lower, upper = map(entry.text, interval[:3])
    return f"{entry.name} = {estimate} ({lower} to {upper})"
