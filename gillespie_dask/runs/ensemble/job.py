"""`EnsembleJob`: an ensemble as a `Job`, whose rows are its paths."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from gillespie_dask.engines.reference.engine import WIDEST_BANK
from gillespie_dask.errors import SimulationError
from gillespie_dask.model.model import Model, as_declared, with_zeros
from gillespie_dask.problem.lineage import Lineage, with_earlier
from gillespie_dask.problem.options import Recorded, method_text
from gillespie_dask.problem.spec import Spec
from gillespie_dask.problem.start.banks import Banks
from gillespie_dask.runs.ensemble.checking import parse_stop
from gillespie_dask.runs.ensemble.differences import differences
from gillespie_dask.runs.ensemble.records import (
    from_record,
    seed_text,
    split_model,
    stored_model,
    to_record,
)
from gillespie_dask.runs.ensemble.simulation import Simulation, kept_arrays
from gillespie_dask.runs.ensemble.variables import for_users, make_schema, paths_in_memory, versions
from gillespie_dask.runs.store import Store
from gillespie_dask.runs.verdict import inherited_verdict, warned_of
from gillespie_dask.scheduling.job import Arrays, Batching, InStore, OtherJob, Outline
from gillespie_dask.storage.grid import Grid
from gillespie_dask.storage.manifest import Definition
from gillespie_dask.storage.schema import Schema
from gillespie_dask.typedefs import Checkpoint, Ints

if TYPE_CHECKING:
    import xarray as xr

_LANES = 16  # the compiled engine advances this many paths together
_LEAST_NUMPY_ROWS = 1024  # with fewer, Python's overhead is most of the NumPy engine's time


class Defaults(NamedTuple):
    """What an ensemble left open, and so takes from a store that exists."""

    seed: bool = False
    method: bool = False

    def taken_from(self, stored: Spec, asked: Spec) -> Spec:
        """Return the ensemble that was asked for, with what it left open taken from the store's.

        It also keeps the conventions of the release that wrote the store.
        """
        spec = _with_zeros_of(stored, asked)
        count = len(asked.ids)
        stream_start = stored.lineage.stream_start
        if spec.lineage.stream_start != stream_start:  # a store keeps the streams it began with
            spec = replace(spec, lineage=spec.lineage._replace(stream_start=stream_start))
        if spec.options.recorded.observation and not stored.follows_model_intervals:
            spec = replace(spec, follows_model_intervals=False)
        if spec.has_absorbed_at and not stored.keeps_absorption:
            spec = replace(spec, keeps_absorption=False)
        # The methods that have no settings are all exact, so one serves for another.
        are_alike = not (stored.options.accuracy.given or asked.options.accuracy.given)
        if self.method and are_alike and spec.options.method != stored.options.method:
            spec = replace(spec, options=spec.options._replace(method=stored.options.method))
        if self.seed and not isinstance(stored.seed, np.ndarray):
            return replace(spec, seed=stored.seed)
        if self.seed and isinstance(stored.seed, np.ndarray) and count <= len(stored.seed):
            return replace(spec, seed=stored.seed[:count])
        return spec


def _with_zeros_of(stored: Spec, asked: Spec) -> Spec:
    """Return what was asked, with any reactions that an old store has and the model now lacks."""
    model = with_zeros(asked.model, are_old=stored.model.network.has_old_zeros)
    if model is asked.model:
        return asked
    options = asked.options._replace(stop=parse_stop(model.network, asked.stop_when))
    if model.network.axes.kept != asked.model.network.axes.kept:
        exists = asked.model.network.families.section_of
        remaining = Recorded(*(tuple(filter(exists, names)) for names in stored.options.recorded))
        if remaining == options.recorded:
            options = options._replace(recorded=stored.options.recorded)
    return replace(asked, model=model, options=options)


class InMemory(NamedTuple):
    """The origin of results that are in no store."""

    spec: Spec
    arrays: Arrays  # without the samples


class EnsembleJob:
    """An ensemble as a `Job`, whose protocol describes these methods. Each row is a path."""

    kind: ClassVar[str] = "ensemble"
    store_type: ClassVar[type[Any]] = Store

    def __init__(
        self, spec: Spec, engine: str, banks: Banks | None = None, defaults: Defaults | None = None
    ) -> None:
        self.spec = spec
        self._engine = engine
        self._banks = banks
        self._defaults = defaults or Defaults()
        self._simulation: Simulation | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.spec, self.simulation.engine_name)

    @property
    def simulation(self) -> Simulation:
        """The simulation, made on first use, after any store has settled the method."""
        with self._lock:
            self._simulation = self._simulation or Simulation(self.spec, self._engine, self._banks)
            return self._simulation

    @property
    def as_computed(self) -> Spec:
        """The spec that gives these very paths again. An integrator's depend on the engine."""
        if not self.spec.options.integrates:
            return self.spec
        return replace(self.spec, engine=self.simulation.engine_name)

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.spec.sizes

    @property
    def batching(self) -> Batching:
        if self.simulation.engine_name == "numpy":
            return Batching(width=_LEAST_NUMPY_ROWS, efficient=WIDEST_BANK, largest_pilot=0)
        return Batching(width=_LANES, efficient=8 * _LANES, largest_pilot=self.simulation.bank_size)

    def empty(self, rows: int) -> Arrays:
        return kept_arrays(self.spec, rows)

    def compute(self, positions: Sequence[Ints], out: Arrays, checkpoint: Checkpoint) -> None:
        simulation = self.simulation
        for start in range(0, len(positions[0]), simulation.bank_size):
            rows = slice(start, start + simulation.bank_size)
            part = {name: array[rows] for name, array in out.items()}
            simulation.compute([along[rows] for along in positions], part, checkpoint)

    def pilot(self, positions: Sequence[Ints], checkpoint: Checkpoint) -> None:
        rows = len(positions[0])
        out = self.empty(rows)
        if rows > len(self.spec.ids):
            # A few replicates may all die out early, so the IDs of a larger ensemble stand in.
            # A fault in one of those is no error: the ensemble's own are then run instead.
            stand_ins = np.arange(rows, dtype=np.uint64)
            with suppress(SimulationError):
                self.simulation.compute(positions, out, checkpoint, streams_of=stand_ins)
                return
        self.simulation.compute(positions, out, checkpoint)

    def probe(self) -> Checkpoint:
        return partial(_import_engine, self.simulation.engine_name)

    @property
    def has_callables(self) -> bool:
        return bool(self.spec.model.network.callbacks)

    def describe(self, position: tuple[int, ...]) -> str:
        return self.spec.describe(position)

    def definition(self) -> Definition:
        options, arrays = to_record(self.spec)
        if engine := self.as_computed.engine:
            options["engine"] = engine
        provenance = {"versions": versions(), "engine": self.simulation.engine_name}
        model, tables = split_model(self.spec.model)
        return Definition(self.sizes[-1], options, model, arrays | tables, provenance)

    def schema(self, grid: Grid, provenance: Mapping[str, Any]) -> Schema:
        return make_schema(self.spec, grid, provenance["versions"])

    def match(self, stored: Definition) -> Self:
        theirs = stored_spec(stored, self.spec.model)
        ours = self._defaults.taken_from(theirs, self.spec)
        if ours.options.revision != theirs.options.revision:
            ours = replace(ours, options=ours.options._replace(revision=theirs.options.revision))
        if ours.engine != theirs.engine:
            ours = replace(ours, engine=theirs.engine)
        _require_same(theirs, ours)
        banks = self._banks if ours is self.spec and len(ours.ids) >= len(theirs.ids) else None
        larger = ours if len(ours.ids) > len(theirs.ids) else theirs
        return self._checked(larger, self._engine, banks)

    @classmethod
    def load(cls, stored: Definition, model: Model | None, engine: str) -> Self:
        return cls._checked(stored_spec(stored, model), engine, None)

    @staticmethod
    def outline(options: Mapping[str, Any]) -> Outline:
        first = options["first_replicate"]
        first_id = None if first is None else int(first)
        method = with_earlier(method_text(options), Lineage.from_record(options).earlier_text)
        seed = seed_text(options["seed"])
        doubts = inherited_verdict(options).get("doubts", "")
        is_judged = options.get("dt") is not None  # its steps may prove too long
        return Outline(options["swept"], method, seed, first_id, doubts=doubts, is_judged=is_judged)

    @staticmethod
    def present(dataset: "xr.Dataset", origin: InStore) -> "xr.Dataset":
        return warned_of(for_users(dataset, origin), stacklevel=4)  # the user's line

    def dataset(self, results: Arrays) -> "xr.Dataset":
        """Return the dataset that users get for results that were computed into memory."""
        schema = make_schema(self.spec, Grid(self.sizes, self.sizes), versions())
        per_path = {name: array for name, array in results.items() if array.ndim < 3}
        return paths_in_memory(schema, results, InMemory(self.as_computed, per_path))

    @classmethod
    def _checked(cls, spec: Spec, engine: str, banks: Banks | None) -> Self:
        """Return the job, refusing an unsuitable engine even if nothing is left to compute."""
        job = cls(spec, engine)
        job._simulation = Simulation(spec, engine, banks)
        return job


def stored_spec(stored: Definition, model: Model | None) -> Spec:
    """Return the ensemble that a store holds. Any `model` must be the same as the store's."""
    model = model and as_declared(model)
    rebuilt = stored_model(stored.model, stored.arrays, model, stored.options)
    spec = from_record(stored.options, stored.arrays.get, rebuilt, stored.replicates)
    if model is not None and model != rebuilt:
        _require_same(spec, replace(spec, model=model))
    return spec


def _require_same(stored: Spec, asked: Spec) -> None:
    if changes := list(differences(stored, asked)):
        raise OtherJob(*changes)


def _import_engine(engine: str) -> None:
    if engine == "compiled":
        import_module("numba")
