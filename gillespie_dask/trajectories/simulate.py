"""`simulate` and `replay`: one replicate with a log of every event."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gillespie_dask.arguments import MAX_ID, finite, whole
from gillespie_dask.dates import When, as_moment, date_text, in_days
from gillespie_dask.errors import InputError, InputTypeError, StoreError, suggest
from gillespie_dask.model.model import Model
from gillespie_dask.problem.options import MAX_INTERVAL_EVENTS
from gillespie_dask.problem.results.outputs import Results
from gillespie_dask.problem.spec import Spec
from gillespie_dask.runs.ensemble.checking import make_spec
from gillespie_dask.runs.ensemble.continuous import warn_of_unchecked_invariants
from gillespie_dask.runs.ensemble.job import EnsembleJob
from gillespie_dask.runs.ensemble.records import to_record
from gillespie_dask.runs.ensemble.simulation import Simulation
from gillespie_dask.runs.ensemble.summary_job import SummaryJob
from gillespie_dask.runs.long_steps import doubts_of_one_path
from gillespie_dask.runs.store import Store, first_difference, load_store
from gillespie_dask.runs.summaries.store import SummaryStore
from gillespie_dask.runs.verdict import inherited_verdict, verdict_of, warn_of
from gillespie_dask.storage.locations import Location, Options, files_at
from gillespie_dask.storage.manifest import read_manifest
from gillespie_dask.trajectories.trace import MAX_BYTES, trace
from gillespie_dask.trajectories.trajectory import Trajectory

if TYPE_CHECKING:
    import xarray as xr


def simulate(
    model: Model,
    *,
    t_end: When,
    seed: int | np.random.SeedSequence | np.random.Generator | None = None,
    replicate: int = 0,
    t_start: When | None = None,
    start: "xr.Dataset | None" = None,
    parameters: Mapping[str, Any] | None = None,
    initial: Mapping[str, Any] | None = None,
    record: Iterable[str] | None = None,
    stop_when: str | None = None,
    max_events: int | None = None,
    max_interval_events: int = MAX_INTERVAL_EVENTS,
    method: str = "auto",
    dt: float | None = None,
    tolerance: float | None = None,
    continuous: Iterable[str] | None = None,
    engine: str = "auto",
    max_bytes: int = MAX_BYTES,
) -> Trajectory:
    """Simulate one path, and keep every event of it.

    It is the path that the same replicate takes in an ensemble with the same seed.

    Args:
        model: The model to simulate.
        t_end: The time at which the path ends.
        seed: As for `gd.Ensemble`. It may also be a NumPy `Generator`, which is drawn from directly
            and so advances.
        replicate: The ID of the replicate.
        record: The species and variables to keep, by default all, and any parameters or
            definitions. `Trajectory.sample` gives the counts, and `Trajectory.derived` gives the
            rest.
        t_start, start, parameters, initial, stop_when: As for `gd.Ensemble`.
        max_events, max_interval_events, method, dt, tolerance, continuous: As for `gd.Ensemble`.
        engine: As for `Ensemble.run`.
        max_bytes: A path that would take more memory than this is refused. The default is 1 GiB.

    Returns:
        A `gd.Trajectory`.

    Example:
        >>> model = gd.Model(species={"A": 3}, reactions={"decay": "A -> 0 @ 0.5 * A"})
        >>> gd.simulate(model, t_end=100, seed=1).events["A"].tolist()
        [2, 1, 0]
    """
    calendar = model.network.calendar if isinstance(model, Model) else None
    t_start = in_days(t_start, calendar)
    t_end = finite(in_days(t_end, calendar), "t_end")
    earliest = finite(t_start or 0.0, "t_start")
    if t_end < earliest and start is None:
        raise InputError(f"t_end = {t_end} lies before t_start = {earliest}")
    generator = seed if isinstance(seed, np.random.Generator) else None
    spec = make_spec(
        model,
        times=[t_end],
        replicates=[replicate],
        seed=None if generator else seed,
        t_start=t_start,
        start=start,
        parameters=parameters,
        initial=initial,
        record=[],
        stop_when=stop_when,
        max_events=max_events,
        max_interval_events=max_interval_events,
        method=method,
        dt=dt,
        tolerance=tolerance,
        continuous=continuous,
    )
    warn_of_unchecked_invariants(spec.model)
    if spec.inputs.points:
        dim = next(iter(spec.inputs.points))
        raise InputError(f"simulate gives one path, but an input varies along {dim!r}")
    if spec.start or spec.lineage.untrusted_draws:
        warn_of(inherited_verdict(to_record(spec)[0]), stacklevel=2)
    trajectory, results = trace(Simulation(spec, engine), (0,), record, max_bytes, generator)
    warn_of(verdict_of(doubts_of_one_path(spec, results)), stacklevel=2)
    return trajectory


def replay(
    store: Location,
    *,
    replicate: int,
    at: Mapping[str, Any] | None = None,
    record: Iterable[str] | None = None,
    model: Model | None = None,
    engine: str = "auto",
    max_bytes: int = MAX_BYTES,
    storage_options: Options = None,
) -> Trajectory:
    """Simulate one replicate of a store again with every event, and check it against the store.

    Args:
        store: The folder or URL of an ensemble's store.
        replicate: The ID of the replicate.
        at: The sweep point, as a label for each swept dim, such as `{"beta": 0.3}`.
        record, max_bytes: As for `gd.simulate`.
        model: The store's model. Give it only if it has Python callables, which a store cannot
            hold.
        engine, storage_options: As for `Ensemble.run`.

    Returns:
        A `gd.Trajectory`.

    Example:
        >>> model = gd.Model(species={"A": 3}, reactions={"decay": "A -> 0 @ 0.5 * A"})
        >>> _ = gd.Ensemble(model, times=[0, 100], replicates=4, seed=1).run("decay.zarr")
        >>> gd.replay("decay.zarr", replicate=2).event_count
        3
    """
    files = files_at(store, storage_options)
    manifest = read_manifest(files)
    if manifest.kind not in (EnsembleJob.kind, SummaryJob.kind):
        raise StoreError(
            f"the store {files.name} is of the kind {manifest.kind!r}, not 'ensemble', and so has "
            f"no path to replay; a forecast that starts from its states can be replayed"
        )
    kind = SummaryJob if manifest.kind == SummaryJob.kind else EnsembleJob
    source = load_store(files, manifest, kind, model, engine)
    spec = source.job.spec
    point = _sweep_places(spec, at or {})
    position = (*point, _replicate_place(spec, whole(replicate, "replicate", 0, MAX_ID)))
    compare = _comparison(source, position)
    if compare is None:
        raise StoreError(f"{spec.describe(position)} is not computed yet; resume the store first")
    trajectory, results = trace(source.job.simulation, position, record, max_bytes)
    if difference := compare(results):
        cause = "a callable has changed" if source.job.has_callables else "run 'verify'"
        raise StoreError(
            f"the replay of {spec.describe(position)} does not match its stored "
            f"{difference[0]}: {cause}"
        )
    return trajectory


def _comparison(
    source: Store[Any], position: tuple[int, ...]
) -> Callable[[Results], tuple[str, int] | None] | None:
    """Return a function that finds where a path differs from the store, or None if not stored."""
    job = source.job
    if isinstance(source, SummaryStore):
        summary = source.load().prefix
        point = int(np.ravel_multi_index((*position[:-1], 0), (*job.sizes[:-1], 1)))
        compare = partial(job.misfit, summary, [(point, position[-1])])
        return compare if position[-1] < summary.replicates else None
    shard, offset = source.grid.locate(position)
    if offset[-1] >= source.ledger.lengths[shard]:
        return None
    stored = {name: array[offset][None] for name, array in source.read(shard).items()}
    return partial(first_difference, stored)


def _replicate_place(spec: Spec, replicate: int) -> int:
    if isinstance(spec.ids, range):
        places = [spec.ids.index(replicate)] if replicate in spec.ids else []
    else:
        places = np.flatnonzero(spec.ids == np.uint64(replicate)).tolist()
    if not places:
        raise InputError(f"the store has no replicate {replicate}")
    return places[0]


def _sweep_places(spec: Spec, at: Mapping[str, Any]) -> list[int]:
    """Return the place along each swept dim of the point whose labels are `at`."""
    points = spec.inputs.points
    if not isinstance(at, Mapping):
        raise InputTypeError("at must map each swept dim to a label, as in at={'beta': 0.3}")
    for dim in at:
        if dim not in points:
            raise InputError(f"the store has no swept dim {dim!r}{suggest(dim, points)}")
    places = []
    for dim, labels in points.items():
        if dim not in at and len(labels) > 1:
            raise InputError(f"the store sweeps {dim}; pick one of its values with at=")
        wanted = at.get(dim, labels[0])
        matches = np.flatnonzero(labels.astype(str) == str(wanted))
        if not len(matches) and isinstance(date := as_moment(wanted), np.datetime64):
            matches = np.flatnonzero(labels.astype(str) == date_text(date))
        if not len(matches) and labels.dtype.kind in "iuf":
            # A label from linspace, such as 0.30000000000000004, answers to 0.3.
            matches = np.flatnonzero(np.isclose(labels, _as_float(wanted), rtol=1e-12, atol=0))
        if len(matches) != 1:
            raise InputError(f"{dim} has no label {wanted}{suggest(wanted, labels)}")
        places.append(int(matches[0]))
    return places


def _as_float(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan
