"""Computes a dataset's paths again, to learn what its outputs do not tell.

An ensemble is a pure function, so these are the very paths of the dataset, unless that has been
joined with another or changed. Each batch is therefore checked against what the dataset holds.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import dask
import numpy as np
import xarray as xr

from gillespie_dask.analysis.blocks import compute
from gillespie_dask.analysis.lookup.outcomes import WITHIN_A_PATH, Outcomes
from gillespie_dask.analysis.lookup.sketched import holds_sketches, sketch_of
from gillespie_dask.analysis.states import places_along
from gillespie_dask.errors import InputError, StoreError
from gillespie_dask.model.expansion.watching import watching
from gillespie_dask.model.model import Model, with_network
from gillespie_dask.problem.options import Recorded
from gillespie_dask.problem.spec import Spec
from gillespie_dask.runs.chosen_rows import ChosenRows
from gillespie_dask.runs.ensemble.coordinates import Names, swept_dims
from gillespie_dask.runs.ensemble.end_states import FINGERPRINT
from gillespie_dask.runs.ensemble.job import EnsembleJob, InMemory
from gillespie_dask.runs.ensemble.recording import recording
from gillespie_dask.runs.ensemble.simulation import banks_for
from gillespie_dask.runs.ensemble.summary_job import SummaryJob
from gillespie_dask.runs.ensemble.variables import SEED_CHECKSUM, bytes_per_path
from gillespie_dask.runs.memory import compute_in_memory
from gillespie_dask.runs.origin import HISTORIES, ORIGIN, origin_in
from gillespie_dask.runs.store import reopened
from gillespie_dask.scheduling.job import Arrays
from gillespie_dask.typedefs import REPLICATE, Floats, Ints

_BATCH_BYTES = 32 * 2**20
_BOOKKEEPING_BYTES = 64  # for each path: its positions, its start and its fingerprint


class NotRecomputableError(Exception):
    """An error for paths that cannot be computed again, with the cause and the remedy."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause}; {remedy}")
        self.cause = cause


class Batch(NamedTuple):
    """Some paths that were computed again, with a row for each."""

    points: Ints  # each one's place among the dataset's sweep points, row-major
    starts: Floats  # the time at which each one starts
    results: Arrays


def spec_behind(dataset: xr.Dataset, model: Model | None) -> Spec:
    """Return the definition of the run that a dataset came from."""
    if dataset.attrs.get(ORIGIN) == HISTORIES:
        raise NotRecomputableError(
            "the paths of a filter or a fit are known only at the times of its data",
            "for more times, give the data rows with no value",
        )
    try:
        origin = origin_in(dataset, "ensemble")
        if origin is None:
            raise NotRecomputableError(
                "the dataset does not lead back to its run, as a saved copy of a run that had no "
                "store cannot",
                "ask what run or gd.open gave",
            )
        if isinstance(origin, InMemory):
            return origin.spec
        kind = SummaryJob if origin.manifest.kind == SummaryJob.kind else EnsembleJob
        return reopened(origin, kind, model).job.spec
    except StoreError as error:
        if model is not None:
            raise
        cause, _, remedy = str(error).partition("; ")
        raise NotRecomputableError(cause, remedy) from None


class Rerun:
    """Computes again the paths that a dataset has after any selection, or those behind a summary.

    A path's fingerprint is the few outputs, listed in `FINGERPRINT`, by which it is recognised.
    """

    def __init__(self, outcomes: Outcomes, model: Model | None) -> None:
        dataset = outcomes.dataset
        self._dataset = dataset
        self.spec = spec_behind(dataset, model)
        self._dims = list(swept_dims(self.spec, Names(self.spec)).values())
        lost = [name for name in FINGERPRINT if name not in dataset]
        lost += [dim for dim in self._dims if dim not in dataset.coords]
        if lost:
            raise NotRecomputableError(
                f"the dataset has lost {lost[0]!r}, which tells its paths apart",
                "keep that when you select",
            )
        self._is_summary = holds_sketches(dataset[FINGERPRINT[0]])
        if self._is_summary:
            self._expected = xr.Dataset({name: _means_of(dataset[name]) for name in FINGERPRINT})
            sketches = dataset[FINGERPRINT[0]]
            self._replicates = int(_per_point(sketches, sketch_of(sketches).paths).max())
        else:
            self._expected = xr.Dataset({name: outcomes.by_path(name) for name in FINGERPRINT})
            self._replicates = self._expected.sizes[REPLICATE]
        # Only the dims and coordinates of this array matter: they are those of the sweep points.
        self.points = self._expected[FINGERPRINT[0]].isel({REPLICATE: 0}, missing_dims="ignore")
        if SEED_CHECKSUM in dataset:
            least, most = compute(dataset[SEED_CHECKSUM].min(), dataset[SEED_CHECKSUM].max())
            if least < most:
                raise _changed_dataset_error("its paths have several seeds")

    def paths(self) -> Iterator[Batch]:
        """Yield all the paths, with what their run recorded."""
        return self._batches(self.spec, None)

    def watching(
        self,
        sums: Sequence[Sequence[str]],
        comparison: str,
        level: float,
        samples: xr.DataArray | None,
    ) -> Iterator[Batch]:
        """Yield all the paths, with a `peak` of 1 for each sum that has met the comparison.

        Its `peak_time` is then the first time at which it did. `samples` are the sums as the
        dataset has them, along the sweep points, the replicate, the time and the sums' own dims.
        """
        watched = watching(self.spec.model.network, sums, comparison, level)
        sampled = () if samples is None else watched.sums
        spec = replace(self.spec, model=with_network(self.spec.model, watched.network))
        spec = recording(spec, Recorded((), (), sampled, (), watched.tests))
        try:
            banks_for(spec, "auto")
        except InputError:  # the run was accepted, so this is the refusal of such a peak
            raise NotRecomputableError(
                "a definition that reads time can cross a level between two events",
                "make that condition the ensemble's stop_when",
            ) from None
        return self._batches(spec, samples)

    def _batches(self, spec: Spec, samples: xr.DataArray | None) -> Iterator[Batch]:
        labels = [self._labels_of_points(dim) for dim in self._dims[:-1]]
        path_bytes = bytes_per_path(spec) + _BOOKKEEPING_BYTES
        step = max(1, _BATCH_BYTES // (self.points.size * path_bytes))
        totals = {name: np.zeros(self.points.size) for name in FINGERPRINT}
        for first in range(0, self._replicates, step):
            part = slice(first, min(first + step, self._replicates))
            expected = self._fingerprints(part)
            points, replicates = np.nonzero(~np.isnan(expected["end_time"]))
            if not len(points):
                continue
            positions = []
            swept = zip(self._dims[:-1], labels, spec.inputs.points.values(), strict=True)
            for dim, point_labels, run_labels in swept:
                positions.append(_places(dim, point_labels[points], run_labels))
            positions.append(self._places_of_replicates(first + replicates))
            job = ChosenRows(EnsembleJob(spec, "auto"), positions)
            results = compute_in_memory(job, _client(), None, None, None)
            for name in FINGERPRINT:
                if self._is_summary:
                    totals[name] += np.bincount(points, results[name], self.points.size)
                else:
                    _require_same(name, expected[name][points, replicates], results[name])
            if samples is not None:
                self._check_samples(samples, part, (points, replicates), results["derived"])
            yield Batch(points, _start_times(spec, positions), results)
        if self._is_summary:
            for name, means in self._fingerprints(slice(0, 1)).items():
                _require_same(name, means[:, 0], totals[name] / self._replicates)

    def _fingerprints(self, part: slice) -> dict[str, Floats]:
        """Return a table of points by replicates for each variable, with NaN where no path is.

        A summary has only the mean of each point, which stands for each of its replicates.
        """
        expected = (
            self._expected
            if self._is_summary
            else compute(self._expected.isel({REPLICATE: part}))[0]
        )
        shape = (self.points.size, part.stop - part.start)
        tables = {}
        for name in FINGERPRINT:
            values = expected[name].transpose(*self.points.dims, ...).to_numpy()
            tables[name] = np.broadcast_to(values.reshape(self.points.size, -1), shape)
        return tables

    def _labels_of_points(self, dim: str) -> Any:
        """Return each point's label along one of the run's dims, which may now be stacked."""
        labels = self._dataset[dim].variable
        if not set(labels.dims) <= set(self.points.dims):
            raise _changed_dataset_error(f"its {dim} varies within a sweep point")
        bare = xr.DataArray(labels.to_numpy(), dims=labels.dims)
        other_sizes = {
            name: size for name, size in self.points.sizes.items() if name not in bare.dims
        }
        return bare.expand_dims(other_sizes).transpose(*self.points.dims).to_numpy().ravel()

    def _places_of_replicates(self, places: Ints) -> Ints:
        """Return where the replicates at these places in the dataset stand in their run."""
        if self._is_summary:
            return places
        ids = np.atleast_1d(self._dataset[REPLICATE].to_numpy())[places]
        if ids.dtype.kind not in "iuf":
            raise _changed_dataset_error("its replicates have labels in place of IDs")
        return _places(REPLICATE, ids, self.spec.ids)

    def _check_samples(
        self, samples: xr.DataArray, part: slice, rows: tuple[Ints, Ints], computed: Floats
    ) -> None:
        """Refuse the dataset if its samples of these (point, replicate) rows differ."""
        times = samples["time"].to_numpy()
        ordered = samples.isel({REPLICATE: part}).transpose(
            *self.points.dims, REPLICATE, "time", ...
        )
        shape = (self.points.size, ordered.sizes[REPLICATE], len(times), computed.shape[-1])
        if ordered.size != math.prod(shape):
            raise _changed_dataset_error("its samples have dims that its paths lack")
        expected = compute(ordered)[0].to_numpy().reshape(shape)[rows]
        _require_same("samples", expected, computed[:, _places("time", times, self.spec.times)])


def _client() -> Any:
    """Return the client that Dask has been told to use, as by `--scheduler`, if there is one."""
    scheduler = dask.config.get("scheduler", None)
    return scheduler if hasattr(scheduler, "scheduler_info") else None


def _per_point(sketches: xr.DataArray, figures: Any) -> xr.DataArray:
    """Lay out one figure for each sweep point, given one for each sketch.

    A mask may have repeated the sketches along the time or the names.
    """
    array = sketches.copy(deep=False, data=figures.reshape(sketches.shape))
    repeated = [dim for dim in WITHIN_A_PATH if dim in array.dims]
    single = array.max(repeated) if repeated else array
    return single.drop_vars([REPLICATE, *WITHIN_A_PATH], errors="ignore")


def _means_of(sketches: xr.DataArray) -> xr.DataArray:
    """Return the mean that the sketches give for each sweep point."""
    return _per_point(sketches, sketch_of(sketches).figures(np.zeros(1))["mean"])


def _places(dim: str, wanted: Any, known: Any) -> Ints:
    """Return where the `wanted` labels of a dim stand among those `known` to the run."""
    try:
        return places_along(xr.Dataset({dim: wanted}), dim, known)
    except InputError:
        raise _changed_dataset_error(f"it has a {dim} that its run lacks") from None


def _start_times(spec: Spec, positions: Sequence[Ints]) -> Floats:
    """Return the start time of each path, given its places along the swept dims and replicates."""
    if spec.start is None:
        return np.full(len(positions[-1]), spec.t_start)
    along = dict(zip(spec.inputs.points, positions[:-1], strict=True))
    states = spec.start.places(positions[-1], spec.ids_at(positions[-1]))
    starts: Floats = spec.start.handover.time[*(along[dim] for dim in spec.start.dims), states]
    return starts


def _require_same(name: str, expected: Floats, computed: Floats) -> None:
    """Refuse values that differ by more than rounding, leaving out those that are masked."""
    if not (np.isnan(expected) | np.isclose(expected, computed, rtol=1e-9, atol=1e-12)).all():
        raise _changed_dataset_error(f"its run gives other values of {name}")


def _changed_dataset_error(evidence: str) -> NotRecomputableError:
    return NotRecomputableError(
        f"the dataset seems to be changed, or joined from several runs, since {evidence}",
        "ask each run's own dataset, and add up their counts of passed",
    )
