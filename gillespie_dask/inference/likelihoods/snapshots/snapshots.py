"""`Snapshots`: the likelihood of individuals that are each seen once."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from gillespie_dask.dates import When
from gillespie_dask.inference.likelihoods.settable import given_inputs
from gillespie_dask.inference.likelihoods.snapshots.likelihood import SnapshotsLikelihood
from gillespie_dask.inference.likelihoods.snapshots.spec import make_snapshots_spec
from gillespie_dask.model.display import Card, ShownAsCard
from gillespie_dask.model.model import Model
from gillespie_dask.projection.limits import TOLERANCE, Budget

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_STATES = 200_000  # fewer than for one solution, since a fit takes thousands


class Snapshots(ShownAsCard):
    """The likelihood of independent individuals, such as cells, that are each seen once.

    It comes from the master equation, and so has no noise. `gd.Fit` and `gd.Maximize` take it,
    alone or in a list with other likelihoods.

    Args:
        model: A model with `observations`, which say how an individual's values come from its
            state. `binomial(rna, 1)` is a count without error.
        data: A `gd.Data`, a file or a DataFrame, with a row for each individual. It has a column
            `time` or `date`, and one for each observation. An empty cell was not observed, and a
            count may be a limit such as `<5` or `>20`. A column that is named after a parameter or
            a species gives that individual's value or initial count.
        start: "stationary" begins each individual in the distribution that the initial counts
            settle into, with the rates held as they are at `t_start`. By default each begins in the
            initial counts.
        t_start: The time or date at which the individuals begin; by default 0.
        parameters: One value for each of some parameters, to replace the model's.
        initial: One initial count for each of some species, to replace the model's.
        tolerance: The most probability that may be lost to states which are left out. Less is lost
            where rare individuals need that.
        max_states: The most states that the master equation may have. Values that need more are an
            error, except in a fit, which leaves them out and says so.

    Example:
        >>> model = gd.Model(
        ...     species={"rna": 0},
        ...     parameters={"k": 2},
        ...     reactions={"make": "0 -> rna @ k", "decay": "rna -> 0 @ rna"},
        ...     observations={"spots": "binomial(rna, 1)"},
        ... )
        >>> import pandas as pd
        >>> data = pd.DataFrame({"spots": [3, 5, 4, 4]})
        >>> cells = gd.Snapshots(model, data, start="stationary")
        >>> found = gd.Maximize(cells, {"k": (0.1, 50)}, starts=2, seed=1).run(workers=1)
        >>> round(found.gillespie.best()["k"], 1)
        4.0
    """

    def __init__(
        self,
        model: Model,
        data: Any,
        *,
        start: str | None = None,
        t_start: When | None = None,
        parameters: Mapping[str, Any] | None = None,
        initial: Mapping[str, Any] | None = None,
        tolerance: float = TOLERANCE,
        max_states: int = MAX_STATES,
    ) -> None:
        spec = make_snapshots_spec(
            model,
            data,
            start=start,
            t_start=t_start,
            parameters=parameters,
            initial=initial,
            tolerance=tolerance,
            max_states=max_states,
        )
        self._as_likelihood = SnapshotsLikelihood(spec)
        self._as_likelihood.scorer.starts([])  # so that a model which does not suit is refused now

    @property
    def model(self) -> Model:
        """The model of one individual."""
        return self._as_likelihood.spec.paths.model

    def log_likelihood(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> float:
        """Return the log-likelihood of all the individuals.

        Args:
            values: Parameters or initial counts to try, by names such as "k[nucleus]".
            **named: More values to try, as keywords.

        Example:
            >>> round(cells.log_likelihood(k=4), 3)
            -6.755
        """
        likelihood = self._as_likelihood
        inputs = given_inputs(self.model.network, values, named)
        likelihood.check_tried([item.name for item in inputs])
        return likelihood.scorer.score(inputs, Budget(likelihood.spec.max_states)).log_likelihood

    def plot(
        self,
        values: Any = None,
        *,
        names: str | Iterable[str] | None = None,
        time: Any = None,
        draws: int = 40,
        **layout: Any,
    ) -> "Figure":
        """Draw the data's histograms over the model's, with a panel for each time and condition.

        Args:
            values: parameters or initial counts by name, or the results of `Maximize` or of `Fit`.
                A posterior gives a band. By default they are the model's.
            names: the observations to show; by default all.
            time: one of the data's times, or a slice or a list of them; by default all.
            draws: the most draws of a posterior to solve for.
            **layout: `hue`, `col`, `row`, `sharey`, `yscale` and `ax`, as in an ensemble's plots.

        Example:
            >>> cells.plot(found).savefig("cells.png")
        """
        return self._as_likelihood.plot_histograms(values, names, time, draws, layout)

    def _likelihood(self) -> SnapshotsLikelihood:
        return self._as_likelihood

    def _card(self) -> Card:
        return self._as_likelihood.spec.card()
