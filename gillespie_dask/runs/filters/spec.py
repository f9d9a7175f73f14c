"""All that defines some filters: that of an ensemble, the data and the number of particles."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from gillespie_dask.engines.choice import choose_method
from gillespie_dask.engines.methods import METHODS
from gillespie_dask.errors import InputError, InputTypeError, brief
from gillespie_dask.model.calendar import in_days
from gillespie_dask.model.expansion.names import recorded_by_default
from gillespie_dask.model.model import Model
from gillespie_dask.problem.arguments import Ids, finite, whole
from gillespie_dask.problem.filtering import Evidence
from gillespie_dask.problem.inputs import Input, Inputs, blamed_on
from gillespie_dask.problem.options import Recorded
from gillespie_dask.problem.spec import Spec
from gillespie_dask.runs.ensemble.checking import make_recorded, make_spec, recorded_names
from gillespie_dask.runs.ensemble.differences import differences
from gillespie_dask.runs.ensemble.job import Defaults, EnsembleJob, stored_spec
from gillespie_dask.storage.manifest import Definition
from gillespie_dask.typedefs import Floats

MAX_PARTICLES = 10**8


class FilterSpec(NamedTuple):
    paths: Spec  # whose replicates are the filters, and whose times are those of the data
    evidence: Evidence

    def for_likelihood(self) -> Self:
        """The same particles, with nothing recorded but what weighs them."""
        recorded = Recorded((), (), (), (), (), self.paths.options.recorded.observation)
        paths = replace(self.paths, options=self.paths.options._replace(recorded=recorded))
        return self._replace(paths=paths, evidence=self.evidence._replace(summarises=False))

    def summarising(self, names: Iterable[str], levels: Floats) -> Self:
        """The same particles, with quantiles of these names and of the observations."""
        observed, network = self.paths.options.recorded.observation, self.paths.model.network
        record = dict.fromkeys([*observed, *recorded_names(network, names, "names")])
        recorded = make_recorded(network, list(record), ())
        paths = replace(self.paths, options=self.paths.options._replace(recorded=recorded))
        values = _in_columns(self.evidence.values, observed, recorded.observation)
        evidence = self.evidence._replace(values=values, summarises=True, levels=levels)
        return self._replace(paths=paths, evidence=evidence)

    def with_inputs(self, ids: Ids, given: list[Input]) -> Self:
        """These take the place of the inputs for the same names, and for their elements."""
        names, axes = {item.name for item in given}, self.paths.model.network.axes
        kept = [
            item
            for item in self.paths.inputs.items
            if names.isdisjoint([item.name, *(axes.find(item.name) or ())[:1]])
        ]
        items = tuple(sorted([*kept, *given], key=lambda item: item.name))
        return self._replace(paths=replace(self.paths, ids=ids, inputs=Inputs({}, items)))

    def require_single(self, user: str) -> None:
        """For a caller that varies the filter itself."""
        varied = [item for item in self.paths.inputs.items if item.dims]
        if varied or isinstance(self.paths.seed, np.ndarray):
            what = f"{varied[0].name} along {varied[0].dims[0]!r}" if varied else "its seed"
            raise InputError(
                f"{user} needs a filter with one value for each input, but this one varies {what}"
            )

    def definition(self, engine: str) -> Definition:
        own = EnsembleJob(self.paths, engine).definition()
        return own._replace(
            options=own.options | {"particles": self.evidence.particles},
            arrays=own.arrays | {"data": self.evidence.values},
        )

    @classmethod
    def stored(cls, held: Definition, model: Model | None) -> Self:
        paths = stored_spec(held, model)
        return cls(
            paths, Evidence(paths.times, held.arrays["data"], held.options["particles"], True)
        )

    def settled_by(self, held: Self, defaults: Defaults) -> Self:
        """With what it left open, and the method's revision, as in a store."""
        paths = defaults.taken_from(held.paths, self.paths)
        options = paths.options._replace(revision=held.paths.options.revision)
        return self._replace(paths=replace(paths, options=options))

    def differences(self, asked: Self) -> Iterator[str]:
        """As for ensembles, this being the stored one."""
        was, now = self.evidence, asked.evidence
        if was.particles != now.particles:
            yield f"particles: {was.particles} in the store, {now.particles} here"
        if not (
            np.array_equal(was.times, now.times) and np.array_equal(was.values, now.values, True)
        ):
            yield "the data"
        yield from differences(self.paths, asked.paths)


def make_filter_spec(
    model: Model,
    data: Any,
    particles: Any,
    t_start: Any,
    gaps: Any,
    record: Any,
    options: Mapping[str, Any],
) -> FilterSpec:
    """`options` are those that it shares with an ensemble."""
    from gillespie_dask.problem.data import read_data  # it needs pandas, which is slow to import

    if not isinstance(model, Model):
        raise InputTypeError(f"model must come from gd.Model or gd.load, got {brief(model)}")
    network, particles = model.network, whole(particles, "particles", 1, MAX_PARTICLES)
    t_start = 0.0 if t_start is None else finite(in_days(t_start, network.calendar), "t_start")
    with blamed_on("data"):
        times, observed, values = read_data(data, network, t_start, gaps)
    names = (
        recorded_by_default(network)
        if record is None
        else recorded_names(network, record, "record")
    )
    record = dict.fromkeys([*observed, *names])
    paths = make_spec(
        model, times=times, t_start=t_start, record=list(record), cuts_steps=True, **options
    )
    if options["method"] == "auto":  # resampling undoes any pairing, so a sweep has no say
        method = choose_method(
            model, "auto", compared=False, smooth_inputs=paths.inputs.move_smoothly
        )
        chosen = paths.options._replace(method=method, revision=METHODS[method].revision)
        paths = replace(paths, options=chosen)
    table = _in_columns(values, observed, paths.options.recorded.observation)
    return FilterSpec(paths, Evidence(paths.times, table, particles, summarises=True))


def _in_columns(values: Floats, observed: Sequence[str], recorded: Sequence[str]) -> Floats:
    columns = {name: place for place, name in enumerate(recorded)}
    table = np.full((len(values), len(columns)), np.nan)
    table[:, [columns[name] for name in observed]] = values
    return table
