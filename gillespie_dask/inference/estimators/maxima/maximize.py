"""`Maximize`: the values at which a likelihood is highest, or its profile."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gillespie_dask.arguments import whole
from gillespie_dask.inference.estimators.maxima.box import read_box
from gillespie_dask.inference.estimators.maxima.job import MaximumJob
from gillespie_dask.inference.estimators.maxima.spec import MOST_STARTS, MaximumSpec
from gillespie_dask.inference.estimators.runnable import RunnableSearches
from gillespie_dask.inference.likelihoods.lookup import HasLikelihood, as_likelihood
from gillespie_dask.model.display import Card, counted, first_lines
from gillespie_dask.scheduling.planning import check_memory

_STARTS = 10
_STARTS_IN_A_PROFILE = 3
_BYTES_PER_NUMBER = 32_000  # of one start: a swarm of a thousand, and its copies in a round


class Maximize(RunnableSearches[MaximumJob, MaximumSpec]):
    """A search for the maximum of a likelihood, or for its profile, from several starts.

    Call `run` to compute it. The search uses iterated filtering for a particle filter, Newton steps
    for snapshots, and SciPy for any other likelihood without noise. None of them needs tuning. The
    same arguments and seed give the same numbers on any workers. A store keeps the rounds as they
    end, so a search that was killed goes on from where it was.

    Args:
        filter: The likelihood: a `gd.Filter` with one value for each input, a `gd.Snapshots`, or a
            list of them. Its inputs stay fixed, except for the names in `bounds` and `profile`. A
            filter's `particles` are used in the fresh filters that score each start. The
            log-likelihoods of a list are added, and their models share each name.
        bounds: A mapping from each name to its lower and upper limit, as numbers or dates. A name
            is a parameter, a definition, an initial count, an element of an array, or a whole
            array. The starts are spread between the limits, about evenly in the logarithm if
            neither is negative.
        profile: A mapping from a name to the values at which to hold it, while the likelihood is
            maximised over the others. With several names, every combination is searched.
        starts: How many independent searches there are. By default there are 10, or 3 at each value
            of a profile.
        seed: An integer or a NumPy `SeedSequence`. By default it is the likelihood's seed; of a
            list, it is the first seed that any of them was given.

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
        >>> found = gd.Maximize(filters, {"k": (0.01, 5)}, starts=2).run(workers=1)
        >>> round(found.gillespie.best()["k"], 1)
        0.3
    """

    _what = "a maximum"
    _search = "search"

    def __init__(
        self,
        filter: HasLikelihood | Sequence[HasLikelihood],
        bounds: Mapping[str, Any],
        *,
        profile: Mapping[str, Any] | None = None,
        starts: int | None = None,
        seed: int | np.random.SeedSequence | None = None,
    ) -> None:
        likelihood = as_likelihood(filter)
        box = read_box(likelihood.models, bounds, profile)
        likelihood.check_tried([*box.sizes])
        if starts is None:
            starts = _STARTS_IN_A_PROFILE if box.profile else _STARTS
        starts = whole(starts, "starts", 1, MOST_STARTS)
        self._spec = MaximumSpec(
            self._seeded(likelihood, seed, starts),
            box,
            starts if box.bounds else 1,  # with nothing free, all would be the same
            has_given_seed=seed is not None or likelihood.has_given_seed,
        )

    def _job(self, engine: str) -> MaximumJob:
        spec = self._spec
        numbers = spec.box.point_count * spec.starts * len(spec.box.elements)
        check_memory(numbers * _BYTES_PER_NUMBER, "the searches", "use fewer starts or values")
        return MaximumJob(spec, engine)

    def _card(self) -> Card:
        spec = self._spec
        rows = {
            "bounds": first_lines(spec.box.bound_lines()),
            "profile": first_lines(spec.box.profile_lines()),
        }
        rows |= spec.likelihood.card_rows([*spec.box.sizes])
        each = " at each value" if spec.box.profile else ""
        return Card(f"Maximize: {counted(spec.starts, 'start')}{each}", rows)
