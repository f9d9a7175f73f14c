"""The `ds.gillespie` of an ensemble, with the methods that take it for a forecast."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import xarray as xr
from numpy.typing import ArrayLike

from gillespie_dask.analysis.ensemble_accessor import EnsembleResults
from gillespie_dask.analysis.lookup.selection import Times, Total
from gillespie_dask.dates import When
from gillespie_dask.inference.forecasts.target import HUB_QUANTILES, Target
from gillespie_dask.model.model import Model

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Forecasts(EnsembleResults):
    """The methods of `ds.gillespie` that compare an ensemble with data, or submit it as a forecast.

    They take the same names and options as the other methods of an ensemble's results. A name is a
    recorded species, reaction, event, definition or observation, or an element such as `I[child]`.

    Example:
        >>> model = gd.Model(
        ...     calendar="2024-01-06",
        ...     species={"I": 100},
        ...     reactions={"admit": "I -> 0 @ 0.03 * I"},
        ...     observations={"admissions": "poisson(admit)"},
        ...     record=["admissions"],
        ... )
        >>> ds = gd.Ensemble(model, times=[7, 14], replicates=50, seed=1).run()
    """

    def score(
        self,
        name: str,
        data: Any,
        *,
        total: Total = False,
        gaps: str | Mapping[str, str] | None = None,
        bands: ArrayLike = (0.5, 0.95),
    ) -> xr.Dataset:
        """Score the forecast of a name at each of its times for which the data has a value.

        Args:
            name: A recorded name, which the data has a column for. It is usually an observation.
            data: A `gd.Data`, a file or a DataFrame. It may also have earlier and later rows.
            total: The axes to sum over, or True for all. The data may have the terms or the sums.
            gaps: What an absent count of firings means, as for `gd.Filter`.
            bands: The probabilities of the central bands for `covered`.

        Returns:
            A Dataset along `time`, any axes and any swept dims. `crps` is the continuous ranked
            probability score, and `wis` the weighted interval score of a hub's 23 quantiles. Both
            are in the data's units, and lower is better. `covered` is 1 or 0 for each `band`.
            `observed` and `median` are for comparison. All are NaN where the data has no value.

        Example:
            >>> import pandas as pd
            >>> seen = pd.DataFrame({"date": ["2024-01-13", "2024-01-20"], "admissions": [19, 60]})
            >>> ds.gillespie.score("admissions", seen)["covered"].sel(band=0.95).values
            array([1., 0.])
        """
        from gillespie_dask.inference.forecasts.scoring import score

        return score(self._target(name, total), data, gaps, bands)

    def to_hubverse(
        self,
        name: str,
        *,
        reference_date: When,
        target: str,
        location: str | Mapping[Any, str] | None = None,
        horizons: ArrayLike | None = None,
        total: Total = False,
        quantiles: ArrayLike = HUB_QUANTILES,
        periods: bool | None = None,
    ) -> "pd.DataFrame":
        """Return the weekly quantiles of a name as a forecast hub takes them.

        Args:
            name: A recorded name. If it counts firings, each value is a whole week's.
            reference_date: The last day of the week whose horizon is 0.
            target: The hub's name for what is forecast, such as "wk inc flu hosp".
            location: The hub's code as text, such as "06"; or the labels of an axis -> their codes.
                An axis named `location` has the codes as its labels by default.
            horizons: The weeks from the reference date; by default all that the forecast has.
            total: The axes to sum each replicate over first, or True for all.
            quantiles: The levels; by default the 23 that the hubs ask for.
            periods: Whether the model's data has a `period`, so that a week ends with its last day
                and not as that begins. A forecast that goes on from such data knows that. Any other
                needs it only if it has both of those times, as its start or among its outputs.

        Returns:
            A DataFrame for `to_csv(path, index=False)`. Quantiles of counts are whole numbers. Any
            other axis or swept dim gets a column of its own.

        Example:
            >>> task = {"reference_date": "2024-01-13", "target": "wk inc flu hosp"}
            >>> table = ds.gillespie.to_hubverse("admissions", **task, location="06")
            >>> table.shape, table["horizon"].unique().tolist()
            ((46, 8), [0, 1])
        """
        from gillespie_dask.inference.forecasts.hubverse import hub_table

        forecast = self._target(name, total)
        return hub_table(forecast, reference_date, target, location, horizons, quantiles, periods)

    def plot_snapshots(
        self,
        data: Any,
        names: str | Iterable[str] | None = None,
        *,
        time: Times = None,
        model: Model | None = None,
        **layout: Any,
    ) -> "Figure":
        """Draw the histograms of individuals over those of the simulated reports.

        Args:
            data: Individuals, as `gd.Snapshots` takes them. The ensemble must have recorded their
                observations at their times, and have swept over any conditions that they differ in.
            names: The observations to show; by default all that the data has.
            time: One of the data's times, or a slice or a list of them; by default all.
            model: The model, which is needed only for a store whose model has Python callables.
            **layout: `hue`, `col`, `row`, `sharey` and `ax`, as in the other plots.

        Example:
            >>> import pandas as pd
            >>> gene = gd.Model(
            ...     species={"rna": 0},
            ...     reactions={"make": "0 -> rna @ 2 after 0.5"},
            ...     observations={"spots": "binomial(rna, 0.9)"},
            ... )
            >>> cells = pd.DataFrame({"time": [1, 1, 3, 3], "spots": [0, 2, 4, 5]})
            >>> reports = gd.Ensemble(gene, times=[1, 3], replicates=200, record=["spots"]).run()
            >>> [ax.get_title() for ax in reports.gillespie.plot_snapshots(cells).axes]
            ['time = 1', 'time = 3']
        """
        from gillespie_dask.inference.likelihoods.snapshots.overlays import plot_with_ensemble

        return plot_with_ensemble(self._dataset, data, names, time, model, layout)

    def _target(self, name: str, total: Total) -> Target:
        self._checked(name)
        return Target(self._dataset, name, total)
