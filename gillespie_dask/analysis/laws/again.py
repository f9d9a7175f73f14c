"""What the probabilities at the output times do not tell, from solving the equation again."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from gillespie_dask.analysis.passage.forms import Threshold
from gillespie_dask.analysis.states import as_dataset, places_along
from gillespie_dask.arguments import check_seed
from gillespie_dask.errors import InputError
from gillespie_dask.expressions.trees import Call, Name, Number
from gillespie_dask.problem.state.continuation import Handover, fill_handover
from gillespie_dask.projection.dataset import METHOD, dims_of
from gillespie_dask.projection.laws import Laws
from gillespie_dask.projection.solving.solution import Moment
from gillespie_dask.runs.origin import origin_in
from gillespie_dask.scheduling.planning import check_memory
from gillespie_dask.typedefs import Floats, Ints

_STATES_TAG = 0x4C4157  # in the spawn key, so that an ensemble may have the same seed


class Again:
    """Solves the sweep points that a dataset still has, after any selection."""

    def __init__(self, dataset: xr.Dataset) -> None:
        laws = origin_in(dataset, METHOD)
        if not isinstance(laws, Laws):
            raise InputError(
                "this needs the master equation to be solved again, and a saved copy does not lead "
                "back to its model; ask what gd.master_equation gave"
            )
        self._laws = laws
        self._dataset = dataset
        self._dims = dims_of(laws)
        joined = set(dataset["lost"].dims) - {*self._dims, "time"}
        if joined or not all(dim in dataset.coords for dim in self._dims):
            raise InputError(
                "the dataset is joined from several solutions, or has lost a swept dim; ask each "
                "solution before that"
            )
        labels = xr.Dataset(coords={dim: np.atleast_1d(dataset[dim]) for dim in self._dims})
        known = laws.spec.inputs.points.values()
        self._places: list[Ints] = [
            places_along(labels, dim, all_labels)
            for dim, all_labels in zip(self._dims, known, strict=True)
        ]

    def passage(self, terms: Sequence[str], threshold: Threshold, times: Floats) -> xr.Dataset:
        """Return the probability that the sum of some flat names has passed a level."""
        axes = self._laws.spec.model.network.axes
        total = Call("+", (Number(0.0), *(Name(*(axes.find(term) or (term,))) for term in terms)))
        stop = Call(">=" if threshold.rising else "<=", (total, Number(float(threshold.level))))
        laws = self._at(times)
        spec = replace(laws.spec, options=laws.spec.options._replace(stop=stop))
        return self._over_time(replace(laws, spec=spec), times, lambda _, moment: moment.stopped)

    def stop(self, times: Floats) -> xr.Dataset:
        """Return the probability that the run's own `stop_when` has been met."""
        return self._over_time(self._at(times), times, lambda _, moment: moment.stopped)

    def absorption(self, times: Floats) -> xr.Dataset:
        """Return the probability that no count can change any more."""
        laws = self._at(times)
        return self._over_time(laws, times, laws.absorbed)

    def states(self, count: int, time: float, seed: object) -> xr.Dataset:
        """Return so many states that are drawn from the law at a time, at each sweep point."""
        root = check_seed(seed, count)
        if not isinstance(root, np.random.SeedSequence):
            raise InputError("states takes one seed, an integer or a SeedSequence")
        laws = self._at(np.array([time]))
        solved = laws.starts.banks.spec  # which has reactions in place of any stays
        labels = solved.state_labels
        shape = (*map(len, self._places), count)
        size = 8 * int(np.prod(shape)) * (4 + len(laws.starts.equation.columns))
        check_memory(4 * size, "the states", "draw fewer")
        handover = Handover.empty(labels, shape)
        branch = np.random.SeedSequence(root.entropy, spawn_key=(*root.spawn_key, _STATES_TAG))
        # All sweep points share these numbers, so that their replicates are paired.
        shares = np.random.default_rng(branch).random(count)
        for cell, point in zip(np.ndindex(shape[:-1]), self._points(), strict=True):
            (moment,) = laws.moments(point)
            sums = moment.law.cumsum()
            if not sums[-1] > 0:
                raise InputError("every path has stopped by then, so there are no states to draw")
            drawn, of_replicate = np.unique(
                sums.searchsorted(shares * sums[-1], "right"), return_inverse=True
            )
            distinct = Handover.empty(labels, (len(drawn),))
            fill_handover(laws.starts.equation.problem, laws.bank(point, moment, drawn), distinct)
            for name, block in handover.blocks.items():
                block[cell] = distinct.blocks[name][of_replicate]
        spec = replace(solved, ids=range(count), seed=root)
        states = as_dataset(spec, handover, [*self._places, np.arange(count)])
        pairs = zip(states["time"].dims, self._dims, strict=False)
        return states.squeeze(
            [state_dim for state_dim, dim in pairs if dim not in self._dataset.dims]
        )

    def _points(self) -> list[tuple[int, ...]]:
        return list(itertools.product(*(places.tolist() for places in self._places)))

    def _at(self, times: Floats) -> Laws:
        """Return the same laws at other times. A time before the start counts as the start."""
        later = np.unique(times.clip(min=self._laws.spec.t_start))
        return replace(self._laws, spec=replace(self._laws.spec, times=later))

    def _over_time(
        self, laws: Laws, times: Floats, probability: Callable[[Sequence[int], Moment], float]
    ) -> xr.Dataset:
        by_point = [
            [(probability(point, moment), moment.lost) for moment in laws.moments(point)]
            for point in self._points()
        ]
        table = np.array(by_point)[:, laws.spec.times.searchsorted(times)]
        table[:, times < laws.spec.t_start] = 0
        found, lost = np.moveaxis(table, -1, 0).reshape(2, *map(len, self._places), len(times))
        template = self._dataset["lost"].isel(time=0, missing_dims="ignore")
        template = template.drop_vars(["time", "date"], errors="ignore")
        dims = [*self._dims, "time"]
        arrays = (xr.DataArray(values, dims=dims) for values in (found, lost))
        selected = [dim for dim in self._dims if dim not in template.dims]
        result = with_bounds(*(array.squeeze(selected) for array in arrays))
        return result.assign_coords(template.coords).assign_coords(time=times)


def with_bounds(probability: xr.DataArray, lost: xr.DataArray) -> xr.Dataset:
    """Return a probability with its bounds, since what is lost may or may not have passed."""
    probability = probability.drop_attrs().clip(max=1)
    upper = (probability + lost.drop_attrs()).clip(max=1)
    return xr.Dataset({"probability": probability, "lower": probability, "upper": upper})
