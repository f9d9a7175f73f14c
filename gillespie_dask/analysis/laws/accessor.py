"""The `ds.gillespie` of the master equation. Its plots import matplotlib only when called."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from gillespie_dask.analysis.laws import statistics
from gillespie_dask.analysis.laws.again import Again, with_bounds
from gillespie_dask.analysis.lookup.approximation import caveats
from gillespie_dask.analysis.lookup.names import Catalogue
from gillespie_dask.analysis.lookup.quantities import Quantity
from gillespie_dask.analysis.lookup.selection import (
    Names,
    Times,
    Total,
    find,
    find_flat,
    make_room,
    select_times,
    side_by_side,
    values_of,
)
from gillespie_dask.analysis.passage.forms import Threshold
from gillespie_dask.analysis.passage.passage import (
    curve_times,
    sum_text,
    terms_of_sums,
    times_asked,
)
from gillespie_dask.analysis.statistics.distribution import (
    MOST_BINS,
    pooled_times,
    times_apart,
    times_restored,
)
from gillespie_dask.analysis.statistics.summary import NAME, QUANTILES, quantile_levels
from gillespie_dask.arguments import finite, whole
from gillespie_dask.dates import When
from gillespie_dask.dates.in_results import calendar_in, with_dates
from gillespie_dask.errors import InputError, NotOffered, brief
from gillespie_dask.model.display import Card, ShownAsCard, counted, one_line
from gillespie_dask.projection.dataset import METHOD, STATE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_JOINT_BINS = 1000  # for each name, by default
_CURVE_TIMES = 200  # at which a figure has the probability of a passage


class LawResults(ShownAsCard):
    """What `law.gillespie` offers for the Dataset that `gd.master_equation` returns.

    Its methods take the same names as those of an ensemble's results, and give the same figures
    with no sampling error. With `stop_when`, they describe the paths that have not stopped, as an
    ensemble's do.

    Example:
        >>> model = gd.Model(
        ...     species={"I": 3, "R": 0},
        ...     parameters={"gamma": 1},
        ...     reactions={"recovery": "I -> R @ gamma * I"},
        ... )
        >>> law = gd.master_equation(model, times=[0, 1, 2], sweep={"gamma": [1, 2]})
        >>> law["probability"].dims
        ('gamma', 'time', 'state')
    """

    def __init__(self, dataset: xr.Dataset) -> None:
        self._dataset = dataset

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        offered = ", ".join(name for name in dir(type(self)) if not name.startswith("_"))
        raise NotOffered(
            f"the master equation has no {name}(), but only {offered}. For the analyses of paths, "
            f"run an ensemble"
        )

    def __getitem__(self, name: str) -> xr.DataArray:
        """Return a name's value in each state, with its axes as dims."""
        return _values(self._dataset, name, False)

    def summary(
        self,
        names: Names = None,
        *,
        time: Times = None,
        total: Total = False,
        quantiles: ArrayLike = QUANTILES,
    ) -> xr.Dataset:
        """Return a Dataset of the names' `mean`, `std` and `quantiles`, with a `sem` of zero.

        Args:
            names: A name, or several; by default all that are recorded.
            time: One output time, or a slice or a list of them; by default all.
            total: The axes to sum over first, or True for all.
            quantiles: The levels of the quantiles, from 0 to 1.

        Example:
            >>> law.gillespie.summary("I", time=1)["mean"].round(4).values.tolist()
            [1.1036, 0.406]
        """
        dataset = select_times(self._dataset, time)
        if isinstance(names, str | xr.DataArray):
            return _described(dataset, _values(dataset, names, total), quantiles)
        parts = []
        for quantity in find_flat(Catalogue(dataset), names, total):
            flat = make_room(side_by_side([quantity], quantity.source), [NAME])
            flat = flat.rename({flat.dims[-1]: NAME})
            flat = flat.assign_coords({NAME: np.array(quantity.labels, object)})
            parts.append(_described(dataset, flat, quantiles))
        return xr.concat(parts, NAME, data_vars="all", coords="minimal", compat="override")

    def distribution(
        self,
        name: str,
        *,
        time: Times = None,
        total: Total = False,
        bins: ArrayLike | None = None,
        pool: bool = True,
    ) -> xr.Dataset:
        """Return the distribution of a name, as a Dataset of the `probability` of each `value`.

        Where values are put into bins, `value` is the lower edge of each bin.

        Args:
            name: A recorded name.
            time: One output time, by default the last, or a slice or a list of times to pool.
            total: The axes to sum over first, or True for all.
            bins: The number of bins, or their edges. By default whole numbers get one each, and
                anything else gets 50.
            pool: False keeps several times apart, along the dim `time`, with the same bins.

        Example:
            >>> found = law.gillespie.distribution("I", time=1)["probability"]
            >>> found.sel(gamma=1).round(3).values.tolist()
            [0.253, 0.441, 0.257, 0.05]
        """
        return self._distribution({"value": (name, bins)}, time, total, MOST_BINS, pool=pool)

    def joint_distribution(
        self,
        x: str,
        y: str,
        *,
        time: Times = None,
        total: Total = False,
        bins: Any = None,
        pool: bool = True,
    ) -> xr.Dataset:
        """Return the `probability` of each pair of values, along the dims `x` and `y`.

        Args:
            x: The first name.
            y: The second name.
            time: One output time, by default the last, or a slice or a list of times to pool.
            total: The axes to sum over first, or True for all.
            bins: The number of bins or their edges, or a tuple that has those of each name. By
                default whole numbers get one each, if they span at most 1,000.
            pool: False keeps several times apart, along the dim `time`, with the same bins.

        Example:
            >>> joint = law.gillespie.joint_distribution("I", "R", time=1)["probability"]
            >>> joint.sel(gamma=1, x=1).round(3).values.tolist()
            [0.0, 0.0, 0.441, 0.0]
        """
        pair = bins if isinstance(bins, tuple) else (bins, bins)
        if len(pair) != 2:
            raise InputError(f"a tuple of bins needs one entry for each name, got {brief(bins)}")
        by_dim = {"x": (x, pair[0]), "y": (y, pair[1])}
        result = self._distribution(by_dim, time, total, _MOST_JOINT_BINS, pool=pool)
        return result.assign_attrs(x=x, y=y)

    def extinction(
        self, names: Names = None, *, total: Total = True, times: ArrayLike | None = None
    ) -> xr.Dataset:
        """Return the probability that the names' sum has reached zero by each time.

        Args:
            names: The names to add up. With none, it is the probability of absorption.
            total: The axes to sum over first; by default all.
            times: The times at which to give the probability; by default the output times.

        Returns:
            A Dataset like that of `first_passage`.

        Example:
            >>> law.gillespie.extinction("I")["probability"].sel(gamma=1).round(3).values.tolist()
            [0.0, 0.253, 0.646]
        """
        self._refuse_stop()
        if names is None:
            result = Again(self._dataset).absorption(times_asked(self._dataset, times))
            return self._dated(result, "absorption")
        quantities = find(self._catalogue, names, total)
        result = self._passage(quantities, Threshold(0, rising=False), times)
        return self._dated(result, f"extinction of {sum_text(quantities)}")

    def first_passage(
        self,
        names: Names = None,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
        total: Total = False,
        times: ArrayLike | None = None,
    ) -> xr.Dataset:
        """Return the probability that the names' sum has been at or beyond a level by each time.

        The equation is solved again with a stop at that level.

        Args:
            names: The names to add up. With no names and no level, it is the probability that
                `stop_when` has been met.
            at_least: The level, if the sum must rise to it.
            at_most: The level, if the sum must fall to it.
            total: The axes to sum over first, or True for all.
            times: The times at which to give the probability; by default the output times.

        Returns:
            A Dataset of the `probability`. It lies between `lower` and `upper`, which differ by the
            probability that was lost.

        Example:
            >>> passed = law.gillespie.first_passage("R", at_least=1, times=[0.5])
            >>> passed["probability"].sel(gamma=1).round(3).item()
            0.777
        """
        dataset = self._dataset
        levels = [level for level in (at_least, at_most) if level is not None]
        if names is None and not levels and self._stop_when is not None:
            if times is None:
                result = with_bounds(dataset["stopped"], dataset["lost"]).drop_encoding()
            else:
                result = Again(dataset).stop(times_asked(dataset, times))
            return self._dated(result, f"first passage to {self._stop_when}")
        if names is None or len(levels) != 1:
            raise InputError(
                "a first passage needs a name with either at_least= or at_most=, "
                "or else none of them and a solution that has stop_when"
            )
        self._refuse_stop()
        quantities = find(self._catalogue, names, total)
        threshold = Threshold(finite(levels[0], "the level"), rising=at_most is None)
        event = f"{sum_text(quantities)} {'>=' if threshold.rising else '<='} {levels[0]:g}"
        return self._dated(self._passage(quantities, threshold, times), f"first passage to {event}")

    def states(self, count: int, *, seed: Any = None, time: When | None = None) -> xr.Dataset:
        """Draw states from the distribution, as a `start` for `gd.Ensemble` or `gd.Filter`.

        Args:
            count: How many to draw, independently, at each sweep point.
            seed: An integer or a SeedSequence. By default a new one is drawn.
            time: The output time whose distribution to draw from; by default the last.

        Example:
            >>> states = law.sel(gamma=1).gillespie.states(100, seed=1, time=1)
            >>> gd.Ensemble(model, start=states, times=[2, 3], seed=1).run().sizes["replicate"]
            100
        """
        chosen = _at_times(self._dataset, time)["time"]
        if chosen.ndim:
            raise InputError(f"states are drawn at one time, got {brief(time)}")
        return Again(self._dataset).states(whole(count, "count", 1), float(chosen), seed)

    def plot(
        self,
        names: Names = None,
        *,
        x: str = "time",
        time: Times = None,
        total: Total = False,
        line: str = "median",
        bands: Sequence[float] = (0.5, 0.95),
        **layout: Any,
    ) -> "Figure":
        """Draw a fan chart over time, or against a swept value or an axis, and return its Figure.

        Args:
            names: A name, or several; by default the recorded species that lie along `x`.
            x: The dim along the horizontal axis: "time", a swept dim or an axis.
            time: One output time, or a slice or a list of them. By default it is all of them, or
                the last if `x` is another dim and "time" is not `hue`, `col` or `row`.
            total: The axes to sum over first, or True for all.
            line: "median" or "mean". The bands are quantiles with either.
            bands: The probability within each central band.
            **layout: How to arrange the figure. `hue`, `col` and `row` each take a swept dim, an
                axis, "name" or "time", to tell by colour, by columns or by rows of panels. Any dims
                that are left get panels. `sharey` is True, False, "row" or "col"; by default the
                panels of one name share a scale, unless they differ a hundredfold. `xscale` is
                "linear" or "log"; by default the axis is logarithmic if the values of `x` are
                spread by ratios, as in a dilution series. `yscale` is "linear", the default, or
                "log". `ax` is a matplotlib Axes to draw a single panel into.

        Example:
            >>> figure = law.gillespie.plot(["I", "R"], col="gamma")
            >>> figure = law.gillespie.plot("I", x="gamma", time=1, line="mean")
        """
        from gillespie_dask.analysis.plots.charts import times_to_draw
        from gillespie_dask.analysis.plots.fans import Spread, names_along, plot_exact_fan

        spread = Spread(line, bands)
        dataset = select_times(self._dataset, times_to_draw(self._dataset, x, time, total, layout))
        catalogue = Catalogue(dataset)
        if names is None:
            names = names_along(x, catalogue, total)
        quantities = find(catalogue, names, total)
        summary_of = partial(_described, dataset)
        return plot_exact_fan(quantities, summary_of, x, spread, layout, self._caveats())

    def plot_distribution(
        self,
        name: str,
        *,
        time: Times = None,
        total: Total = False,
        bins: ArrayLike | None = None,
        **layout: Any,
    ) -> "Figure":
        """Draw `distribution` as histograms, without its far tails, and return its Figure.

        Args:
            name: A recorded name.
            time: One output time, by default the last, or a slice or a list of them. Several are
                pooled, unless `hue`, `col` or `row` is "time"; the default is then all.
            total: The axes to sum over first, or True for all.
            bins: The number of bins, or their edges. By default whole numbers get one each, and
                anything else gets 50. Panels that differ a hundredfold then get bins of their own.
            **layout: `hue`, `col`, `row`, `sharey`, `yscale` and `ax`, as in `plot`.

        Example:
            >>> figure = law.gillespie.plot_distribution("I", time=[1, 2], col="time", hue="gamma")
        """
        from gillespie_dask.analysis.plots.histograms import plot_distribution, times_to_bin

        time, pool = times_to_bin(time, layout)

        def with_bins(bins: ArrayLike | None) -> xr.Dataset:
            return self.distribution(name, time=time, total=total, bins=bins, pool=pool)

        return plot_distribution(with_bins, bins, name, layout, self._caveats())

    def plot_joint_distribution(
        self,
        x: str,
        y: str,
        *,
        time: Times = None,
        total: Total = False,
        bins: Any = None,
        **layout: Any,
    ) -> "Figure":
        """Draw `joint_distribution` as a heat map, without its far tails, and return its Figure.

        Args:
            x: The name along the horizontal axis.
            y: The name along the vertical axis.
            time: One output time, by default the last, or a slice or a list of them. Several are
                pooled, unless `col` or `row` is "time"; the default is then all.
            total: The axes to sum over first, or True for all.
            bins: The number of bins or their edges, or a tuple that has those of each name. By
                default whole numbers get one each, if they span at most 1,000.
            **layout: `col`, `row`, `sharey` and `ax`, as `plot` describes them.

        Example:
            >>> figure = law.gillespie.plot_joint_distribution("I", "R", time=1)
        """
        from gillespie_dask.analysis.plots.histograms import plot_joint, times_to_bin

        time, pool = times_to_bin(time, layout)

        def with_bins(bins: Any) -> xr.Dataset:
            return self.joint_distribution(x, y, time=time, total=total, bins=bins, pool=pool)

        return plot_joint(with_bins, bins, layout, self._caveats())

    def plot_extinction(
        self,
        names: Names = None,
        *,
        x: str = "time",
        total: Total = True,
        times: ArrayLike | None = None,
        **layout: Any,
    ) -> "Figure":
        """Draw `extinction`, and return its Figure.

        Args:
            names: The names to add up. With none, it is the probability of absorption.
            x: The dim along the horizontal axis: "time", a swept dim or an axis.
            total: The axes to sum over first; by default all.
            times: The times at which to draw the probability. By default it is a curve from the
                start to the last output time, or the value at that last time if `x` is another dim.
            **layout: `hue`, `col`, `row`, `sharey`, `xscale`, `yscale` and `ax`, as in `plot`.

        Example:
            >>> figure = law.gillespie.plot_extinction("I")
        """
        return self._plot_passage(partial(self.extinction, names, total=total), x, times, layout)

    def plot_first_passage(
        self,
        names: Names = None,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
        x: str = "time",
        total: Total = False,
        times: ArrayLike | None = None,
        **layout: Any,
    ) -> "Figure":
        """Draw `first_passage`, and return its Figure.

        Args:
            names: The names to add up. With no names and no level, it is the probability that
                `stop_when` has been met.
            at_least: The level, if the sum must rise to it.
            at_most: The level, if the sum must fall to it.
            x: The dim along the horizontal axis: "time", a swept dim or an axis.
            total: The axes to sum over first, or True for all.
            times: The times at which to draw the probability. By default it is a curve from the
                start to the last output time, or the value at that last time if `x` is another dim.
            **layout: `hue`, `col`, `row`, `sharey`, `xscale`, `yscale` and `ax`, as in `plot`.

        Example:
            >>> figure = law.gillespie.plot_first_passage("R", at_least=2)
        """
        analyse = partial(
            self.first_passage, names, at_least=at_least, at_most=at_most, total=total
        )
        return self._plot_passage(analyse, x, times, layout)

    def _plot_passage(
        self,
        analyse: Callable[..., xr.Dataset],
        x: str,
        times: ArrayLike | None,
        layout: Mapping[str, Any],
    ) -> "Figure":
        from gillespie_dask.analysis.plots.charts import times_to_draw
        from gillespie_dask.analysis.plots.estimate_plots import plot_passage

        times = times_to_draw(self._dataset, x, times, False, layout)
        as_curve = x == "time" and times is None
        if as_curve:
            with suppress(InputError):  # a saved copy has its stop only at the output times
                Again(self._dataset)
                times = curve_times(self._dataset, _CURVE_TIMES)
        return plot_passage(
            analyse(times=times), x, layout, caveats(self._dataset), may_cut=as_curve
        )

    @cached_property
    def _catalogue(self) -> Catalogue:
        return Catalogue(self._dataset)

    @property
    def _stop_when(self) -> str | None:
        condition: str | None = json.loads(self._dataset.attrs[METHOD])["stop_when"]
        return condition

    def _caveats(self) -> str:
        given = f"Given that {self._stop_when} has not been met" if self._stop_when else ""
        return ". ".join(filter(None, [given.replace("$", r"\$"), caveats(self._dataset)]))

    def _refuse_stop(self) -> None:
        if self._stop_when is not None:
            raise InputError(
                f"the paths end at {self._stop_when!r}, so what they do later is unknown; "
                f"first_passage() gives the probability of that stop. For any other, solve the "
                f"equation without stop_when"
            )

    def _dated(self, result: xr.Dataset, event: str) -> xr.Dataset:
        if "time" in result.dims:
            result = with_dates(result, calendar_in(self._dataset))
        return result.assign_attrs(event=event)

    def _passage(
        self, quantities: Sequence[Quantity], threshold: Threshold, times: ArrayLike | None
    ) -> xr.Dataset:
        """Return the passages of the sums, along any axes that the quantities have."""
        sums = terms_of_sums(self._catalogue, quantities)
        if sums is None:
            raise InputError("a passage of the master equation needs names, and no DataArray")
        again = Again(self._dataset)
        grid = times_asked(self._dataset, times)
        cells = np.empty(sums.shape, object)
        for cell in np.ndindex(sums.shape):
            cells[cell] = again.passage(list(sums.to_numpy()[cell]), threshold, grid)
        if not sums.dims:
            only: xr.Dataset = cells.item()
            return only
        joined = xr.combine_nested(
            cells.tolist(), list(sums.dims), data_vars="all", coords="minimal", compat="override"
        )
        assert isinstance(joined, xr.Dataset)
        return joined.assign_coords(sums.coords).transpose(..., *sums.dims, "time")

    def _distribution(
        self,
        by_dim: dict[str, tuple[str, Any]],
        time: Times,
        total: Total,
        most: int,
        *,
        pool: bool,
    ) -> xr.Dataset:
        """Return a distribution along some dims, each of which has a name and its bins."""
        dataset = _at_times(self._dataset, time)
        uppers = {dim: "upper" if len(by_dim) == 1 else f"{dim}_upper" for dim in by_dim}
        taken = [*uppers, *uppers.values()]
        probabilities = make_room(_probabilities(dataset), taken)
        arrays = [make_room(_values(dataset, name, total), taken) for name, _ in by_dim.values()]
        if not pool:
            probabilities = times_apart(probabilities)
            arrays = [times_apart(array) for array in arrays]
        edges = [
            statistics.edges_of(array, probabilities, bins, most)
            for array, (_, bins) in zip(arrays, by_dim.values(), strict=True)
        ]
        if (count := np.prod([len(each) - 1 for each, _ in edges])) > MOST_BINS:
            raise InputError(f"{count:,} bins are over {MOST_BINS:,}; take fewer")
        shares = statistics.binned(arrays, edges, probabilities, list(by_dim))
        result = xr.Dataset({"probability": shares}, attrs=pooled_times(probabilities))
        for dim, (dim_edges, _) in zip(by_dim, edges, strict=True):
            result = result.assign_coords({dim: dim_edges[:-1], uppers[dim]: (dim, dim_edges[1:])})
        return times_restored(result)

    def _card(self) -> Card:
        dataset = self._dataset
        rows = {
            "names": one_line(Catalogue(dataset).everything()),
            "lost": [f"at most {float(dataset['lost'].max()):.2g}"] if "lost" in dataset else [],
            "stop_when": [self._stop_when] if self._stop_when else [],
        }
        return Card(f"Master equation: {counted(dataset.sizes.get(STATE, 1), 'state')}", rows)


def _probabilities(dataset: xr.Dataset) -> xr.DataArray:
    if "probability" not in dataset or STATE not in dataset["probability"].dims:
        raise InputError(f"the dataset has lost its probability along {STATE!r}; ask before that")
    return dataset["probability"]


def _values(dataset: xr.Dataset, name: str | xr.DataArray, total: Total) -> xr.DataArray:
    quantity = find(Catalogue(dataset), [name], total)[0]
    values = values_of(quantity, quantity.source)
    if STATE not in values.dims:
        raise InputError(f"{quantity.name} has no value for each {STATE!r}")
    return values


def _described(dataset: xr.Dataset, values: xr.DataArray, quantiles: ArrayLike) -> xr.Dataset:
    values = make_room(values, statistics.FIGURES)
    probabilities = make_room(_probabilities(dataset), statistics.FIGURES)
    return statistics.describe(values, probabilities, quantile_levels(quantiles))


def _at_times(dataset: xr.Dataset, time: Times) -> xr.Dataset:
    """Return the dataset at some times, and by default at its last."""
    if time is None:
        return dataset.isel(time=-1, missing_dims="ignore")
    return select_times(dataset if "time" in dataset.dims else dataset.expand_dims("time"), time)
