"""An ensemble's `ds.gillespie`: its analyses, and plots that import matplotlib when called."""

import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import xarray as xr
from numpy.typing import ArrayLike

from gillespie_dask.analysis.ensemble_analyses import EnsembleAnalyses
from gillespie_dask.analysis.lookup.approximation import caveats, is_between_outputs
from gillespie_dask.analysis.lookup.selection import Name, Names, Times, Total, find_flat
from gillespie_dask.analysis.plots.overlay import is_mean_field, mean_field_of
from gillespie_dask.analysis.statistics.distribution import distribution
from gillespie_dask.analysis.statistics.pairing import UnpairedWarning

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class EnsembleResults(EnsembleAnalyses):
    """Names, summaries and plots of an ensemble's results, in bounded memory.

    A name is a recorded species, reaction, event or definition, an element such as `I[child]`,
    `peak(I)`, `peak_time(I)`, `first_fired(lockdown)`, or a variable such as `end_time`. A
    DataArray along "replicate" can stand in for one. `total` sums each replicate over some axes
    first, or over all if True; "time" among them sums firings over the output times.

    If the results have dates, a date can stand for any time, and plots lie along the dates.

    The plots take `hue`, `col` and `row`, each a swept dim, an axis or "name"; `sharey`; and
    `ax` for a single panel. They return the Figure.
    """

    def plot(
        self,
        names: Names = None,
        *,
        total: Total = False,
        bands: Sequence[float] = (0.5, 0.95),
        paths: int = 3,
        mean_field: xr.Dataset | bool | None = None,
        **layout: Any,
    ) -> "Figure":
        """A fan chart: the median, central `bands` of the replicates, and the first few `paths`.

        `mean_field=True` draws the mean field over it as a dashed line, solved with the ensemble's
        own inputs. A result of `gd.mean_field` can be given instead, if it has the same inputs.
        The plot of such a result itself has only its curves.
        """
        from gillespie_dask.analysis.plots.plots import plot_curves, plot_fan

        names = (self._catalogue.recorded("counts") or None) if names is None else names
        quantities = self._find(names, total)
        overlay = (
            []
            if mean_field is None or mean_field is False
            else mean_field_of(mean_field, self._dataset, quantities, total)
        )
        if is_mean_field(self._dataset):
            return plot_curves(quantities, layout)
        return plot_fan(quantities, bands, paths, layout, caveats(self._dataset), overlay)

    def plot_distribution(
        self,
        name: Name,
        *,
        time: Times = None,
        total: Total = False,
        bins: ArrayLike | None = None,
        **layout: Any,
    ) -> "Figure":
        """Draw `distribution`."""
        from gillespie_dask.analysis.plots.plots import plot_distribution

        quantity = self._find([name], total)[0]
        result = distribution(self._catalogue, quantity, time, bins)
        return plot_distribution(result, quantity.name, layout, self._caveats(name))

    def plot_extinction(self, names: Names = None, **options: Any) -> "Figure":
        """Draw `extinction`, whose arguments it takes."""
        from gillespie_dask.analysis.plots.plots import plot_passage

        return self._draw(plot_passage, self.extinction, [names], options, is_passage=True)

    def plot_first_passage(self, names: Names = None, **options: Any) -> "Figure":
        """Draw `first_passage`, whose arguments it takes."""
        from gillespie_dask.analysis.plots.plots import plot_passage

        return self._draw(plot_passage, self.first_passage, [names], options, is_passage=True)

    def plot_joint_distribution(self, x: Name, y: Name, **options: Any) -> "Figure":
        """Draw `joint_distribution`, whose arguments it takes."""
        from gillespie_dask.analysis.plots.estimate_plots import plot_joint

        return self._draw(plot_joint, self.joint_distribution, [x, y], options)

    def plot_autocorrelation(self, name: Name, **options: Any) -> "Figure":
        """Draw `autocorrelation`, whose arguments it takes."""
        from gillespie_dask.analysis.plots.estimate_plots import plot_autocorrelation

        return self._draw(plot_autocorrelation, self.autocorrelation, [name], options)

    def plot_contrast(self, name: Names = None, **options: Any) -> "Figure":
        """Draw `contrast`, whose arguments it takes: the mean with its Monte Carlo interval, and
        the spread of the differences between their outermost `quantiles`.
        """
        from gillespie_dask.analysis.plots.estimate_plots import plot_paired

        return self._draw(plot_paired, self.contrast, [name], options)

    def plot_sensitivity(self, name: Names = None, **options: Any) -> "Figure":
        """The same for `sensitivity`, with a spread only if `quantiles` are given."""
        from gillespie_dask.analysis.plots.estimate_plots import plot_paired

        return self._draw(plot_paired, self.sensitivity, [name], {"quantiles": ()} | options)

    def _draw(
        self,
        plot: "Callable[..., Figure]",
        analyse: Callable[..., xr.Dataset],
        names: list[Names],
        options: dict[str, Any],
        *,
        is_passage: bool = False,
    ) -> "Figure":
        """Gives the layout among the options to `plot`, and the rest to `analyse`."""
        from gillespie_dask.analysis.plots.facets import LAYOUT

        layout = {option: options.pop(option) for option in LAYOUT if option in options}
        # A figure says in its own note that the points are not paired.
        with warnings.catch_warnings(action="ignore", category=UnpairedWarning):
            result = analyse(*names, **options)
        return plot(result, layout, self._caveats(*names, is_passage=is_passage))

    def _caveats(self, *names: Names, is_passage: bool = False) -> str:
        """For under a plot of these names."""
        between_outputs = is_passage or any(
            is_between_outputs(quantity.source.name)
            for name in names
            for quantity in find_flat(self._catalogue, name, False)
        )
        return caveats(self._dataset, between_outputs=between_outputs)
