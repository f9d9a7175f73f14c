"""What `ds.gillespie` is for the results of a filter and of a fit."""

import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from gillespie_dask.analysis.lookup.approximation import caveats
from gillespie_dask.analysis.lookup.selection import Names, Total
from gillespie_dask.analysis.statistics.summary import QUANTILES
from gillespie_dask.arguments import whole
from gillespie_dask.dates import date_text
from gillespie_dask.errors import Error, InputError
from gillespie_dask.inference.likelihoods.filters.points import best_point
from gillespie_dask.inference.likelihoods.filters.trust import judged
from gillespie_dask.inference.likelihoods.lookup import kind_in
from gillespie_dask.inference.likelihoods.protocol import HasIndividuals, HasParticles
from gillespie_dask.inference.likelihoods.sums import attributes_by_part
from gillespie_dask.inference.results import draws, likelihoods, particle_states
from gillespie_dask.inference.results.bands import (
    FILTERED,
    PREDICTED,
    SMOOTHED,
    Bands,
    recorded_in,
    require_same_inputs,
)
from gillespie_dask.inference.results.base import LINE, Accessor, verdict_rows
from gillespie_dask.inference.results.choice import as_texts
from gillespie_dask.inference.results.histories import smoothing
from gillespie_dask.inference.results.histories.by_draw import with_draws, with_likelihood_terms
from gillespie_dask.inference.results.histories.coverage import coverage_lines
from gillespie_dask.inference.results.histories.pools import Pool
from gillespie_dask.inference.results.histories.predicting import predicted
from gillespie_dask.inference.results.particle_states import Models
from gillespie_dask.model.display import Card, counted, first_lines, one_line
from gillespie_dask.model.expansion.names import recorded_by_default
from gillespie_dask.model.model import Model
from gillespie_dask.problem.rules import MOST_IN_STEPS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BAND_DRAWS = 100
_DISPLAY_DRAWS = 20


class Filters(Accessor):
    """The likelihoods, bands and last particles of filters, which `ds.gillespie` offers.

    Print it to see the log-likelihood and whether it can be trusted.

    Example:
        >>> model = gd.Model(
        ...     species={"X": 20},
        ...     parameters={"k": 0.3},
        ...     reactions={"decay": "X -> 0 @ k * X"},
        ...     observations={"seen": "poisson(X + 1)"},
        ... )
        >>> import pandas as pd
        >>> data = pd.DataFrame({"time": [1, 2, 3], "seen": [16, 12, 9]})
        >>> sweep = {"k": [0.2, 0.3, 0.4]}
        >>> filters = gd.Filter(model, data, particles=100, replicates=2, sweep=sweep, seed=1)
        >>> ds = filters.run(workers=1)
        >>> ds.gillespie.summary()["log_likelihood"].dims
        ('k',)
    """

    _what = "a filter"

    def summary(self) -> xr.Dataset:
        """Combine the likelihoods of the filters at each sweep point.

        Returns:
            A Dataset with the verdict in its attributes. `log_likelihood` is the logarithm of the
            filters' mean likelihood, which is unbiased, and `sem` is its standard error by the
            jackknife. `std` is the deviation of one filter's logarithm. `filters` counts the
            filters, `failed` counts those that could not explain the data, and `failed_at` is the
            first time at which one could not. Parameters that vary by replicate add a dim `point`.

        Example:
            >>> ds.gillespie.summary()["filters"].values.tolist()
            [2, 2, 2]
        """
        return likelihoods.summarise(judged(self._dataset))

    def filtered(
        self,
        names: Names = None,
        *,
        total: Total = False,
        quantiles: ArrayLike = QUANTILES,
        model: Model | None = None,
    ) -> xr.Dataset:
        """Estimate the model's state at each time, given the data up to that time.

        The estimates are averaged over the filters. For whatever the results do not hold, such as a
        total, the filters are run again.

        Args:
            names: Any names that can be recorded. By default they are all that were recorded, or
                with `total` the observed ones.
            total: The axes to sum over first, or True for all of them.
            quantiles: The levels of the quantiles, from 0 to 1.
            model: The model. Give it only if the results come from a store and the model has Python
                callables, which a store cannot hold.

        Returns:
            A Dataset of the `mean` and the `quantiles` along `time` and `name`, with the values
            that were `observed`.

        Example:
            >>> ds.gillespie.filtered("X")["mean"].sel(k=0.3).shape
            (3, 1)
        """
        return self._bands(model).of_kind(FILTERED, names, total, quantiles)

    def predicted(
        self,
        names: Names = None,
        *,
        total: Total = False,
        quantiles: ArrayLike = QUANTILES,
        model: Model | None = None,
    ) -> xr.Dataset:
        """Predict each time's values from the data before that time, to check the model.

        Args:
            names: Any names that can be recorded; by default the observed ones.
            total: The axes to sum over first, or True for all of them.
            quantiles: The levels of the quantiles, from 0 to 1.
            model: The model. Give it only if the results come from a store and the model has Python
                callables, which a store cannot hold.

        Returns:
            A Dataset like that of `filtered`. Each datum also has its `pit`, the chance of a lower
            report, which is uniform if the model is right. For a count, that is a random point from
            `pit_lower` to `pit_upper`.

        Example:
            >>> ds.gillespie.predicted()["pit"].sel(k=0.3).shape
            (3, 1)
        """
        return self._bands(model).of_kind(PREDICTED, names, total, quantiles)

    def smoothed(
        self,
        names: Names = None,
        *,
        total: Total = False,
        quantiles: ArrayLike = QUANTILES,
        filters: int | None = None,
        model: Model | None = None,
    ) -> xr.Dataset:
        """Estimate the model's state at each time, given all the data, both earlier and later.

        Args:
            names: Any names that can be recorded. By default they are all that were recorded, or
                with `total` the observed ones.
            total: The axes to sum over first, or True for all of them.
            quantiles: The levels of the quantiles, from 0 to 1.
            filters: How many filters to pool at each sweep point. By default, further ones join
                those of the results until there are 400 ancestors or 100 filters.
            model: The model. Give it only if the results come from a store and the model has Python
                callables, which a store cannot hold.

        Returns:
            A Dataset like that of `filtered`. `ancestors` has the effective number of particles
            that each band rests on. If that is ever below 40, the attribute `few_ancestors` says
            so.

        Example:
            >>> ds.sel(k=0.3).gillespie.smoothed("X")["ancestors"].min().item() > 40
            True
        """
        return self._bands(model, filters).of_kind(SMOOTHED, names, total, quantiles)

    def paths(
        self,
        names: Names = None,
        *,
        replicates: int = 100,
        filters: int | None = None,
        model: Model | None = None,
    ) -> xr.Dataset:
        """Draw whole histories that are conditioned on all the data.

        Args:
            names: Any names that can be recorded; by default all that were.
            replicates: How many histories to draw at each sweep point.
            filters: How many filters they come from. By default each has its own, up to 100.
            model: The model. Give it only if the results come from a store and the model has Python
                callables, which a store cannot hold.

        Returns:
            A Dataset like an ensemble's results, at the times of the data.

        Example:
            >>> ds.sel(k=0.3).gillespie.paths(replicates=20).gillespie["X"].shape
            (20, 3)
        """
        require_same_inputs(self._dataset)
        pool = Pool.of_filters(judged(self._dataset, everywhere=True), model)
        names = recorded_in(self._dataset) if names is None else names
        return smoothing.paths(pool, names, whole(replicates, "replicates", 1), filters)

    def states(self, *, model: Model | None = None) -> xr.Dataset:
        """Return the particles at the data's last time, as a `start` for `gd.Ensemble`.

        Args:
            model: The model. Give it only if the results come from a store and the model has Python
                callables, which a store cannot hold.

        Example:
            >>> ds.sel(k=0.3).gillespie.states().sizes["replicate"]
            200
        """
        return particle_states.filter_states(self._dataset, model)

    def plot(
        self,
        names: Names = None,
        *,
        total: Total = False,
        forecast: xr.Dataset | None = None,
        kind: str | None = None,
        filters: int | None = None,
        model: Model | None = None,
        **layout: Any,
    ) -> "Figure":
        """Draw the data over the bands, followed by the bands of any forecast.

        An observation gets its predicted bands, and any other name its smoothed ones.

        Args:
            names: what to show; by default the observed names.
            total: the axes to add up over, or True for all of them.
            forecast: the results of an ensemble or of `gd.mean_field` that was run from
                `states()`. A single solution of the mean field is drawn as a dashed line, and
                may also start before the data ends.
            kind: "filtered", "predicted" or "smoothed", for such bands of every name.
            filters: how many filters to pool for smoothed bands.
            model: the model, if the results come from a store and it has Python callables.
            **layout: `hue`, `col`, `row`, `sharey`, `yscale` and `ax`, as in an ensemble's plots.

        Example:
            >>> ds.gillespie.plot().savefig("bands.png")
        """
        from gillespie_dask.inference.results.band_plots import plot_bands

        bands = self._bands(model, filters)
        by_kind = bands.for_figure(names, total, kind)
        return plot_bands(by_kind, names, total, forecast, layout, caveats(bands.result))

    def plot_likelihood(self, *, along: str | None = None, **layout: Any) -> "Figure":
        """Draw `summary` as a surface over two swept dims, or as a slice along one.

        A dim that `hue`, `col` or `row` names is set aside first. Each parameter that varies by
        replicate gets a panel.

        Args:
            along: a swept dim whose profile to draw instead. That is the highest likelihood over
                the other swept numbers, with the cut-off of a 95% interval.
            **layout: `hue`, `col`, `row`, `sharey` and `ax`, as in an ensemble's plots.

        Example:
            >>> ds.gillespie.plot_likelihood().savefig("slice.png")
        """
        from gillespie_dask.inference.results.likelihood_plots import plot_likelihood

        filters = judged(self._dataset)
        return plot_likelihood(likelihoods.summarise(filters), along, layout, caveats(filters))

    def _bands(self, model: Model | None, filters: int | None = None) -> Bands:
        dataset = judged(self._dataset, everywhere=True)
        return Bands(dataset, lambda: Pool.of_filters(dataset, model), filters)

    def _predictions_at_best(self) -> list[xr.Dataset]:
        return [Filters(best_point(self._dataset)).predicted(quantiles=())]

    def _card(self) -> Card:
        summary = self.summary()
        values = summary["log_likelihood"]
        best = summary.isel(dict(zip(values.dims, _place_of_highest(values), strict=True)))
        text = f"{float(best['log_likelihood']):.2f}"
        if np.isfinite(best["sem"]):
            text += f" ± {float(best['sem']):.2f}"
        best_inputs = one_line(
            [
                f"{name} = {_label(coordinate.item())}"
                for name, coordinate in best.coords.items()
                if coordinate.size == 1
            ]
        )
        failed = int(summary["failed"].sum())
        has_highest = values.size > 1 and np.isfinite(best["log_likelihood"])
        at_best = " at the best point" if values.size > 1 else ""
        rows = verdict_rows(summary, f"in that no check failed{at_best}") | {
            "log-likelihood": [
                f"{text}, the highest, at {best_inputs[0]}" if has_highest else text
            ],
            "failed": [f"{failed:,}, the first at {likelihoods.first_failure(summary)}"]
            if failed
            else [],
            "predictions": _prediction_lines(self._predictions_at_best),
            "method": self._method_row(),
        }
        return Card(f"Results of {counted(int(summary['filters'].sum()), 'filter')}", rows)


class Posterior(Accessor):
    """The summaries, bands and states of a fit, which `posterior.gillespie` offers.

    Print it to see the estimates and whether they can be trusted. ArviZ takes the Dataset itself.

    Example:
        >>> model = gd.Model(
        ...     species={"X": 20},
        ...     parameters={"k": 0.3},
        ...     reactions={"decay": "X -> 0 @ k * X"},
        ...     observations={"seen": "poisson(X + 1)"},
        ... )
        >>> import pandas as pd
        >>> data = pd.DataFrame({"time": [1, 2, 3], "seen": [16, 12, 9]})
        >>> filters = gd.Filter(model, data, particles=30, seed=1)
        >>> posterior = gd.Fit(filters, {"k": "uniform(0, 1)"}, draws=50).run(workers=1)
        >>> posterior.gillespie.summary()["name"].values.tolist()
        ['k']
    """

    _what = "a posterior"

    def summary(self, names: Names = None, *, quantiles: ArrayLike = QUANTILES) -> xr.Dataset:
        """Return the `mean`, `std`, `min`, `max` and `quantiles` of the draws, along `name`.

        The Dataset's attributes say whether the fit can be trusted. A date is in days, and also has
        its `median_date`.

        Args:
            names: The fitted names or elements; by default all.
            quantiles: The levels of the quantiles, from 0 to 1.

        Example:
            >>> 0.1 < posterior.gillespie.summary("k")["mean"].item() < 0.6
            True
        """
        return draws.summarise(self._dataset, names, quantiles)

    def filtered(
        self,
        names: Names = None,
        *,
        total: Total = False,
        quantiles: ArrayLike = QUANTILES,
        draws: int = _BAND_DRAWS,
        part: int | None = None,
        model: Models = None,
    ) -> xr.Dataset:
        """Estimate the model's state at each time, given the data up to that time.

        The filters of many draws are run again and pooled. So the bands include the uncertainty of
        the parameters, and end where a forecast from `states` begins. The parameters themselves
        were fitted to all the data.

        Args:
            names: Any names that can be recorded; by default the observed ones.
            total: The axes to sum over first, or True for all of them.
            quantiles: The levels of the quantiles, from 0 to 1.
            draws: The largest number of draws whose filters are run again.
            part: If the fit was to a list of likelihoods, the position of the one to use, counted
                from 0.
            model: The model, which is needed only if the results come from a store and it has
                Python callables. For a fit to a list of likelihoods, it may be a list with a model
                for each.

        Returns:
            A Dataset of the `mean` and the `quantiles` along `time` and `name`, with the values
            that were `observed`.

        Example:
            >>> posterior.gillespie.filtered("X", draws=10)["mean"].shape
            (3, 1)
        """
        return self._bands(draws, part, model).of_kind(FILTERED, names, total, quantiles)

    def predicted(
        self,
        names: Names = None,
        *,
        total: Total = False,
        quantiles: ArrayLike = QUANTILES,
        draws: int = _BAND_DRAWS,
        part: int | None = None,
        model: Models = None,
    ) -> xr.Dataset:
        """Predict each time's values from the data before that time, to check the fit.

        The draws are reweighted to take that time's own term out of the likelihood. They have still
        been fitted to the later data.

        Args:
            names: Any names that can be recorded; by default the observed ones.
            total: The axes to sum over first, or True for all of them.
            quantiles: The levels of the quantiles, from 0 to 1.
            draws: The largest number of draws whose filters are run again.
            part: If the fit was to a list of likelihoods, the position of the one to use, counted
                from 0.
            model: The model, which is needed only if the results come from a store and it has
                Python callables. For a fit to a list of likelihoods, it may be a list with a model
                for each.

        Returns:
            A Dataset like that of `filtered`. Each datum also has its `pit`, the chance of a lower
            report. `left_out` is 1 wherever the time's own term could be taken out in full.

        Example:
            >>> posterior.gillespie.predicted(draws=10)["pit"].shape
            (3, 1)
        """
        return self._bands(draws, part, model).of_kind(PREDICTED, names, total, quantiles)

    def smoothed(
        self,
        names: Names = None,
        *,
        total: Total = False,
        quantiles: ArrayLike = QUANTILES,
        draws: int = _BAND_DRAWS,
        part: int | None = None,
        model: Models = None,
    ) -> xr.Dataset:
        """Estimate the model's state at each time, given all the data, both earlier and later.

        Args:
            names: Any names that can be recorded; by default the observed ones.
            total: The axes to sum over first, or True for all of them.
            quantiles: The levels of the quantiles, from 0 to 1.
            draws: The largest number of draws whose filters are run again.
            part: If the fit was to a list of likelihoods, the position of the one to use, counted
                from 0.
            model: The model, which is needed only if the results come from a store and it has
                Python callables. For a fit to a list of likelihoods, it may be a list with a model
                for each.

        Returns:
            A Dataset like that of `filtered`. `ancestors` has the effective number of particles
            that each band rests on. If that is ever below 40, the attribute `few_ancestors` says
            so.

        Example:
            >>> posterior.gillespie.smoothed("X", draws=10)["mean"].shape
            (3, 1)
        """
        return self._bands(draws, part, model).of_kind(SMOOTHED, names, total, quantiles)

    def paths(
        self,
        names: Names = None,
        *,
        draws: int | None = None,
        part: int | None = None,
        model: Models = None,
    ) -> xr.Dataset:
        """Return a whole history for each draw, conditioned on all the data.

        Args:
            names: Any names that can be recorded; by default the model's choice and the observed
                ones.
            draws: The largest number of draws to take; by default all.
            part: If the fit was to a list of likelihoods, the position of the one to use, counted
                from 0.
            model: The model, which is needed only if the results come from a store and it has
                Python callables. For a fit to a list of likelihoods, it may be a list with a model
                for each.

        Returns:
            A Dataset like an ensemble's results, with the fitted values as coordinates. The
            histories are in the order of `states`, and end in those states.

        Example:
            >>> posterior.gillespie.paths(draws=20).gillespie["X"].shape
            (20, 3)
        """
        pool = Pool.of_posterior(self._dataset, part, model, draws)
        if names is None:
            recorded = pool.filters.paths.options.recorded
            names = [*recorded_by_default(pool.filters.paths.model.network), *recorded.observation]
        return with_draws(smoothing.paths(pool, names, pool.size), self._dataset, pool)

    def to_arviz(self, *, by_unit: bool = True, model: Models = None) -> Any:
        """Return the groups `posterior` and `log_likelihood`, for ArviZ's `loo` and `compare`.

        Each draw's filter is run again, for the log probability of each time's data given the
        earlier data. Snapshots have a term for each individual. The terms of a list of
        likelihoods follow each other along the dim `term`.

        Args:
            by_unit: Whether each unit of a panel, such as a town, has terms of its own. Give False
                to compare a panel with a model that is not one.
            model: The model, which is needed only if the results come from a store and it has
                Python callables. For a fit to a list of likelihoods, it may be a list with a model
                for each.

        Example:
            >>> posterior.gillespie.to_arviz()["log_likelihood"]["data"].sizes["term"]
            3
        """
        return with_likelihood_terms(self._dataset, by_unit, model)

    def states(self, *, part: int | None = None, model: Models = None) -> xr.Dataset:
        """Return a state for each draw at the data's last time, to start a forecast from.

        Give the result to `gd.Ensemble` as `start`. Each state carries its draw's parameters.

        Args:
            part: If the fit was to a list of likelihoods, the position of the one to use, counted
                from 0.
            model: The model, which is needed only if the results come from a store and it has
                Python callables. For a fit to a list of likelihoods, it may be a list with a model
                for each.

        Example:
            >>> posterior.gillespie.states().sizes["replicate"]
            100
        """
        return particle_states.fit_states(self._dataset, part, model)

    def plot(
        self,
        names: Names = None,
        *,
        total: Total = False,
        forecast: xr.Dataset | None = None,
        kind: str | None = None,
        time: Any = None,
        draws: int = _BAND_DRAWS,
        part: int | None = None,
        model: Models = None,
        **layout: Any,
    ) -> "Figure":
        """Draw the data over the bands, followed by the bands of any forecast.

        An observation gets its predicted bands, and any other name its smoothed ones. A fit to
        snapshots gets the histograms of `Snapshots.plot`.

        Args:
            names: what to show; by default the observed names.
            total: the axes to add up over, or True for all of them.
            forecast: the results of an ensemble or of `gd.mean_field` that was run from
                `states()`. A single solution of the mean field is drawn as a dashed line, and
                may also start before the data ends.
            kind: "filtered", "predicted" or "smoothed", for such bands of every name.
            time: for a fit to snapshots, one of the data's times, or a slice or a list of them.
            draws: the most draws whose filters are run again.
            part: for a fit of a list of filters, the place of one in that list.
            model: the model, if the results come from a store and it has Python callables. For
                a fit of a list of filters, it may be a list with a model for each.
            **layout: `hue`, `col`, `row`, `sharey`, `yscale` and `ax`, as in an ensemble's plots.

        Example:
            >>> posterior.gillespie.plot(draws=10).savefig("bands.png")
        """
        from gillespie_dask.inference.results.band_plots import plot_bands

        parts = attributes_by_part(self._dataset.attrs)
        place = particle_states.place_of_part(self._dataset, part)
        if issubclass(kind_in(parts[place]), HasIndividuals):
            if total or forecast is not None or kind:
                raise InputError("a fit to snapshots has no bands for total, forecast or kind")
            snapshots = particle_states.likelihood_of_part(self._dataset, part, model)
            assert isinstance(snapshots, HasIndividuals)
            texts = None if names is None else as_texts(names)
            return snapshots.plot_histograms(self._dataset, texts, time, draws, layout)
        if time is not None:
            raise InputError(
                "time= is for a fit to snapshots; the bands of a time series span all its times"
            )
        by_kind = self._bands(draws, part, model).for_figure(names, total, kind)
        return plot_bands(by_kind, names, total, forecast, layout, self._caveats())

    def plot_pairs(self, names: Names = None) -> "Figure":
        """Draw each fitted number and each pair of them, against the priors.

        Args:
            names: the fitted names or elements; by default all.

        Example:
            >>> posterior.gillespie.plot_pairs().savefig("pairs.png")
        """
        from gillespie_dask.inference.results.pair_plots import plot_pairs

        chains = np.atleast_1d(self._dataset.get("chain", 0)).tolist()
        return plot_pairs(draws.flat_draws(self._dataset, names), chains, self._caveats())

    def _bands(self, draws: int, part: int | None, model: Models) -> Bands:
        return Bands(self._dataset, lambda: Pool.of_posterior(self._dataset, part, model, draws))

    def _predictions_by_part(self) -> list[xr.Dataset]:
        kinds = map(kind_in, attributes_by_part(self._dataset.attrs))
        places = [place for place, kind in enumerate(kinds) if issubclass(kind, HasParticles)]
        pools = Pool.of_parts(self._dataset, None, _DISPLAY_DRAWS, places) if places else []
        return [predicted(pool, None, False, np.zeros(0)) for pool in pools]

    def _card(self) -> Card:
        posterior = self._dataset
        chains = posterior.sizes.get("chain", 1)
        rows = verdict_rows(
            posterior, "in that no check failed; none can see a mode that no draw found"
        )
        if chains:
            flat = draws.flat_draws(posterior, None)
            # Few lines are shown, and the elements of a long array must not hide a shared number.
            flat.sort(key=lambda fitted: "[" in fitted.name)
            rows["median (95%)"] = first_lines(flat, _interval)
            for label, name in (
                ("log evidence", "log_evidence"),
                ("noise", "log_likelihood_noise"),
            ):
                rows[label] = one_line(np.ravel(posterior.get(name, [])), "{:.2f}".format)
            if not kind_in(posterior.attrs).wording(posterior.attrs).effort:
                del rows["noise"]
            rows["left out"] = _left_out(posterior)
            is_rough = chains * posterior.sizes.get("draw", 1) > _DISPLAY_DRAWS
            source = f", from {_DISPLAY_DRAWS} draws" if is_rough else ""
            rows["predictions"] = _prediction_lines(self._predictions_by_part, source)
        size = f"{counted(chains, 'chain')} of {counted(posterior.sizes.get('draw', 1), 'draw')}"
        return Card(f"Posterior: {size}", rows | {"method": self._method_row()})


def _prediction_lines(predict: Callable[[], list[xr.Dataset]], source: str = "") -> list[str]:
    """Return lines on how well the predictions cover the data, if the results can still tell.

    `source` ends the first line, to say that only a part of the results was used.
    """
    try:
        predictions = predict()
    except Error as error:  # a display must not fail
        return textwrap.wrap(f"Not known: {error}", LINE)
    lines = coverage_lines(*predictions) if predictions else []
    if lines:
        lines[0] += source
    if len(lines) > 1:
        lines.append("The model or its values may not suit the data; a fit may have missed a mode")
    return lines


def _left_out(posterior: xr.Dataset) -> list[str]:
    """Return a line on the share of the priors that the limit on work left out, if it left any."""
    shares = posterior.get("abandoned", 0)
    if not np.any(shares):
        return []
    limit = int(posterior["event_limit"].min())
    wording = kind_in(posterior.attrs).wording(posterior.attrs)
    cause = f"whose paths pass {limit:,} events between two times"
    if not wording.effort:
        cause = f"in which {wording.beyond_limit(limit)}"
    elif limit >= MOST_IN_STEPS:
        cause = "whose paths overflow"
    return textwrap.wrap(f"{100 * float(np.mean(shares)):.3g}% of the priors, {cause}", LINE)


def _interval(fitted: draws.Fitted) -> str:
    """Return a line with the median of a fitted number and its central 95% interval."""
    values = np.nanquantile(fitted.values, [0.025, 0.5, 0.975])
    low, median, high = (f"{value:.4g}" for value in values)
    if fitted.calendar:
        low, median, high = date_text(fitted.calendar.dates(values).astype("datetime64[m]"))
    return f"{fitted.name} = {median} ({low} to {high})"


def _place_of_highest(values: xr.DataArray) -> tuple[Any, ...]:
    return np.unravel_index(values.fillna(-np.inf).to_numpy().argmax(), values.shape)


def _label(label: Any) -> str:
    return f"{label:.6g}" if isinstance(label, float) else str(label)
