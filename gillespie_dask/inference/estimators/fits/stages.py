"""Runs the rounds of some chains, each as one ensemble of filters, and keeps them in a store."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gillespie_dask.dates import time_text
from gillespie_dask.errors import Error, ModelError, SimulationError
from gillespie_dask.inference.estimators.fits import scouts
from gillespie_dask.inference.estimators.fits.chain import DONE, MEASURING_NOISE, Chain, Unexplained
from gillespie_dask.inference.estimators.fits.priors import fitted_values
from gillespie_dask.inference.estimators.fits.spec import FitSpec
from gillespie_dask.inference.estimators.fits.work import Estimates
from gillespie_dask.inference.likelihoods.filters.job import FilterJob
from gillespie_dask.model.display import one_line
from gillespie_dask.model.network.start import DRAW_WHOLE, SCALE_AMOUNTS
from gillespie_dask.problem.results.filtering import WORK_OUTPUTS
from gillespie_dask.runs.memory import compute_on
from gillespie_dask.scheduling.job import Arrays
from gillespie_dask.scheduling.progress import progress_bar
from gillespie_dask.scheduling.runner import Runner
from gillespie_dask.storage.files import PRIVATE, Files
from gillespie_dask.storage.grid import Grid
from gillespie_dask.storage.state_file import Saved, StateFile
from gillespie_dask.typedefs import Floats, Ints

_SHARDS_PER_THREAD = 4


class Round(FilterJob):
    """A filter for each draw. It gives only likelihoods, and an error names the draw's values."""

    def empty(self, rows: int) -> Arrays:
        arrays = {name: np.empty(rows) for name in ("log_likelihood", "failed_at")}
        return arrays | {name: np.zeros(rows, np.int64) for name in WORK_OUTPUTS}

    def describe(self, position: tuple[int, ...]) -> str:
        fitted = [item for item in self.spec.paths.inputs.items if item.dims]
        shown = one_line(fitted, lambda i: f"{i.name} = {_numbers(i.values[position[-1]])}")
        return f"the filter with {shown[0]}"


def _numbers(values: Floats) -> str:
    return one_line(values.ravel(), "{:.6g}".format)[0]


class ChainFiles(NamedTuple):
    """Each chain as of its last round. One that is lost starts again, and gives the same draws."""

    files: Files
    uuid: str

    def load(self, number: int) -> Chain | None:
        saved = self._file(number).read()
        return Chain.from_bytes(saved.data) if saved else None

    def save(self, chain: Chain) -> None:
        self._file(chain.number).write(Saved((chain.round,), chain.to_bytes()))

    def forget(self, number: int) -> None:
        self.files.write(self._file(number).key, b"")

    def _file(self, number: int) -> StateFile:
        return StateFile(self.files, self.uuid, f"{PRIVATE}/chains/{number}")


def finish_chains(
    spec: FitSpec,
    numbers: Sequence[int],
    engine: str,
    store: ChainFiles | None,
    runner: Runner,
    progress: bool | None,
) -> list[Chain]:
    """Take these chains from their last saved rounds to their ends."""
    rounds = _Rounds(spec, engine, runner, progress)
    chains = [(store and store.load(n)) or spec.new_chain(n) for n in numbers]
    if spec.limits_work and (new := [chain for chain in chains if not chain.work_limit]):
        limit = rounds.first_limit()
        for chain in new:
            chain.work_limit = limit
    while going := [chain for chain in chains if chain.phase != DONE]:
        normals, ids = zip(*(chain.wanted() for chain in going), strict=True)
        sizes = [len(of_chain) for of_chain in ids]
        limits = np.repeat([chain.work_limit for chain in going], sizes)
        label = f"filters; {where(min(going, key=lambda chain: (chain.temperature, chain.phase)))}"
        results = rounds.run(np.concatenate(normals), np.concatenate(ids), limits, label)
        for chain, (first, end) in zip(going, pairwise(np.cumsum([0, *sizes])), strict=True):
            try:
                chain.take(Estimates.among(results, slice(first, end)), spec.highest_limit)
            except Unexplained:
                raise _hopeless(spec, chain, results["failed_at"][first:end]) from None
            if store:
                store.save(chain)
    return chains


class _Rounds(NamedTuple):
    """Where the filters of a fit are run."""

    spec: FitSpec
    engine: str
    runner: Runner
    progress: bool | None

    def run(self, normals: Floats, ids: Ints, limits: Ints | int, label: str) -> Arrays:
        values = fitted_values(self.spec.priors, normals)
        job = Round(self.spec.filters_at(values, ids, limits), self.engine)
        shard_size = -(-len(ids) // (_SHARDS_PER_THREAD * self.runner.threads))
        with progress_bar(self.progress, len(ids), label=label) as count:
            try:
                return compute_on(self.runner, job, Grid.with_rows(job.sizes, shard_size), count)
            except (ModelError, SimulationError) as error:
                raise _blamed_on_priors(self.spec, values, error) from None

    def first_limit(self) -> int:
        filters = self.spec.filters
        problem = FilterJob(filters, self.engine).simulation.banks.problem
        if problem.options.in_steps and not (problem.has_queue or problem.values):
            return self.spec.highest_limit  # a step costs the same however many fire in it
        lone = filters._replace(evidence=filters.evidence._replace(particles=1))
        scouting = self._replace(spec=self.spec._replace(filters=lone))

        def run(normals: Floats, ids: Ints, limit: int) -> Estimates:
            label = f"scouts; up to {limit:,} events between two times"
            return Estimates.among(scouting.run(normals, ids, limit, label))

        return scouts.first_limit(self.spec, run)


def where(chain: Chain) -> str:
    if chain.phase >= MEASURING_NOISE:
        return "done" if chain.phase == DONE else "measuring the noise"
    return f"stage {chain.stages}, move {chain.moves + 1}, temperature {chain.temperature:.2g} of 1"


def _blamed_on_priors(spec: FitSpec, values: list[Floats], error: Error) -> Error:
    """`values` are those of the round in which a filter could not run."""
    fault = str(error).removesuffix(SCALE_AMOUNTS).removesuffix(DRAW_WHOLE)
    negative = [p for p, own in zip(spec.priors, values, strict=True) if (own < 0).any()]
    if fault != str(error):
        suspects = [*spec.priors]
        remedy = "A count must be whole, so write round(...) around its formula in the model"
    elif suspects := negative:
        remedy = "If it must not be negative, use lognormal, gamma, beta or uniform"
    else:
        suspects, remedy = [*spec.priors], "Narrow the prior, or mend the model"
    named = one_line(suspects, lambda prior: f"{prior.target.name} ~ {prior.text}")[0]
    return type(error)(
        f"the model cannot run with a draw from the priors; look at {named}. {remedy}.\n"
        f"The fault: {fault}"
    )


def _hopeless(spec: FitSpec, chain: Chain, failed_at: Floats) -> SimulationError:
    when = time_text(failed_at.max(), spec.filters.paths.model.network.calendar)
    remedy = (
        "Look at the data there, let the observation give any count, as poisson(rho * I + 0.1) "
        "does, use more particles, or change the priors"
    )
    if chain.abandoned:
        ran_away = (
            f"In {chain.abandoned:.0%} of them the paths ran away: they overflowed, or passed "
            f"{chain.work_limit:,} events between two times. Run an ensemble at such values to "
            f"see why, and move the priors away from them"
        )
        remedy = ran_away if chain.abandoned == 1 else f"{remedy}. {ran_away}"
    return SimulationError(
        f"none of {len(chain.ids):,} draws from the priors could explain the data, and no filter "
        f"got past {when}. {remedy}"
    )
