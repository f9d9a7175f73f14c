"""`Scorer`: solves the master equation under each condition, and weighs the individuals by it."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gillespie_dask.inference.likelihoods.settable import tried_text
from gillespie_dask.inference.likelihoods.snapshots.spec import SnapshotsSpec
from gillespie_dask.inference.likelihoods.snapshots.weighing import (
    Observation,
    Sample,
    Weigher,
    samples_by_condition,
)
from gillespie_dask.problem.inputs.inputs import Input
from gillespie_dask.projection.chain.start import Starts
from gillespie_dask.projection.laws import explained
from gillespie_dask.projection.limits import LEAST_TOLERANCE, Budget
from gillespie_dask.projection.solving.refining import Attempt, refined
from gillespie_dask.projection.solving.solution import Solution
from gillespie_dask.typedefs import REPLICATE, Floats

# Some of thousands of individuals are always rare, so the first solution loses only this share of
# the tolerance. That costs less than a second one would.
_FIRST_SHARE = 0.02
_FEW_STATES = 500  # with no more, a solution costs about the same however little it loses


class Score(NamedTuple):
    """The log-likelihood at some values, and how it came about."""

    log_likelihood: float
    failed_at: float  # the first time at which an individual has no probability, or else NaN
    states: int  # the most that a law had
    terms: Floats  # the log probability of each distinct row, or NaN for all if one has none


class Scorer:
    """Gives the probabilities of samples under any values. Many threads may share it."""

    def __init__(self, spec: SnapshotsSpec) -> None:
        self.spec = spec
        self._conditions = spec.conditions
        self._samples = samples_by_condition(spec.individuals)
        self._starts: dict[tuple[str, ...], Starts] = {}  # by the names that are tried

    def score(self, tried: list[Input], budget: Budget) -> Score:
        """Return the log-likelihood of the data, given inputs for one replicate."""
        starts = self.starts(tried)
        tolerance = max(_FIRST_SHARE * self.spec.tolerance, LEAST_TOLERANCE)
        log_likelihood = 0.0
        states = 0
        terms = []
        for condition, samples in enumerate(self._samples):
            solve = partial(self.attempt, starts, condition, samples, budget, may_give_up=True)
            with np.errstate(all="ignore"):
                attempt = refined(solve, tolerance, LEAST_TOLERANCE)
            log_likelihood += float((attempt.weights * attempt.log_probabilities).sum())
            states = max(states, attempt.result)
            if log_likelihood == -np.inf:
                times = np.concatenate([np.full(len(each.counts), each.time) for each in samples])
                failed_at = times[attempt.log_probabilities.argmin()]
                no_terms = np.full(len(self.spec.individuals.counts), np.nan)
                return Score(log_likelihood, failed_at, states, no_terms)
            terms.append(attempt.log_probabilities)
        return Score(log_likelihood, np.nan, states, np.concatenate(terms))

    def starts(self, tried: list[Input]) -> Starts:
        """Return the starts with these inputs, which have a replicate for each condition."""
        paths = self.spec.with_inputs(tried, self._conditions)
        names = tuple(item.name for item in tried)
        if names not in self._starts:
            self._starts[names] = Starts(paths)
        return self._starts[names].with_values(paths)

    def attempt(
        self,
        starts: Starts,
        condition: int,
        samples: Sequence[Sample],
        budget: Budget,
        tolerance: float,
        *,
        may_give_up: bool = False,
    ) -> Attempt[int]:
        """Solve under one condition, and weigh its samples. The result is the number of states.

        If it `may_give_up`, it ends with the first sample in which a row has no probability.
        """
        spec = self.spec
        equation = starts.equation
        elements = spec.individuals.elements
        observations = equation.problem.network.remembered(
            "observed", (equation, elements), lambda: Observation.all_of(equation, elements)
        )
        covariates = spec.individuals.covariates
        weigher = Weigher(equation, observations, covariates, spec.tolerance, budget)
        start = starts.at([condition])
        solution = Solution(
            starts,
            start,
            tolerance,
            budget,
            is_stationary=spec.is_stationary,
            few_states=_FEW_STATES,
        )
        moments = solution.moments(sorted({sample.time for sample in samples}))
        log_probabilities: list[Floats] = []
        errors: list[Floats] = []
        states = 0
        with explained(starts, solution, lambda: _describe(starts, condition)):
            moment = next(moments)
            for sample in samples:
                moment = moment if moment.time == sample.time else next(moments)
                logs, ceiling = weigher.weigh(sample, moment)
                log_probabilities.append(logs)
                errors.append(np.full(len(logs), moment.error * ceiling))
                states = max(states, len(moment.space))
                if may_give_up and logs.min() == -np.inf:
                    break
        counts = np.concatenate([sample.counts for sample in samples[: len(errors)]]) + 0.0
        return Attempt(states, np.concatenate(log_probabilities), np.concatenate(errors), counts)


def _describe(starts: Starts, condition: int) -> str:
    given = [item for item in starts.banks.spec.inputs.items if REPLICATE in item.dims]
    values = f" with {tried_text(given, condition)}" if given else ""
    return f"the master equation{values}"
