"""`FilterJob`: independent filters as a `Job`, with one filter in each row.

A *bank* holds the particles that an engine simulates together, of one filter or of several.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from gillespie_dask.arguments import Ids
from gillespie_dask.copying import copy_with
from gillespie_dask.engines.blocks import BlockResampler, Owners
from gillespie_dask.engines.choice import choose_engine
from gillespie_dask.engines.contract import Engine
from gillespie_dask.engines.methods import filter_for
from gillespie_dask.engines.spares import Spares
from gillespie_dask.inference.likelihoods.filters.panel_job import PanelJob
from gillespie_dask.inference.likelihoods.filters.spec import NOISE, FilterSpec
from gillespie_dask.inference.likelihoods.filters.trust import judged
from gillespie_dask.inference.likelihoods.filters.variables import FILTER, filter_schema
from gillespie_dask.model.model import Model
from gillespie_dask.problem.failures.faults import Fault
from gillespie_dask.problem.inputs.inputs import Input
from gillespie_dask.problem.results.filtering import Resampling
from gillespie_dask.problem.results.long_steps import (
    EXPOSURE,
    departure_bytes,
    empty_step_outputs,
    judge_steps,
    with_departure_sums,
)
from gillespie_dask.problem.start.banks import Banks
from gillespie_dask.problem.state.states import Bank
from gillespie_dask.runs.ensemble.job import Defaults, EnsembleJob
from gillespie_dask.runs.ensemble.pending_memory import PARTICLES
from gillespie_dask.runs.ensemble.simulation import Simulation
from gillespie_dask.runs.ensemble.variables import dated_with_origin, in_memory, versions
from gillespie_dask.runs.store import Store
from gillespie_dask.runs.verdict import warned_of
from gillespie_dask.scheduling.job import Arrays, Batching, InStore, OtherJob, Outline
from gillespie_dask.scheduling.planning import check_memory
from gillespie_dask.scheduling.threads import spare_threads
from gillespie_dask.storage.grid import Grid
from gillespie_dask.storage.manifest import Definition
from gillespie_dask.storage.schema import Schema
from gillespie_dask.typedefs import Checkpoint, Ints, Words

if TYPE_CHECKING:
    import xarray as xr

_BYTES_PER_RECORDED = 40  # roughly, for each particle: a name's samples, and room to rank them


class _Setup(NamedTuple):
    """What a job works out before its first filter, and passes on to one with other values."""

    banks: Banks
    engine: Engine
    engine_name: str
    bytes_per_particle: int
    owners: Owners | None  # if it is resampled by block


class FilterJob:
    """Computes the filters of a `FilterSpec`. Most methods are described in `Job`."""

    kind: ClassVar[str] = "filter"
    store_type: ClassVar[type[Any]] = Store
    reads_pending: ClassVar[bool] = False  # whether it reads what the last particles wait for

    def __init__(self, spec: FilterSpec, engine: str, defaults: Defaults | None = None) -> None:
        self.spec = spec
        self._engine = engine
        self._defaults = defaults or Defaults()
        self._ensemble = EnsembleJob(spec.paths, engine)
        self._setup: _Setup | None = None
        self._panel: PanelJob | None = None
        self._spares = Spares()  # which the alike units of a panel share

    def with_values(
        self,
        ids: Ids,
        given: Sequence[Input],
        work_limits: Ints | None,
        unit_ids: Words | None = None,
    ) -> Self:
        """Return the job for other replicates, with new values for all inputs along them.

        It takes over whatever this job has worked out that those values do not change.
        """
        paths = self.spec.paths.with_values(ids, given)
        filter_data = self.spec.filter_data.with_limits(work_limits)
        banks = self._setup.banks.with_values(paths) if self._setup else None
        spec = self.spec._replace(paths=paths, filter_data=filter_data, unit_ids=unit_ids)
        return copy_with(
            self,
            spec=spec,
            _panel=self._panel and self._panel.with_values(spec, given),
            _ensemble=EnsembleJob(paths, self._engine, banks, self._defaults),
            _setup=self._setup._replace(banks=banks) if self._setup and banks else None,
        )

    def watched_by(self, watcher: Callable[[Resampling], None]) -> Self:
        """Return the same job with this watcher. It must then compute one filter at a time."""
        self._set_up()
        filter_data = self.spec.filter_data._replace(watcher=watcher)
        return copy_with(self, spec=self.spec._replace(filter_data=filter_data))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.spec, choose_engine(self.spec.paths, self._engine))

    @property
    def simulation(self) -> Simulation:
        return self._ensemble.simulation

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.spec.paths.sizes

    @property
    def batching(self) -> Batching:
        efficient = 1 if self.spec.is_panel else min(self.filters_in_a_bank, 4)
        return Batching(efficient=efficient, largest_pilot=8)

    def empty(self, rows: int) -> Arrays:
        arrays = self.spec.filter_data.empty(self.spec.paths.options.recorded, rows)
        if self.spec.blocks:
            arrays |= self.spec.blocks.empty(self.spec.paths, rows)
        return arrays | empty_step_outputs(self.spec.paths, rows)

    def compute(self, positions: Sequence[Ints], out: Arrays, checkpoint: Checkpoint) -> None:
        if self.spec.is_panel:
            self._by_unit().compute(positions, out, checkpoint)
            return
        for _ in self.run_banks(positions, out, checkpoint):
            pass

    def _by_unit(self) -> PanelJob:
        self._panel = self._panel or PanelJob(self.spec, self._of_unit)
        return self._panel

    def _of_unit(self, spec: FilterSpec, spares: Spares) -> Self:
        return copy_with(type(self)(spec, self._engine), _spares=spares)

    def run_banks(
        self, positions: Sequence[Ints], out: Arrays, checkpoint: Checkpoint
    ) -> Iterator[tuple[slice, Bank]]:
        """Compute the filters into `out`, a bank at a time.

        After each bank, yield the rows that it filled and the bank itself, with its last particles.
        """
        banks, engine, engine_name, _, owners = self._set_up()
        spares = self._spares
        run_filters = filter_for(engine_name)
        threads = spare_threads.get()
        filter_data = self.spec.filter_data
        filters_in_a_bank = self.filters_in_a_bank
        for start in range(0, len(positions[0]), filters_in_a_bank):
            checkpoint()
            rows = slice(start, start + filters_in_a_bank)
            bank_positions = [along[rows] for along in positions]
            bank = banks.bank(
                bank_positions, draw_many=engine.draw_many, particles=filter_data.particles
            )
            bank.pending.private_until = filter_data.halts[-1] if self.reads_pending else np.inf
            if EXPOSURE in out:
                bank = with_departure_sums(bank)
            bank_results = filter_data.empty(
                self.spec.paths.options.recorded, len(bank_positions[0])
            )
            bank_data = filter_data.for_filters(bank_positions[-1])
            by_block: Arrays = {}
            if self.spec.blocks and owners:
                by_block = {name: array.copy() for name, array in bank_results.items()}
                by_block |= self.spec.blocks.empty(self.spec.paths, 1)
                resampler = BlockResampler(banks.problem, owners, bank_data, bank, by_block)
                bank_data = bank_data._replace(resampler=resampler)
            try:
                with PARTICLES.guarding(banks.problem) as check_growth:
                    bank.pending.check_growth = check_growth
                    run_filters(engine, bank, bank_data, bank_results, checkpoint, threads, spares)
            except Fault as fault:
                position = tuple(
                    int(along[fault.row // filter_data.particles]) for along in bank_positions
                )
                where = f"a particle of {self.describe(position)}"
                raise fault.explain(banks.problem, where, self.spec.paths.model.hints) from None
            bank_results |= by_block
            if bank.departures is not None:
                bank_results |= empty_step_outputs(self.spec.paths, len(bank_positions[0]))
                judge_steps(self.spec.paths, banks.problem, bank, bank_results)
            for name in out.keys() & bank_results.keys():
                out[name][rows] = bank_results[name]
            yield rows, bank

    def _set_up(self) -> _Setup:
        if self._setup is None:
            simulation = self.simulation
            banks = simulation.banks
            recorded = len(self.spec.paths.options.recorded.over_time)
            size = banks.bytes_per_path + _BYTES_PER_RECORDED * recorded
            size += departure_bytes(banks.problem)
            if plan := self.spec.filter_data.tally_plan():
                size += plan.bytes_per_path(banks.problem.tallies.count)
            blocks = self.spec.blocks
            owners = (
                Owners.of(banks.problem, blocks.axes) if blocks and not blocks.are_units else None
            )
            engine = simulation.engine
            self._setup = _Setup(banks, engine, simulation.engine_name, size, owners)
        return self._setup

    @property
    def filters_in_a_bank(self) -> int:
        """How many filters run together. Raises an error if even one does not fit in memory."""
        setup = self._set_up()
        particles = self.spec.filter_data.particles
        needed = particles * setup.bytes_per_particle
        check_memory(needed, "the particles", "use fewer, or record less")
        if setup.engine_name != "compiled" or setup.owners:  # NumPy resamples one at a time
            return 1
        return max(1, setup.engine.bank_size(setup.bytes_per_particle) // particles)

    def pilot(self, positions: Sequence[Ints], checkpoint: Checkpoint) -> None:
        if len(positions[0]):
            self.compute(positions, self.empty(len(positions[0])), checkpoint)
        elif self.spec.is_panel:
            self._by_unit().compile(len(positions), checkpoint)
        else:  # a filter of one particle compiles all that a larger one needs
            tiny = self.spec._replace(filter_data=self.spec.filter_data._replace(particles=1))
            FilterJob(tiny, self._engine).pilot([np.zeros(1, int)] * len(positions), checkpoint)

    def probe(self) -> Checkpoint:
        return self._ensemble.probe()

    @property
    def has_callables(self) -> bool:
        return self._ensemble.has_callables

    def describe(self, position: tuple[int, ...]) -> str:
        return self.spec.paths.describe(position)

    def definition(self) -> Definition:
        return self.spec.definition(self._engine)

    def schema(self, grid: Grid, provenance: Mapping[str, Any]) -> Schema:
        return filter_schema(self.spec, grid, provenance["versions"])

    def match(self, in_store: Definition) -> Self:
        stored = FilterSpec.stored(in_store, self.spec.paths.model)
        asked = self.spec.settled_by(stored, self._defaults)
        if differences := list(stored.differences(asked)):
            raise OtherJob(*differences)
        return type(self)(max(stored, asked, key=lambda spec: len(spec.paths.ids)), self._engine)

    @classmethod
    def load(cls, in_store: Definition, model: Model | None, engine: str) -> Self:
        return cls(FilterSpec.stored(in_store, model), engine)

    @staticmethod
    def outline(options: Mapping[str, Any]) -> Outline:
        outline = EnsembleJob.outline(options)
        method = outline.method
        if NOISE not in options:
            method += f", {options['particles']:,} particles"
        return outline._replace(method=method, row="filter", is_judged=True)

    @staticmethod
    def present(dataset: "xr.Dataset", origin: InStore) -> "xr.Dataset":
        filters = judged(dated_with_origin(dataset, FILTER, origin))
        return warned_of(filters, stacklevel=4)  # the user's line

    def dataset(self, results: Arrays) -> "xr.Dataset":
        """Return the dataset that users get, given results that were computed into memory."""
        schema = filter_schema(self.spec, Grid(self.sizes, self.sizes), versions())
        return judged(dated_with_origin(in_memory(schema, results), FILTER, self.spec))


class SuccessiveJobs:
    """Makes the jobs that try one lot of values after another, as a sampler or a fit asks for.

    Each is made from the latest one with the same names. A pickle leaves those out.
    """

    def __init__(self, spec: FilterSpec, job_type: type[FilterJob] = FilterJob) -> None:
        self._spec = spec
        self._job_type = job_type
        self._latest: dict[tuple[str, ...], FilterJob] = {}  # by the engine and the names

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._spec, self._job_type)

    def job(
        self,
        ids: Ids,
        given: list[Input],
        engine: str,
        work_limits: Ints | None = None,
        unit_ids: Words | None = None,
    ) -> FilterJob:
        """Return the filters with these IDs, given inputs that lie along the replicates."""
        key = (engine, *(item.name for item in given))
        if latest := self._latest.get(key):
            job = latest.with_values(ids, given, work_limits, unit_ids)
        else:
            spec = self._spec.with_inputs(ids, given, work_limits)._replace(unit_ids=unit_ids)
            job = self._job_type(spec, engine)
        self._latest[key] = job
        return job
