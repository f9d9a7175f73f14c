"""`Sum`: the likelihood of several independent sets of data, with parameters shared by name."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.errors import ModelError, SimulationError, StoreError
from gillespie_dask.inference.likelihoods.kinds import kind_mark, marked_kind
from gillespie_dask.inference.likelihoods.passes import pass_through
from gillespie_dask.inference.likelihoods.protocol import (
    TERMS,
    UNIT_LOG_LIKELIHOOD,
    Finding,
    HasTerms,
    Likelihood,
    Rows,
    Wording,
    Work,
)
from gillespie_dask.inference.likelihoods.settable import Settable, models_with
from gillespie_dask.inference.likelihoods.swarms import (
    Passed,
    Piece,
    Swarm,
    numbers_by_name,
    walk_in_turn,
)
from gillespie_dask.model.model import Model
from gillespie_dask.model.network.units import agreed
from gillespie_dask.problem.inputs.inputs import blamed_on
from gillespie_dask.runs.ensemble.records import root_seed, seed_record, seed_text
from gillespie_dask.runs.verdict import verdict_in
from gillespie_dask.scheduling.job import Arrays, Batching, Computation, OtherJob, Outline
from gillespie_dask.scheduling.tasks import check_all
from gillespie_dask.storage.manifest import Definition
from gillespie_dask.typedefs import Checkpoint, Floats, Ints

if TYPE_CHECKING:
    import xarray as xr

T = TypeVar("T")

PARTS = "parts"  # the option and the attribute that have those of each part
_PART_TAG = 0x50415254  # in a part's spawn key, so that its seed is none that users would spawn


@dataclass(frozen=True)
class Sum:
    """A likelihood that adds up those of its parts. Each is given the names that its model has.

    The product of the parts' estimates is unbiased only if they are independent. So each part's
    seed follows from the sum's and from its place, whatever seed it came with. The methods are
    described in `Likelihood`.
    """

    kind: ClassVar[str] = "sum"
    parts: tuple[Likelihood, ...]
    seed: np.random.SeedSequence | None
    has_given_seed: bool = True

    @classmethod
    def of(cls, parts: Sequence[Likelihood]) -> Self:
        """Return the sum, with the seed of the first part that was given one."""
        first = next((part for part in parts if part.has_given_seed), parts[0])
        total = cls(tuple(parts), None, first.has_given_seed)
        return total if first.seed is None else total.with_seed(first.seed)

    @property
    def models(self) -> tuple[Model, ...]:
        return tuple(model for part in self.parts for model in part.models)

    def with_seed(self, seed: np.random.SeedSequence) -> Self:
        parts = []
        for place, part in enumerate(self.parts):
            key = (*seed.spawn_key, _PART_TAG, place)
            branch = np.random.SeedSequence(seed.entropy, spawn_key=key, pool_size=seed.pool_size)
            parts.append(part.with_seed(branch))
        return replace(self, parts=tuple(parts), seed=seed)

    def check_tried(self, names: Sequence[str]) -> None:
        for place, part in enumerate(self.parts):
            with blamed_on(f"part {place}"):
                part.check_tried([name for name in names if models_with(part.models, name)])

    def can_run(self, values: Mapping[str, Floats]) -> NDArray[np.bool_]:
        is_allowed = np.ones(len(next(iter(values.values()))), bool)
        for part in self.parts:
            if read := {name: values[name] for name in values if models_with(part.models, name)}:
                is_allowed &= part.can_run(read)
        return is_allowed

    def rows_of_part(self, place: int, rows: Rows) -> Rows:
        """Return the same rows, with the names and the limits that one part takes."""
        part = self.parts[place]
        values = {
            name: tried for name, tried in rows.values.items() if models_with(part.models, name)
        }
        part_rows = Rows(values, rows.ids)
        if rows.unit_ids is not None:
            unit_ids = rows.unit_ids[:, self._units_of_parts[place]]
            part_rows = Rows(
                values, unit_ids[:, -1], unit_ids=unit_ids if part.unit_labels else None
            )
        if rows.work_limits is None:
            return part_rows
        limits = np.full(len(rows.ids), part.work.highest_limit, np.int64)
        if part.work.needs_limit:
            limits = np.minimum(limits, rows.work_limits)
        return part_rows._replace(work_limits=limits)

    @cached_property
    def unit_labels(self) -> tuple[str, ...]:
        """The units of all the parts. Those with the same label are one, as are all the rests."""
        labels = dict.fromkeys(label for part in self.parts for label in part.unit_labels[:-1])
        return (*labels, "") if labels else ()

    @cached_property
    def _units_of_parts(self) -> list[Ints]:
        """For each part, the sum's unit that each of its own adds to. One with none is a rest."""
        places = {label: place for place, label in enumerate(self.unit_labels or [""])}
        return [
            np.array([places[label] for label in part.unit_labels or [""]]) for part in self.parts
        ]

    def readers(self, name: str) -> Ints:
        by_part = []
        for part, units in zip(self.parts, self._units_of_parts, strict=True):
            if models := models_with(part.models, name):
                size = Settable.named(models[0].network, name).size
                readers = part.readers(name) if part.unit_labels else np.zeros(size, np.int64)
                by_part.append(np.where(readers < 0, readers, units[readers.clip(0)]))
        elements = np.indices(np.shape(by_part))[1]
        return agreed(elements.ravel(), np.ravel(by_part), len(by_part[0]))

    def job(self, rows: Rows, engine: str) -> Computation:
        jobs = []
        work_scales = np.ones((len(self.parts), len(rows.ids)))
        for place, part in enumerate(self.parts):
            part_rows = self.rows_of_part(place, rows)
            jobs.append(part.job(part_rows, engine))
            if rows.work_limits is not None and part_rows.work_limits is not None:
                work_scales[place] = rows.work_limits / np.maximum(part_rows.work_limits, 1)
        return _SumJob(jobs, work_scales, self._units_of_parts if self.unit_labels else [])

    @property
    def work(self) -> Work:
        """The work of the parts that need a limit. The other parts always have their highest."""
        works = [part.work for part in self.parts]
        limited = [work for work in works if work.needs_limit] or works
        return Work(
            highest_limit=max(work.highest_limit for work in limited),
            needs_limit=limited[0].needs_limit,
            repeats=sum(work.repeats for work in limited),
            takes_memory=any(work.takes_memory for work in limited),
        )

    @property
    def term_counts(self) -> Floats | None:
        by_part = [part.term_counts for part in self.parts if isinstance(part, HasTerms)]
        known = [counts for counts in by_part if counts is not None]
        return np.concatenate(known) if len(known) == len(self.parts) else None

    def with_terms(self) -> Self:
        parts = (part.with_terms() if isinstance(part, HasTerms) else part for part in self.parts)
        return replace(self, parts=tuple(parts))

    def for_scouting(self) -> Self:
        return replace(self, parts=tuple(part.for_scouting() for part in self.parts))

    @property
    def effort(self) -> int:
        return max(part.effort for part in self.parts)

    def walk(self, swarm: Swarm, engine: str, checkpoint: Checkpoint) -> Passed:
        numbers = numbers_by_name(swarm.sizes)

        def through(part: Likelihood, share: Swarm) -> Passed:
            limit = part.work.highest_limit
            if part.work.needs_limit:
                limit = min(limit, share.work_limit)
            passed = pass_through(part, share._replace(work_limit=limit), engine, checkpoint)
            return passed if part.work.needs_limit else passed._replace(work=0.0)

        pieces = []
        for part in self.parts:
            sizes = {name: n for name, n in swarm.sizes.items() if models_with(part.models, name)}
            places = np.concatenate([np.zeros(0, np.int64), *(numbers[name] for name in sizes)])
            pieces.append(Piece(sizes, places, partial(through, part)))
        return walk_in_turn(swarm, pieces)

    @property
    def findings(self) -> dict[str, Finding]:
        return _merged([part.findings for part in self.parts])

    def examine(self, rows: Rows, engine: str, checkpoint: Checkpoint) -> dict[str, Any]:
        by_part = [
            part.examine(self.rows_of_part(place, rows), engine, checkpoint)
            for place, part in enumerate(self.parts)
        ]
        return _merged(by_part)

    def why_impossible(self, results: Arrays) -> tuple[str, str]:
        """Return the account of the part that failed most often."""
        by_part = [of_part(results, place) for place in range(len(self.parts))]
        failures = [np.isneginf(arrays["log_likelihood"]).sum() for arrays in by_part]
        worst = int(np.argmax(failures))
        has_failed = np.isneginf(by_part[worst]["log_likelihood"])
        failed = {name: array[has_failed] for name, array in by_part[worst].items()}
        how_far, remedy = self.parts[worst].why_impossible(failed)
        return f"of the {failures[worst]:,} that part {worst} ruled out, {how_far}", remedy

    @staticmethod
    def doubts(results: "xr.Dataset", dim: str) -> Iterator[str]:
        import xarray as xr

        variables = {str(name): variable for name, variable in results.variables.items()}
        for place, attrs in enumerate(attributes_by_part(results.attrs)):
            findings = xr.Dataset(of_part(variables, place), attrs=attrs)
            for doubt in marked_kind(attrs).doubts(findings, dim):
                yield f"In part {place}, {doubt[0].lower()}{doubt[1:]}"

    @staticmethod
    def wording(attrs: Mapping[Any, Any]) -> Wording:
        wordings = [marked_kind(part).wording(part) for part in attributes_by_part(attrs)]
        noisy = {place: wording for place, wording in enumerate(wordings) if wording.effort}

        def times_the_effort(times: int) -> str:
            return " and ".join(
                f"{wording.times_the_effort(times)} in part {place}"
                for place, wording in noisy.items()
            )

        first = next(iter(noisy.values()), wordings[0])
        method = " + ".join(wording.method for wording in wordings)
        return first._replace(method=method, times_the_effort=times_the_effort)

    def card_rows(self, tried: Sequence[str]) -> dict[str, list[str]]:
        rows = {}
        for place, part in enumerate(self.parts):
            names = [name for name in tried if models_with(part.models, name)]
            lines = part.card_rows(names) | {"seed": [], "fitted": [", ".join(names)]}
            rows[f"part {place}"] = [
                f"{label}: {line}" for label, texts in lines.items() for line in texts if line
            ]
        return rows | {"seed": [seed_text(self._seed_record)]}

    def attributes(self, record_name: str, made_with: Mapping[str, str]) -> dict[str, Any]:
        """Return the attributes that all parts share, any part's doubts, and each part's own."""
        by_part = [part.attributes(record_name, made_with) | kind_mark(part) for part in self.parts]
        shared = {
            name: value
            for name, value in by_part[0].items()
            if all(attrs.get(name) == value for attrs in by_part)
        }
        records = [json.loads(attrs.pop(record_name)) for attrs in by_part]
        for attrs in by_part:
            shared |= verdict_in(attrs)
            if "calendar" in attrs:
                shared.setdefault("calendar", attrs["calendar"])
        return shared | {
            "seed": seed_text(self._seed_record),
            record_name: json.dumps({"seed": self._seed_record, PARTS: records}),
            PARTS: json.dumps(by_part),
        }

    def definition(self, engine: str) -> Definition:
        by_part = [part.definition(engine) for part in self.parts]
        options = [
            part_definition.options | kind_mark(part)
            for part_definition, part in zip(by_part, self.parts, strict=True)
        ]
        return by_part[0]._replace(
            options={"seed": self._seed_record, PARTS: options},
            model={PARTS: [part_definition.model for part_definition in by_part]},
            arrays=_merged([part_definition.arrays for part_definition in by_part]),
        )

    @classmethod
    def stored(cls, in_store: Definition, models: Sequence[Model]) -> Self:
        """Return a store's sum. There is a model for each part, or one for all that need any."""
        count = len(in_store.options[PARTS])
        if len(models) not in (0, 1, count):
            raise OtherJob(f"parts: {count} in the store, {len(models)} here")
        parts = []
        for place, options in enumerate(in_store.options[PARTS]):
            kind = marked_kind(options)
            definition = in_store._replace(
                options=options,
                model=in_store.model[PARTS][place],
                arrays=of_part(in_store.arrays, place),
            )
            try:
                if len(models) == count:
                    parts.append(kind.stored(definition, [models[place]]))
                else:
                    parts.append(_with_model_if_needed(kind, definition, models))
            except OtherJob as other:
                raise OtherJob(*(f"part {place}, {text}" for text in other.args)) from None
            except StoreError as error:
                raise StoreError(f"part {place}: {error}") from None
        return cls(tuple(parts), root_seed(**in_store.options["seed"]))

    @staticmethod
    def outline(options: Mapping[str, Any]) -> Outline:
        outlines = [marked_kind(part).outline(part) for part in options[PARTS]]
        return outlines[0]._replace(
            method=" + ".join(outline.method for outline in outlines),
            seed=seed_text(options["seed"]),
            doubts=next((outline.doubts for outline in outlines if outline.doubts), ""),
        )

    def with_defaults_from(self, in_store: Self) -> Self:
        pairs = zip(self.parts, in_store.parts, strict=True)
        return replace(self, parts=tuple(part.with_defaults_from(other) for part, other in pairs))

    def differences(self, in_store: Self) -> Iterator[str]:
        if in_store._seed_record != self._seed_record:
            stored_seed = seed_text(in_store._seed_record)
            yield f"seed: {stored_seed} in the store, {seed_text(self._seed_record)} here"
            return
        for place, (part, other) in enumerate(zip(self.parts, in_store.parts, strict=True)):
            if part.kind != other.kind:
                yield f"part {place}: a {other.kind} in the store, a {part.kind} here"
            else:
                yield from (f"part {place}, {text}" for text in part.differences(other))

    @property
    def _seed_record(self) -> dict[str, Any] | None:
        return None if self.seed is None else seed_record(self.seed)


class _SumJob:
    """Computes each part's job for the same rows, and keeps the parts' arrays beside the totals.

    A part may have another limit than the sum. Its work is then scaled, by (part, row), so that it
    is as near to the sum's limit as it came to its own.
    """

    batching = Batching(largest_pilot=0)

    def __init__(self, jobs: Sequence[Computation], work_scales: Any, units: list[Ints]) -> None:
        self._units = units  # of each part, if the sum has any
        self._jobs = jobs
        self._work_scales = work_scales

    @property
    def sizes(self) -> tuple[int, ...]:
        return self._jobs[0].sizes

    def empty(self, rows: int) -> Arrays:
        totals: Arrays = {name: np.empty(rows, np.int64) for name in ("work", "dropped")}
        totals["log_likelihood"] = np.empty(rows)
        if self._units:
            totals[UNIT_LOG_LIKELIHOOD] = np.empty((rows, self._units[0][-1] + 1))
        by_part = [job.empty(rows) for job in self._jobs]
        if all(TERMS in arrays for arrays in by_part):
            totals[TERMS] = np.hstack([arrays[TERMS] for arrays in by_part])
        return totals | _merged(by_part)

    def compute(self, positions: Sequence[Ints], out: Arrays, checkpoint: Checkpoint) -> None:
        for name in out.keys() & {"log_likelihood", UNIT_LOG_LIKELIHOOD, "work", "dropped"}:
            out[name][:] = 0
        for place, job in enumerate(self._jobs):
            arrays = of_part(out, place)
            try:
                job.compute(positions, arrays, checkpoint)
            except (ModelError, SimulationError) as error:
                raise type(error)(f"part {place}: {error}") from None
            work = arrays.get("work", 0) * self._work_scales[place, positions[0]]
            out["log_likelihood"] += arrays["log_likelihood"]
            out["work"][:] = np.maximum(out["work"], work)
            out["dropped"] += arrays.get("dropped", 0)
            if self._units:
                terms = arrays.get(UNIT_LOG_LIKELIHOOD, arrays["log_likelihood"][:, None])
                out[UNIT_LOG_LIKELIHOOD][:, self._units[place]] += terms
        if TERMS in out:
            out[TERMS][:] = np.hstack([of_part(out, n)[TERMS] for n in range(len(self._jobs))])

    def pilot(self, positions: Sequence[Ints], checkpoint: Checkpoint) -> None:
        for job in self._jobs:
            job.pilot(positions, checkpoint)

    def probe(self) -> Checkpoint:
        return partial(check_all, *(job.probe() for job in self._jobs))


def attributes_by_part(attrs: Mapping[Any, Any]) -> list[dict[str, Any]]:
    """Return each part's attributes, given those of results. A lone likelihood is one part."""
    by_part: list[dict[str, Any]] = json.loads(attrs[PARTS]) if PARTS in attrs else [dict(attrs)]
    return by_part


def of_part(merged: Mapping[str, T], place: int) -> dict[str, T]:
    """Return the entries that belong to one part of a sum, under the part's own names."""
    prefix = _prefix(place)
    return {
        name.removeprefix(prefix): value
        for name, value in merged.items()
        if name.startswith(prefix)
    }


def _merged(by_part: Sequence[Mapping[str, T]]) -> dict[str, T]:
    """Return the entries of all the parts, each under a name that begins with its place."""
    return {
        _prefix(place) + name: value
        for place, entries in enumerate(by_part)
        for name, value in entries.items()
    }


def _prefix(place: int) -> str:
    return f"part_{place}_"


def _with_model_if_needed(
    kind: type[Likelihood], in_store: Definition, models: Sequence[Model]
) -> Likelihood:
    """Return a store's likelihood, using the models only if it cannot be loaded without them."""
    try:
        return kind.stored(in_store, [])
    except StoreError:  # its model has callables
        return kind.stored(in_store, models)
