"""`Sampler`: a fit as an `Estimator`. Each chain is a search, whose state is its population."""

from collections.abc import Sequence
from typing import NamedTuple

from gillespie_dask.errors import Error, SimulationError
from gillespie_dask.inference.estimators.fits import scouts, updates
from gillespie_dask.inference.estimators.fits.priors.prior import fitted_values
from gillespie_dask.inference.estimators.fits.spec import FitSpec
from gillespie_dask.inference.estimators.fits.tempering.moves import JointMoves
from gillespie_dask.inference.estimators.fits.tempering.panel_moves import PanelMoves
from gillespie_dask.inference.estimators.fits.tempering.population import (
    DONE,
    FROM_PRIOR,
    Moves,
    Population,
    Unexplained,
)
from gillespie_dask.inference.estimators.protocol import Evaluate
from gillespie_dask.inference.likelihoods.protocol import Likelihood, Rows
from gillespie_dask.model.display import one_line
from gillespie_dask.model.network.start import DRAW_WHOLE, SCALE_AMOUNTS
from gillespie_dask.runs.ensemble.variables import versions
from gillespie_dask.scheduling.job import Arrays


class Sampler(NamedTuple):
    """Tempered sequential Monte Carlo as an `Estimator`, where the methods are described."""

    spec: FitSpec

    @property
    def likelihood(self) -> Likelihood:
        return self.spec.likelihood

    @property
    def searches(self) -> str:
        return "chains"

    @property
    def moves(self) -> Moves:
        """The moves that suit the fit."""
        roles = self.spec.roles
        return (
            JointMoves() if roles is None else PanelMoves(self.spec.priors, roles, self.likelihood)
        )

    def first_states(self, numbers: Sequence[int], evaluate: Evaluate) -> list[Population]:
        populations = [self.spec.new_population(number) for number in numbers]
        if self.spec.start:
            updates.update(self.spec, self.spec.start, populations, evaluate)
        fresh = [population for population in populations if population.phase == FROM_PRIOR]
        if fresh and self.spec.limits_work:
            limit = scouts.first_limit(self.spec, evaluate)
            for population in fresh:
                population.work_limit = limit
        return populations

    def restore(self, saved: bytes) -> Population:
        return Population.from_bytes(saved)

    def ask(self, state: Population) -> Rows | None:
        if state.phase == DONE:
            return None
        proposed = state.next_rows(self.moves)
        values = fitted_values(self.spec.priors, proposed.normals)
        return self.spec.rows(values, proposed.ids, state.work_limit, proposed.unit_ids)

    def tell(self, state: Population, results: Arrays) -> None:
        try:
            state.take(self.moves, self.spec.estimates(results), self.likelihood.work.highest_limit)
        except Unexplained:
            raise self._hopeless(state, results) from None

    def progress(self, states: Sequence[Population]) -> str:
        slowest = min(states, key=lambda state: (state.temperature, state.phase))
        return f"likelihoods; {slowest.progress}"

    def explain(self, rows: Rows, error: Error) -> Error:
        """Return an error that names the priors which may have led to the fault."""
        priors = [prior for prior in self.spec.priors if not prior.is_hyper]
        fault = str(error).removesuffix(SCALE_AMOUNTS).removesuffix(DRAW_WHOLE)
        negative = [prior for prior in priors if (rows.values[prior.target.name] < 0).any()]
        suspects = list(priors)
        if fault != str(error):
            remedy = "A count must be whole, so write round(...) around its formula in the model"
        elif negative:
            suspects = negative
            remedy = "If it must not be negative, add low=0 to its prior"
        else:
            remedy = "Narrow the prior, or mend the model"
        named = one_line(suspects, lambda prior: f"{prior.target.name} ~ {prior.text}")[0]
        return type(error)(
            f"the model cannot run with a draw from the priors; look at {named}. {remedy}.\n"
            f"The fault: {fault}"
        )

    def _hopeless(self, population: Population, results: Arrays) -> SimulationError:
        """Return the error for a chain in which no draw from the priors could explain the data."""
        how_far, remedy = self.likelihood.why_impossible(results)
        remedy += ", or change the priors"
        if population.abandoned:
            wording = self.likelihood.wording(self.likelihood.attributes("fit", versions()))
            ran_away = (
                f"In {population.abandoned:.0%} of them the model ran away: "
                f"{wording.beyond_limit(population.work_limit)}. Run an ensemble at such values "
                f"to see why, and move the priors away from them"
            )
            remedy = ran_away if population.abandoned == 1 else f"{remedy}. {ran_away}"
        tried = len(population.draws.ids)
        return SimulationError(
            f"none of {tried:,} draws from the priors could explain the data, and "
            f"{how_far}. {remedy}"
        )
