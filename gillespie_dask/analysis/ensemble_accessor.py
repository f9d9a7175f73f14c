"""The `ds.gillespie` of an ensemble. Its plots import matplotlib only when they are called."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import xarray as xr
from numpy.typing import ArrayLike

from gillespie_dask.analysis.lookup.approximation import caveats, is_between_outputs
from gillespie_dask.analysis.lookup.names import Catalogue
from gillespie_dask.analysis.lookup.quantities import Quantity
from gillespie_dask.analysis.lookup.repeats import refuse_repeats
from gillespie_dask.analysis.lookup.selection import (
    Name,
    Names,
    Times,
    Total,
    find,
    find_flat,
    select_times,
    values_of,
)
from gillespie_dask.analysis.lookup.sketched import is_summary, unanswerable
from gillespie_dask.analysis.passage.passage import Settings, extinction, first_passage
from gillespie_dask.analysis.plots.overlay import is_mean_field, mean_field_of
from gillespie_dask.analysis.states import mean_field_states, states_of
from gillespie_dask.analysis.statistics.autocorrelation import autocorrelation
from gillespie_dask.analysis.statistics.contrasts import UNPAIRED, Paired
from gillespie_dask.analysis.statistics.distribution import distribution, joint_distribution
from gillespie_dask.analysis.statistics.pairing import UnpairedWarning, with_pairing_mark
from gillespie_dask.analysis.statistics.summary import QUANTILES, summarise, summarise_flat
from gillespie_dask.model.display import Card, one_line
from gillespie_dask.model.model import Model
from gillespie_dask.model.schema import listed
from gillespie_dask.typedefs import REPLICATE

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class EnsembleResults:
    """The statistics and plots that `ds.gillespie` offers for an ensemble's results.

    They work in bounded memory, however large the store is. `ds.gillespie["I"]` gives the values
    of one name as a DataArray, with its axes as dims.

    The methods take names. A name is a recorded species, variable, reaction, event or definition,
    or an element of one, such as `I[child]`. It may also be `peak(I)`, `peak_time(I)`,
    `first_fired(lockdown)`, or an output such as `end_time`. A DataArray along "replicate" can
    stand in for a name.

    The argument `total` first sums each replicate over some axes, or over all of them if it is
    True. With "time" among the axes, it sums a reaction's firings over the output times.

    If the results have dates, a date can stand for any time, and plots lie along the dates.

    The plots share their layout options, which `plot` describes.

    Example:
        >>> model = gd.Model(
        ...     species={"I": 10, "R": 0},
        ...     parameters={"gamma": 1},
        ...     reactions={"recovery": "I -> R @ gamma * I"},
        ... )
        >>> ds = gd.Ensemble(
        ...     model,
        ...     times=[0, 1, 2, 30],
        ...     replicates=20,
        ...     seed=1,
        ...     sweep={"gamma": [1, 2]},
        ...     record=["I", "R", "recovery"],
        ... ).run()
        >>> ds.gillespie["I"].dims
        ('gamma', 'replicate', 'time')
    """

    def __init__(self, dataset: xr.Dataset) -> None:
        self._dataset = dataset

    def __getitem__(self, name: str) -> xr.DataArray:
        """Return a name's values, with its axes as dims. Nothing is read from a store yet."""
        return self.total(name, False)

    def __iter__(self) -> Iterator[str]:
        return iter(self._catalogue.everything())

    def __contains__(self, name: str) -> bool:
        try:
            find_flat(self._catalogue, [name], False)
        except KeyError:
            return False
        return True

    def __repr__(self) -> str:
        return Card("Results", {"names": one_line([*self])}).text()

    def total(self, name: str, over: Total = True) -> xr.DataArray:
        """Return each replicate's values of a name, summed over some axes.

        Args:
            name: A recorded name.
            over: An axis, several, or True for all. "time" sums firings over the output times.

        Returns:
            A DataArray, which is NaN where any term is unknown.

        Example:
            >>> recovered = ds.gillespie.total("recovery", "time")
            >>> int(recovered.min()), int(recovered.max())
            (10, 10)
        """
        self._require_replicates("the values of single replicates", f"take summary({name!r})")
        quantity = find(self._catalogue, [name], over)[0]
        return values_of(quantity, quantity.source)

    def summary(
        self,
        names: Names = None,
        *,
        time: Times = None,
        total: Total = False,
        quantiles: ArrayLike = QUANTILES,
    ) -> xr.Dataset:
        """Return statistics over the replicates, with exact quantiles.

        Args:
            names: A name, or several; by default all that are recorded over time.
            time: One output time, or a slice or a list of them; by default all.
            total: The axes to sum each replicate over first, or True for all.
            quantiles: The levels of the quantiles, from 0 to 1.

        Returns:
            A Dataset of `mean`, `std`, `sem`, `min`, `max`, `quantiles`, and the number of
            `replicates` behind them. One name keeps its axes as dims, and several lie along the dim
            `name`. For `first_fired(event)`, `unfired` counts the replicates in which it never
            fired.

        Example:
            >>> summary = ds.gillespie.summary("I", time=[0, 30])
            >>> summary["mean"].sel(gamma=1).values.tolist()
            [10.0, 0.0]
        """
        names = self._checked(names)
        catalogue = self._catalogue_at(time)
        if isinstance(names, str | xr.DataArray):
            return summarise(find(catalogue, names, total), quantiles)[0]
        return summarise_flat(find_flat(catalogue, names, total), quantiles)

    def distribution(
        self,
        name: Name,
        *,
        time: Times = None,
        total: Total = False,
        bins: ArrayLike | None = None,
        pool: bool = True,
    ) -> xr.Dataset:
        """Return the distribution of a name's values over the replicates.

        Args:
            name: A name, or a DataArray along "replicate".
            time: One output time, by default the last, or a slice or a list of times to pool.
            total: The axes to sum each replicate over first, or True for all.
            bins: The number of bins, or their edges. By default whole numbers get one each, if they
                span at most 1,000; anything else gets 50.
            pool: False keeps several times apart, along the dim `time`, with the same bins.

        Returns:
            A Dataset of the `probability` and `frequency` of each `value`, which is the lower edge
            of a bin. Pooled times add a `sem`, from the scatter between replicates.

        Example:
            >>> final = ds.gillespie.distribution("R", time=30)
            >>> float(final["probability"].sel(gamma=1, value=10))
            1.0
        """
        return distribution(self._catalogue, self._find([name], total)[0], time, bins, pool=pool)

    def joint_distribution(
        self,
        x: Name,
        y: Name,
        *,
        time: Times = None,
        total: Total = False,
        bins: Any = None,
        pool: bool = True,
    ) -> xr.Dataset:
        """Return the distribution of the pairs of values that two names have in one replicate.

        Args:
            x: The first name, or a DataArray along "replicate".
            y: The second name or DataArray.
            time: One output time, by default the last, or a slice or a list of times to pool.
            total: The axes to sum each replicate over first, or True for all.
            bins: The number of bins or their edges, or a tuple that has those of each name. By
                default each name gets at most 100.
            pool: False keeps several times apart, along the dim `time`, with the same bins.

        Returns:
            A Dataset like that of `distribution`, along the dims `x` and `y`.

        Example:
            >>> joint = ds.gillespie.joint_distribution("I", "R", time=30)
            >>> float(joint["probability"].sel(gamma=1, x=0, y=10))
            1.0
        """
        first, second = self._find([x, y], total)
        return joint_distribution(first, second, time, bins, pool=pool)

    def autocorrelation(
        self,
        name: Name,
        *,
        time: Times = None,
        max_lag: float | None = None,
        total: Total = False,
        confidence: float = 0.95,
    ) -> xr.Dataset:
        """Return the autocorrelation of a stationary process.

        Args:
            name: A name, or a DataArray along "replicate".
            time: A slice of evenly spaced output times that leaves out the transient.
            max_lag: The longest lag, in units of time; by default half of the span.
            total: The axes to sum each replicate over first, or True for all.
            confidence: The level of the interval from `lower` to `upper`.

        Returns:
            A Dataset of the `autocorrelation` at each `lag`, with its `sem`, `lower` and `upper`.

        Example:
            >>> queue = gd.Model(
            ...     species={"N": 5}, reactions={"arrival": "0 -> N @ 5", "departure": "N -> 0 @ N"}
            ... )
            >>> steady = gd.Ensemble(queue, times=range(21), replicates=20, seed=1).run()
            >>> result = steady.gillespie.autocorrelation("N", time=slice(5, None), max_lag=2)
            >>> result["lag"].values.tolist()
            [0.0, 1.0, 2.0]
        """
        return autocorrelation(self._find([name], total)[0], time, max_lag, confidence)

    def contrast(
        self,
        name: Names = None,
        *,
        along: str | None = None,
        baseline: Any = None,
        time: Times = None,
        total: Total = False,
        quantiles: ArrayLike = QUANTILES,
        confidence: float = 0.95,
    ) -> xr.Dataset:
        """Compare the points of a sweep with a baseline, replicate by replicate.

        It summarises each replicate's value less the same replicate's value at the baseline. That
        works if the points are paired, which means that they share their random numbers. If they
        are not, as under the rejection method, the differences are mostly noise. The `quantiles`,
        `std`, `min` and `max` are then NaN, and a warning says how to pair them.

        Args:
            name: A name, or several; by default all that are recorded over time.
            along: The swept dim to compare along. It is needed only if there are several.
            baseline: The label to compare with; by default the first.
            time: One output time, or a slice or a list of them; by default all.
            total: The axes to sum each replicate over first, or True for all.
            quantiles: The levels of the quantiles, from 0 to 1.
            confidence: The level of the interval from `lower` to `upper`.

        Returns:
            A `summary` of the differences, with `lower` and `upper`. Those are only the Monte Carlo
            error of the mean, which more replicates shrink to nothing. The `quantiles` are the
            spread of the differences, and so a forecast's interval.

        Example:
            >>> effect = ds.gillespie.contrast("I", baseline=1, time=1).sel(gamma=2)
            >>> bool(effect["upper"] < 0)  # faster recovery leaves fewer infectious
            True
        """
        paired = Paired(self._catalogue_at(time), self._checked(name), along, total)
        return _warned_if_unpaired(paired.contrast(baseline, quantiles, confidence))

    def sensitivity(
        self,
        name: Names = None,
        *,
        along: str | None = None,
        time: Times = None,
        total: Total = False,
        quantiles: ArrayLike = QUANTILES,
        confidence: float = 0.95,
    ) -> xr.Dataset:
        """Estimate how fast a result changes with a swept value.

        It summarises each replicate's slope between the two neighbours of each sweep point. A sweep
        of only two points gives the one slope between them.

        Args:
            name: A name, or several; by default all that are recorded over time.
            along: The swept dim to compare along. It is needed only if there are several.
            time: One output time, or a slice or a list of them; by default all.
            total: The axes to sum each replicate over first, or True for all.
            quantiles: The levels of the quantiles, from 0 to 1.
            confidence: The level of the interval from `lower` to `upper`.

        Returns:
            A Dataset like that of `contrast`, at the middle between each pair of points.

        Example:
            >>> slope = ds.gillespie.sensitivity("I", time=1)
            >>> bool(slope["mean"].sel(gamma=1.5) < 0)
            True
        """
        paired = Paired(self._catalogue_at(time), self._checked(name), along, total)
        return _warned_if_unpaired(paired.sensitivity(quantiles, confidence))

    def extinction(
        self,
        names: Names = None,
        *,
        total: Total = True,
        times: ArrayLike | None = None,
        confidence: float = 0.95,
        recompute: bool = True,
        model: Model | None = None,
    ) -> xr.Dataset:
        """Return the probability that the names' sum has reached zero by each time.

        With names it is a `first_passage` to zero. A replicate that is stopped or truncated first
        is censored.

        Args:
            names: The names to add up. With none, it is the probability of absorption.
            total: The axes to sum each replicate over first; by default all.
            times: The times at which to give the probability; by default the output times.
            confidence: The level of the interval from `lower` to `upper`.
            recompute: False takes only what the outputs tell, and computes no path again.
            model: The model, which is needed only for a store whose model has Python callables.

        Returns:
            A Dataset like that of `first_passage`.

        Example:
            >>> extinct = ds.gillespie.extinction("I", times=[0, 30])
            >>> extinct["probability"].sel(gamma=1).values.tolist()
            [0.0, 1.0]
        """
        settings = Settings(times, confidence, recompute, model)
        return extinction(self._catalogue, self._checked(names), total, settings)

    def first_passage(
        self,
        names: Names = None,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
        total: Total = False,
        times: ArrayLike | None = None,
        confidence: float = 0.95,
        recompute: bool = True,
        model: Model | None = None,
    ) -> xr.Dataset:
        """Return the probability that the names' sum has been at or beyond a level by each time.

        Unless the outputs tell that exactly, the paths are computed again, which takes as long as
        their run. With `recompute=False`, or if the dataset does not lead back to its run, the
        result is the lower bound that the output times give, and has the coordinate `bound`.

        Args:
            names: The names to add up. With no names and no level, it is the probability that
                `stop_when` has been met.
            at_least: The level, if the sum must rise to it.
            at_most: The level, if the sum must fall to it.
            total: The axes to sum each replicate over first, or True for all.
            times: The times at which to give the probability; by default the output times.
            confidence: The level of the interval from `lower` to `upper`.
            recompute: False takes only what the outputs tell, and computes no path again.
            model: The model, which is needed only for a store whose model has Python callables.

        Returns:
            A Dataset of the `probability`, from `lower` to `upper`, with the numbers that have
            `passed`, that are `censored`, and of the `replicates` that are not censored.

        Example:
            >>> half = ds.gillespie.first_passage("R", at_least=5, times=[0, 30])
            >>> half["passed"].sel(gamma=1).values.tolist()
            [0, 20]
        """
        settings = Settings(times, confidence, recompute, model)
        names = self._checked(names)
        return first_passage(self._catalogue, names, total, at_least, at_most, settings)

    def states(self, *, model: Model | None = None) -> xr.Dataset:
        """Return the state in which each path ended, at the horizon or where it was stopped.

        If the run did not keep its final states, its paths are simulated again.

        Args:
            model: The model, which is needed only for a store whose model has Python callables.

        Returns:
            A Dataset to give to `gd.Ensemble` as `start`. It has the `time`, the `counts` of every
            species, and all else that the future depends on.

        Example:
            >>> states = ds.gillespie.states()
            >>> states["counts"].sel(gamma=1, replicate=0).values.tolist()
            [0, 10]
        """
        if is_mean_field(self._dataset):
            return mean_field_states(self._dataset)
        self._require_replicates("the states in which its paths ended")
        return with_pairing_mark(states_of(self._dataset, model), self._dataset)

    def plot(
        self,
        names: Names = None,
        *,
        x: str = "time",
        time: Times = None,
        total: Total = False,
        line: str = "median",
        bands: Sequence[float] = (0.5, 0.95),
        paths: int | None = None,
        mean_field: xr.Dataset | bool | None = None,
        **layout: Any,
    ) -> "Figure":
        """Draw a fan chart over time, or against a swept value or an axis, and return its Figure.

        A fan chart is a line within bands that hold the central replicates. Several names share a
        panel, unless one is a variable or they differ a hundredfold. A mean field's plot has only
        its curves, unless it goes on from several states.

        Args:
            names: A name, or several; by default the recorded species and variables that lie along
                `x`. If `x` is not time, a name may have one value for each path, as `peak(I)` does.
            x: The dim along the horizontal axis: "time", a swept dim or an axis.
            time: One output time, or a slice or a list of them. By default it is all of them, or
                the last if `x` is another dim and "time" is not `hue`, `col` or `row`.
            total: The axes to sum each replicate over first, or True for all. "time" among them
                sums firings over the times.
            line: "median" or "mean". The bands are quantiles with either.
            bands: The share of the replicates within each band.
            paths: How many of the first replicates to draw; by default three over time, and none
                along any other dim.
            mean_field: True draws the mean field as a dashed line, solved with the ensemble's own
                inputs. A result of `gd.mean_field` with the same inputs can be given instead.
            **layout: How to arrange the figure. `hue`, `col` and `row` each take a swept dim, an
                axis, "name" or "time", to tell by colour, by columns or by rows of panels. Any dims
                that are left get panels. `sharey` is True, False, "row" or "col"; by default the
                panels of one name share a scale, unless they differ a hundredfold. `xscale` is
                "linear" or "log"; by default the axis is logarithmic if the values of `x` are
                spread by ratios, as in a dilution series. `yscale` is "linear", the default, or
                "log". `ax` is a matplotlib Axes to draw a single panel into.

        Example:
            >>> figure = ds.gillespie.plot(["I", "R"], col="gamma")
            >>> [ax.get_title() for ax in figure.axes]
            ['gamma = 1', 'gamma = 2']
            >>> ds.gillespie.plot("I", x="gamma", time=[1, 2]).axes[0].get_xlabel()
            'gamma'
        """
        from gillespie_dask.analysis.plots.charts import times_to_draw
        from gillespie_dask.analysis.plots.fans import Spread, names_along, plot_curves, plot_fan

        spread = Spread(line, bands)
        dataset = select_times(self._dataset, times_to_draw(self._dataset, x, time, total, layout))
        catalogue = Catalogue(dataset)
        if names is None:
            names = names_along(x, catalogue, total)
        quantities = find(catalogue, self._checked(names), total)
        overlay = []
        if mean_field is not None and mean_field is not False:
            overlay = mean_field_of(
                mean_field,
                self._dataset,
                quantities,
                total,
                dataset["time"],
                is_over_time=x == "time",
            )
        has_many_starts = dataset.sizes.get(REPLICATE, 1) > 1
        is_fan = has_many_starts and REPLICATE not in (x, *layout.values())
        if is_mean_field(dataset) and not is_fan:
            return plot_curves(quantities, x, layout)
        between_outputs = any(is_between_outputs(quantity.source.name) for quantity in quantities)
        note = caveats(dataset, between_outputs=between_outputs)
        return plot_fan(quantities, x, spread, paths, layout, note, overlay)

    def plot_distribution(
        self,
        name: Name,
        *,
        time: Times = None,
        total: Total = False,
        bins: ArrayLike | None = None,
        **layout: Any,
    ) -> "Figure":
        """Draw `distribution` as histograms, and return its Figure.

        Args:
            name: A name, or a DataArray along "replicate".
            time: One output time, by default the last, or a slice or a list of them. Several are
                pooled, unless `hue`, `col` or `row` is "time"; the default is then all.
            total: The axes to sum each replicate over first, or True for all.
            bins: The number of bins, or their edges. By default they are those of `distribution`,
                or fewer if the sample is too small to fill them. Panels that differ a hundredfold
                then get bins of their own.
            **layout: `hue`, `col`, `row`, `sharey`, `yscale` and `ax`, as in `plot`.

        Example:
            >>> figure = ds.gillespie.plot_distribution("I", time=[1, 2], col="time", hue="gamma")
            >>> [ax.get_title() for ax in figure.axes]
            ['time = 1', 'time = 2']
        """
        from gillespie_dask.analysis.plots.histograms import plot_distribution, times_to_bin

        quantity = self._find([name], total)[0]
        time, pool = times_to_bin(time, layout)
        with_bins = partial(distribution, self._catalogue, quantity, time, pool=pool)
        return plot_distribution(with_bins, bins, quantity.name, layout, self._caveats(name))

    def plot_joint_distribution(
        self,
        x: Name,
        y: Name,
        *,
        time: Times = None,
        total: Total = False,
        bins: Any = None,
        **layout: Any,
    ) -> "Figure":
        """Draw `joint_distribution` as a heat map, and return its Figure.

        The likeliest bins are the brightest, and those with no probability the darkest. The scale
        of colour is logarithmic if a few bins would otherwise outshine the rest.

        Args:
            x: The name, or the DataArray, along the horizontal axis.
            y: The name, or the DataArray, along the vertical axis.
            time: One output time, by default the last, or a slice or a list of them. Several are
                pooled, unless `col` or `row` is "time"; the default is then all.
            total: The axes to sum each replicate over first, or True for all.
            bins: The number of bins or their edges, or a tuple that has those of each name. By
                default each name gets at most 100, and fewer for a small sample.
            **layout: `col`, `row`, `sharey` and `ax`, as `plot` describes them.

        Example:
            >>> figure = ds.gillespie.plot_joint_distribution("I", "R", time=1)
        """
        from gillespie_dask.analysis.plots.histograms import plot_joint, times_to_bin

        time, pool = times_to_bin(time, layout)

        def with_bins(bins: Any) -> xr.Dataset:
            return self.joint_distribution(x, y, time=time, total=total, bins=bins, pool=pool)

        return plot_joint(with_bins, bins, layout, self._caveats(x, y))

    def plot_extinction(
        self,
        names: Names = None,
        *,
        x: str = "time",
        total: Total = True,
        times: ArrayLike | None = None,
        confidence: float = 0.95,
        recompute: bool = True,
        model: Model | None = None,
        **layout: Any,
    ) -> "Figure":
        """Draw `extinction` as `plot_first_passage` draws a passage, and return its Figure.

        Args:
            names: The names to add up. With none, it is the probability of absorption.
            x: The dim along the horizontal axis: "time", a swept dim or an axis.
            total: The axes to sum each replicate over first; by default all.
            times: The times at which to draw the probability. By default it is a curve from the
                start to the last output time, or the value at that last time if `x` is another dim.
            confidence: The level of the interval that is drawn.
            recompute: False computes no path again. It draws only what the results themselves tell,
                which may be a lower bound at the output times.
            model: The model, which is needed only for a store whose model has Python callables.
            **layout: `hue`, `col`, `row`, `sharey`, `xscale`, `yscale` and `ax`, as in `plot`.

        Example:
            >>> figure = ds.gillespie.plot_extinction("I")
            >>> figure = ds.gillespie.plot_extinction("I", x="gamma", times=[1, 2])
        """
        names = self._checked(names)
        analyse = partial(extinction, self._catalogue, names, total)
        return self._plot_passage(analyse, Settings(times, confidence, recompute, model), x, layout)

    def plot_first_passage(
        self,
        names: Names = None,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
        x: str = "time",
        total: Total = False,
        times: ArrayLike | None = None,
        confidence: float = 0.95,
        recompute: bool = True,
        model: Model | None = None,
        **layout: Any,
    ) -> "Figure":
        """Draw `first_passage` with its confidence interval, and return its Figure.

        The curve comes from the exact time of each path's passage. Unless the results hold those
        times, or tell the probability exactly at 50 output times or more, the paths are computed
        again, which takes as long as their run.

        Args:
            names: The names to add up. With no names and no level, it is the probability that
                `stop_when` has been met.
            at_least: The level, if the sum must rise to it.
            at_most: The level, if the sum must fall to it.
            x: The dim along the horizontal axis: "time", a swept dim or an axis.
            total: The axes to sum each replicate over first, or True for all.
            times: The times at which to draw the probability. By default it is a curve from the
                start to the last output time, or the value at that last time if `x` is another dim.
            confidence: The level of the interval that is drawn.
            recompute: False computes no path again. It draws only what the results themselves tell,
                which may be a lower bound at the output times.
            model: The model, which is needed only for a store whose model has Python callables.
            **layout: `hue`, `col`, `row`, `sharey`, `xscale`, `yscale` and `ax`, as in `plot`.

        Example:
            >>> figure = ds.gillespie.plot_first_passage("R", at_least=5)
        """
        names = self._checked(names)
        analyse = partial(first_passage, self._catalogue, names, total, at_least, at_most)
        return self._plot_passage(analyse, Settings(times, confidence, recompute, model), x, layout)

    def plot_autocorrelation(
        self,
        name: Name,
        *,
        time: Times = None,
        max_lag: float | None = None,
        total: Total = False,
        confidence: float = 0.95,
        **layout: Any,
    ) -> "Figure":
        """Draw `autocorrelation` along its lags, and return its Figure.

        Args:
            name: A name, or a DataArray along "replicate".
            time: A slice of evenly spaced output times that leaves out the transient.
            max_lag: The longest lag, in units of time; by default half of the span.
            total: The axes to sum each replicate over first, or True for all.
            confidence: The level of the interval that is drawn.
            **layout: `hue`, `col`, `row`, `sharey`, `xscale`, `yscale` and `ax`, as in `plot`.

        Example:
            >>> queue = gd.Model(
            ...     species={"N": 5}, reactions={"arrival": "0 -> N @ 5", "departure": "N -> 0 @ N"}
            ... )
            >>> steady = gd.Ensemble(queue, times=range(21), replicates=20, seed=1).run()
            >>> figure = steady.gillespie.plot_autocorrelation("N", time=slice(5, None))
        """
        from gillespie_dask.analysis.plots.estimate_plots import plot_autocorrelation

        result = autocorrelation(self._find([name], total)[0], time, max_lag, confidence)
        return plot_autocorrelation(result, layout, self._caveats(name))

    def plot_contrast(
        self,
        name: Names = None,
        *,
        along: str | None = None,
        baseline: Any = None,
        x: str | None = None,
        time: Times = None,
        total: Total = False,
        quantiles: ArrayLike = QUANTILES,
        confidence: float = 0.95,
        **layout: Any,
    ) -> "Figure":
        """Draw `contrast`, and return its Figure.

        It shows the mean difference with its Monte Carlo interval, and the spread of the
        differences.

        Args:
            name: A name, or several; by default all that are recorded over time.
            along: The swept dim to compare along. It is needed only if there are several.
            baseline: The label to compare with; by default the first.
            x: The dim along the horizontal axis. By default it is time if there are several times,
                and otherwise `along`.
            time: One output time, or a slice or a list of them. By default it is all of them, or
                the last if `x` is another dim and "time" is not `hue`, `col` or `row`.
            total: The axes to sum each replicate over first, or True for all.
            quantiles: Levels from 0 to 1. The spread is drawn between the outermost two.
            confidence: The level of the interval of the mean.
            **layout: `hue`, `col`, `row`, `sharey`, `xscale`, `yscale` and `ax`, as in `plot`.

        Example:
            >>> figure = ds.gillespie.plot_contrast("I", baseline=1)
        """
        from gillespie_dask.analysis.plots.charts import times_to_draw
        from gillespie_dask.analysis.plots.estimate_plots import plot_paired

        catalogue = self._catalogue_at(times_to_draw(self._dataset, x, time, total, layout))
        name = self._checked(name)
        result = Paired(catalogue, name, along, total).contrast(baseline, quantiles, confidence)
        return plot_paired(result, x, layout, self._caveats(name))

    def plot_sensitivity(
        self,
        name: Names = None,
        *,
        along: str | None = None,
        x: str | None = None,
        time: Times = None,
        total: Total = False,
        quantiles: ArrayLike = (),
        confidence: float = 0.95,
        **layout: Any,
    ) -> "Figure":
        """Draw the mean of `sensitivity` with its Monte Carlo interval, and return its Figure.

        Args:
            name: A name, or several; by default all that are recorded over time.
            along: The swept dim to compare along. It is needed only if there are several.
            x: The dim along the horizontal axis. By default it is time if there are several times,
                and otherwise `along`.
            time: One output time, or a slice or a list of them. By default it is all of them, or
                the last if `x` is another dim and "time" is not `hue`, `col` or `row`.
            total: The axes to sum each replicate over first, or True for all.
            quantiles: Levels from 0 to 1. If there are any, the spread of the slopes is drawn
                between the outermost two.
            confidence: The level of the interval of the mean.
            **layout: `hue`, `col`, `row`, `sharey`, `xscale`, `yscale` and `ax`, as in `plot`.

        Example:
            >>> figure = ds.gillespie.plot_sensitivity("I")
        """
        from gillespie_dask.analysis.plots.charts import times_to_draw
        from gillespie_dask.analysis.plots.estimate_plots import plot_paired

        catalogue = self._catalogue_at(times_to_draw(self._dataset, x, time, total, layout))
        name = self._checked(name)
        result = Paired(catalogue, name, along, total).sensitivity(quantiles, confidence)
        return plot_paired(result, x, layout, self._caveats(name))

    @property
    def _catalogue(self) -> Catalogue:
        return Catalogue(self._dataset)

    def _catalogue_at(self, time: Times) -> Catalogue:
        return self._catalogue if time is None else Catalogue(select_times(self._dataset, time))

    def _require_replicates(self, what: str, remedy: str = "") -> None:
        """Refuse a summary, which does not keep `what`."""
        if is_summary(self._dataset):
            raise unanswerable(what, remedy)

    def _find(self, names: Names, total: Total) -> list[Quantity]:
        return find(self._catalogue, self._checked(names), total)

    def _checked(self, names: Names) -> Names:
        """Return the names, once it is known that no replicate stands twice in their values."""
        if names is None or isinstance(names, str | xr.DataArray):
            refuse_repeats(self._dataset, [names])
            return names
        several = listed(names)
        refuse_repeats(self._dataset, several)
        return several

    def _plot_passage(
        self,
        analyse: Callable[[Settings], xr.Dataset],
        settings: Settings,
        x: str,
        layout: Mapping[str, Any],
    ) -> "Figure":
        from gillespie_dask.analysis.plots.charts import times_to_draw
        from gillespie_dask.analysis.plots.estimate_plots import plot_passage

        times = times_to_draw(self._dataset, x, settings.times, False, layout)
        as_curve = x == "time" and times is None
        result = analyse(settings._replace(times=times, as_curve=as_curve))
        note = caveats(self._dataset, between_outputs=True)
        return plot_passage(result, x, layout, note, may_cut=as_curve)

    def _caveats(self, *names: Names) -> str:
        """Return the caveats that go under a plot of these names."""
        between_outputs = any(
            is_between_outputs(quantity.source.name)
            for name in names
            for quantity in find_flat(self._catalogue, name, False)
        )
        return caveats(self._dataset, between_outputs=between_outputs)


def _warned_if_unpaired(result: xr.Dataset) -> xr.Dataset:
    """Return the result, after a warning if it lacks quantiles that were asked for."""
    if UNPAIRED in result.attrs and result.sizes["quantile"]:
        warnings.warn(result.attrs[UNPAIRED], UnpairedWarning, stacklevel=3)
    return result
