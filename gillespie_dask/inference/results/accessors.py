"""What `ds.gillespie` is for the results of a filter and of a fit."""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from gillespie_dask.analysis.lookup.approximation import caveats, method_note
from gillespie_dask.analysis.lookup.selection import Names, Total
from gillespie_dask.analysis.statistics.summary import QUANTILES
from gillespie_dask.dates import date_text
from gillespie_dask.errors import InputError
from gillespie_dask.inference.estimators.fits.variables import FIT
from gillespie_dask.inference.likelihoods.filters.trust import judged
from gillespie_dask.inference.likelihoods.lookup import kind_in
from gillespie_dask.inference.likelihoods.sums import attributes_by_part
from gillespie_dask.inference.results import bands, draws, likelihoods, particle_states
from gillespie_dask.inference.results.particle_states import Models
from gillespie_dask.model.display import Card, ShownAsCard, counted, first_lines, one_line
from gillespie_dask.model.model import Model
from gillespie_dask.problem.rules import MOST_IN_STEPS
from gillespie_dask.runs.verdict import verdict_in

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LINE = 88
_BAND_DRAWS = 100


class NotOffered(InputError, AttributeError):
    """An analysis is asked of a kind of result that does not have it."""


class _Accessor(ShownAsCard):
    """What the accessors of filters and fits share: an error for any analysis that they lack."""

    _what: str

    def __init__(self, dataset: xr.Dataset) -> None:
        self._dataset = dataset

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise self._not_offered(f"{name}()")

    def __getitem__(self, name: str) -> Any:
        raise self._not_offered(f"paths of {name!r}")

    def _not_offered(self, what: str) -> NotOffered:
        offered = ", ".join(name for name in dir(type(self)) if not name.startswith("_"))
        return NotOffered(
            f"{self._what} has no {what}, but only {offered}. For the analyses of an ensemble, run "
            f"one with start=ds.gillespie.states()"
        )

    def _method_row(self) -> list[str]:
        attrs = self._dataset.attrs
        return [kind_in(attrs).wording(attrs).method]


class Filters(_Accessor):
    """The likelihoods, bands and last particles of filters, as `ds.gillespie` offers them.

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
            A dataset with the verdict in its attributes. `log_likelihood` is the logarithm of the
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
        self, names: Names = None, *, total: Total = False, model: Model | None = None
    ) -> xr.Dataset:
        """Return the `mean` and `quantiles` given the data so far, averaged over the filters.

        They lie along `time` and `name`, as does what was `observed`. For a total, the filters are
        run again, since quantiles do not add up.

        Args:
            names: recorded names; by default all, or for a total the observed ones.
            total: the axes to add up over, or True for all of them.
            model: the model, if the results come from a store and it has Python callables.

        Example:
            >>> ds.gillespie.filtered("X")["mean"].sel(k=0.3).shape
            (3, 1)
        """
        return bands.of_filters(judged(self._dataset, everywhere=True), names, total, model)

    def states(self, *, model: Model | None = None) -> xr.Dataset:
        """Return the particles at the data's last time, to give to `Ensemble(start=)`.

        Args:
            model: the model, if the results come from a store and it has Python callables.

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
        model: Model | None = None,
        **layout: Any,
    ) -> "Figure":
        """Draw the data over the filtered bands, followed by the bands of any forecast.

        Args:
            names: what to show, among the recorded names; by default the observed ones.
            total: the axes to add up over, or True for all of them.
            forecast: the results of an ensemble that was run from `states()`.
            model: the model, if the results come from a store and it has Python callables.
            **layout: `hue`, `col`, `row`, `sharey` and `ax`, as in an ensemble's plots.

        Example:
            >>> ds.gillespie.plot().savefig("bands.png")
        """
        from gillespie_dask.inference.results.band_plots import plot_bands

        filters = judged(self._dataset, everywhere=True)
        filtered = bands.of_filters(filters, names, total, model)
        return plot_bands(filtered, names, total, forecast, layout, caveats(filters))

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
        rows = _verdict_rows(summary, f"in that no check failed{at_best}") | {
            "log-likelihood": [
                f"{text}, the highest, at {best_inputs[0]}" if has_highest else text
            ],
            "failed": [f"{failed:,}, the first at {likelihoods.first_failure(summary)}"]
            if failed
            else [],
            "method": self._method_row(),
        }
        return Card(f"Results of {counted(int(summary['filters'].sum()), 'filter')}", rows)


class Posterior(_Accessor):
    """The summaries, bands and states of a fit, as `posterior.gillespie` offers them.

    ArviZ takes the dataset itself.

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

        The attributes have the verdict. A date is in days, and also has its `median_date`.

        Args:
            names: the fitted names or elements; by default all.
            quantiles: the levels of the quantiles, between 0 and 1.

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
        draws: int = _BAND_DRAWS,
        part: int | None = None,
        model: Models = None,
    ) -> xr.Dataset:
        """Return the `mean` and `quantiles` given the data so far, pooled over many draws.

        Each draw's filter is run again, so the bands hold the parameters' uncertainty too, and
        end where a forecast from `states` begins.

        Args:
            names: what to show, among the recorded names; by default the observed ones.
            total: the axes to add up over, or True for all of them.
            draws: the most draws whose filters are run again.
            part: for a fit of a list of filters, the place of one in that list.
            model: the model, if the results come from a store and it has Python callables. For
                a fit of a list of filters, it may be a list with a model for each.

        Example:
            >>> posterior.gillespie.filtered("X", draws=10)["mean"].shape
            (3, 1)
        """
        return bands.of_posterior(self._dataset, names, total, draws, part, model)

    def states(self, *, part: int | None = None, model: Models = None) -> xr.Dataset:
        """Return a last particle for each draw, with its parameters, for `Ensemble(start=)`.

        Args:
            part: for a fit of a list of filters, the place of one in that list.
            model: the model, if the results come from a store and it has Python callables. For
                a fit of a list of filters, it may be a list with a model for each.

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
        draws: int = _BAND_DRAWS,
        part: int | None = None,
        model: Models = None,
        **layout: Any,
    ) -> "Figure":
        """Draw the data over the bands of `filtered`, followed by the bands of any forecast.

        Args:
            names: what to show, among the recorded names; by default the observed ones.
            total: the axes to add up over, or True for all of them.
            forecast: the results of an ensemble that was run from `states()`.
            draws: the most draws whose filters are run again.
            part: for a fit of a list of filters, the place of one in that list.
            model: the model, if the results come from a store and it has Python callables. For
                a fit of a list of filters, it may be a list with a model for each.
            **layout: `hue`, `col`, `row`, `sharey` and `ax`, as in an ensemble's plots.

        Example:
            >>> posterior.gillespie.plot(draws=10).savefig("bands.png")
        """
        from gillespie_dask.inference.results.band_plots import plot_bands

        filtered = self.filtered(names, total=total, draws=draws, part=part, model=model)
        return plot_bands(filtered, names, total, forecast, layout, self._caveats())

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

    def _caveats(self) -> str:
        """Return what a figure must say of any part's approximate method, and of any doubts."""
        attrs = self._dataset.attrs
        notes = [method_note(xr.Dataset(attrs=part)) for part in attributes_by_part(attrs)]
        notes.append(caveats(xr.Dataset(attrs={FIT: attrs[FIT]} | verdict_in(attrs))))
        return ". ".join(filter(None, dict.fromkeys(notes)))

    def _card(self) -> Card:
        posterior = self._dataset
        chains = posterior.sizes.get("chain", 1)
        rows = _verdict_rows(
            posterior, "in that no check failed; none can see a mode that no draw found"
        )
        if chains:
            flat = draws.flat_draws(posterior, None)
            rows["median (95%)"] = first_lines(flat, _interval)
            for label, name in (
                ("log evidence", "log_evidence"),
                ("noise", "log_likelihood_noise"),
            ):
                rows[label] = one_line(np.ravel(posterior.get(name, [])), "{:.2f}".format)
            rows["left out"] = _left_out(posterior)
        size = f"{counted(chains, 'chain')} of {counted(posterior.sizes.get('draw', 1), 'draw')}"
        return Card(f"Posterior: {size}", rows | {"method": self._method_row()})


def _verdict_rows(results: xr.Dataset, meaning_of_yes: str) -> dict[str, list[str]]:
    """Return the verdict as lines to print, by label."""
    verdict = verdict_in(results.attrs)
    if verdict.get("trusted") == "yes":
        verdict["trusted"] = f"yes, {meaning_of_yes}"
    return {name: textwrap.wrap(text, _LINE) for name, text in verdict.items()}


def _left_out(posterior: xr.Dataset) -> list[str]:
    """Return a line on the share of the priors that the limit on work left out, if it left any."""
    shares = posterior.get("abandoned", 0)
    if not np.any(shares):
        return []
    limit = int(posterior["event_limit"].min())
    cause = "overflow" if limit >= MOST_IN_STEPS else f"pass {limit:,} events between two times"
    return [f"{100 * float(np.mean(shares)):.3g}% of the priors, whose paths {cause}"]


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
