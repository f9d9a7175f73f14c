"""`PanelMoves`: the moves of a fit whose likelihood has a term for each of many units.

To move everything at once would take ever shorter steps and ever more particles as units are added.
So a draw keeps an estimate and an ID for each unit, and there are three kinds of move:

- A round *by unit* proposes new random numbers and own values for every unit, and accepts each
  unit's on its own. Only that unit's noise then counts.
- A *shared* round moves the numbers that several units read. It keeps the units' IDs, so that much
  of their noise cancels (Tran, Kohn, Quiroz and Villani, arXiv:1603.02485).
- After every round the hyperparameters move while all other values stay, which needs no likelihood.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.inference.estimators.fits.priors.prior import (
    Prior,
    by_name,
    by_prior,
    fitted_values,
    parents_first,
    tried_values,
)
from gillespie_dask.inference.estimators.fits.tempering.draws import Draws
from gillespie_dask.inference.estimators.fits.tempering.mixtures import squares
from gillespie_dask.inference.estimators.fits.tempering.population import (
    ACCEPTING,
    PROPOSING,
    Population,
    largest_correlation,
)
from gillespie_dask.inference.estimators.fits.tempering.roles import Roles
from gillespie_dask.inference.likelihoods.protocol import Likelihood
from gillespie_dask.model.network.units import SEVERAL
from gillespie_dask.typedefs import Floats, Ints

_LENGTHS = np.array([1.0, 0.5, 0.25, 0.1, 0.03])  # at 1, a step keeps nothing of its start's place
_LEAST_CHANCE = 0.02
_FREEDOM = 10.0  # the degrees of freedom of the proposals
_RENEWING_EVERY = 3  # so many rounds have at least one by unit
_FREE_MOVES = 16  # of the hyperparameters, after each round
_FREE_LENGTHS = (0.05, 2.0)  # the range of their steps, over the draws' spread


class Shape(NamedTuple):
    """Student t distributions for some tables of numbers, whose centres follow the shared numbers.

    A *table* is the own numbers of one unit, or else all the shared ones.
    """

    origin: Floats  # the mean of the shared numbers
    centres: Floats  # (table, number), at that mean
    slopes: Floats  # (shared number, table, number)
    factors: Floats  # (table, number, number): the Cholesky factors of the scales

    @classmethod
    def fitted(cls, numbers: Floats, shared: Floats) -> Self:
        """Fit it to some (draw, table, number) by regression on their shared numbers."""
        count, tables, size = numbers.shape
        distinct = len(np.unique(np.hstack([numbers[:, 0], shared]), axis=0))
        origin = shared.mean(axis=0)
        centres = numbers.mean(axis=0)
        leads = shared - origin
        gaps = (numbers - centres).reshape(count, -1)
        moments = leads.T @ leads
        ridge = (len(origin) / distinct) ** 2 * moments.diagonal() + 1e-24
        inverse = np.linalg.inv(moments + np.diag(ridge))
        slopes = inverse @ leads.T @ gaps
        residuals = (gaps - leads @ slopes).reshape(numbers.shape).swapaxes(0, 1)
        scales = residuals.swapaxes(1, 2) @ residuals / max(count - len(origin) - 1, 1)

        # The errors in many units' slopes would add up, so each is shrunk towards their mean.
        slopes = slopes.reshape(len(origin), tables, size)
        errors = (
            np.outer(inverse.diagonal(), np.einsum("tnn->n", scales) / tables) * count / distinct
        )
        usual = slopes.mean(axis=1, keepdims=True)
        kept = 1 - errors / np.maximum(slopes.var(axis=1), 1e-300)
        slopes = usual + kept.clip(0)[:, None] * (slopes - usual)

        scales *= 1 - np.clip((size / distinct) ** 3, 1e-9, 1) * (1 - np.eye(size))
        scales += (0.1 if distinct <= 2 else 1e-24) * np.eye(size)
        return cls(origin, centres, slopes, np.linalg.cholesky(scales))

    def centres_at(self, shared: Floats) -> Floats:
        """Return the centres along (draw, table, number), given each draw's shared numbers."""
        centres: Floats = self.centres + np.tensordot(shared - self.origin, self.slopes, 1)
        return centres

    def step(
        self, numbers: Floats, shared: Floats, lengths: Floats, uniforms: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Take a step of Crank and Nicolson for each draw and table, as `Mixture.step` does.

        Return where it leads, the proposal's log ratio and the squared jump. A step needs one more
        of the `uniforms` than it has numbers.
        """
        from scipy import special

        centres = self.centres_at(shared)
        old = np.einsum("tij,dtj->dti", np.linalg.inv(self.factors), numbers - centres)
        power = (_FREEDOM + numbers.shape[-1]) / 2
        variance = (_FREEDOM + squares(old)) / 2 / special.gammaincinv(power, uniforms[..., 0])
        noise = np.sqrt(variance)[..., None] * special.ndtri(uniforms[..., 1:])
        new = np.sqrt(1 - lengths**2)[..., None] * old + lengths[..., None] * noise
        log_ratios = power * np.log((_FREEDOM + squares(new)) / (_FREEDOM + squares(old)))
        return (
            centres + np.einsum("tij,dtj->dti", self.factors, new),
            log_ratios,
            squares(new - old),
        )


class PanelProposals(NamedTuple):
    """A proposed move for each draw. The last three fields have a column for each decision."""

    normals: Floats
    ids: Ints
    unit_ids: Ints
    is_shared: bool  # if so there is one decision, and else one for each unit
    kinds: Ints  # places in _LENGTHS
    log_ratios: Floats  # of the priors and the proposal; the likelihood's is still to be added
    squared_jumps: Floats


class PanelMoves(NamedTuple):
    """Moves a panel's draws. The methods are described in `Moves`.

    Each half of the draws takes the proposals' shape from the other half. The population's `tuning`
    has the chance of each length of step: a row for the rounds by unit, and one for shared ones.
    """

    priors: Sequence[Prior]
    roles: Roles
    likelihood: Likelihood

    def propose(self, population: Population) -> PanelProposals:
        draws = population.draws
        count, size = draws.normals.shape
        is_shared = self._is_shared_next(population)
        decisions = 1 if is_shared else self.roles.unit_count
        uniforms = population.uniforms(PROPOSING, size + 2 * decisions)
        for_kinds, for_scales, for_numbers = np.split(uniforms, [decisions, 2 * decisions], axis=1)
        chances = _chances(population)[int(is_shared)].cumsum()
        kinds = chances[:-1].searchsorted(for_kinds * chances[-1])
        normals = draws.normals.copy()
        log_ratios, squared_jumps = np.zeros((2, count, decisions))

        shared = self.roles.shared
        given = shared[:0] if is_shared else shared
        halves = np.array_split(np.arange(count), 2)
        for half, other_half in (halves, halves[::-1]):
            old = draws.normals[half]
            others = draws.normals[other_half]
            for table in [shared[None]] if is_shared else self.roles.unit_numbers:
                columns = np.zeros(1, int) if is_shared else self.roles.owners[table[:, 0]]
                cells = np.ix_(half, columns)
                shape = Shape.fitted(others[:, table], others[:, given])
                randoms = np.dstack([for_scales[cells], for_numbers[half][:, table]])
                step = shape.step(old[:, table], old[:, given], _LENGTHS[kinds[cells]], randoms)
                normals[half[:, None, None], table], log_ratios[cells], squared_jumps[cells] = step
            if is_shared:  # each unit's own numbers keep their distance from their centre
                lead = normals[half][:, shared] - old[:, shared]
                for table in self.roles.unit_numbers:
                    slopes = Shape.fitted(others[:, table], others[:, shared]).slopes
                    normals[half[:, None, None], table] += np.tensordot(lead, slopes, 1)
        deciding = np.zeros(size, int) if is_shared else self.roles.owners.clip(0)
        np.add.at(log_ratios.T, deciding, (draws.normals**2 - normals**2).T / 2)
        if not is_shared:  # a row cannot run if any of its units breaks a limit, so those stay
            is_refused = self._breaks_limit(draws.normals, normals)
            normals = np.where(is_refused[:, deciding], draws.normals, normals)
            log_ratios[is_refused] = -np.inf

        ids = population.row_ids(count)
        unit_ids = draws.unit_ids if is_shared else ids[:, None].repeat(decisions, axis=1)
        return PanelProposals(normals, ids, unit_ids, is_shared, kinds, log_ratios, squared_jumps)

    def accept(self, population: Population, proposals: PanelProposals, tried: Draws) -> None:
        draws = population.draws
        gains = tried.unit_log_likelihoods - draws.unit_log_likelihoods
        if proposals.is_shared:
            gains = gains.sum(axis=1, keepdims=True)
        acceptance = np.exp(np.minimum(proposals.log_ratios + population.temperature * gains, 0))
        decisions = acceptance.shape[1]
        free_count = sum(prior.target.size for prior in self._free_priors)
        uniforms = population.uniforms(
            ACCEPTING, decisions + len(self.roles.owners) + _FREE_MOVES * (free_count + 2)
        )
        is_accepted = uniforms[:, :decisions] < acceptance
        takes = is_accepted if proposals.is_shared else is_accepted[:, self.roles.owners.clip(0)]
        normals = np.where(takes, tried.normals, draws.normals)
        if free_count:
            normals = self._with_free_moves(normals, uniforms[:, decisions:])
        terms = np.where(is_accepted, tried.unit_log_likelihoods, draws.unit_log_likelihoods)
        population.draws = Draws(
            normals=normals,
            log_likelihoods=terms.sum(axis=1),
            ids=np.where((normals != draws.normals).any(axis=1), tried.ids, draws.ids),
            unit_log_likelihoods=terms,
            unit_ids=np.where(is_accepted, proposals.unit_ids, draws.unit_ids),
        )
        chances = _chances(population).copy()
        chances[int(proposals.is_shared)] = _better_chances(proposals, acceptance)
        population.tuning = chances

    @property
    def _free_priors(self) -> list[Prior]:
        return [prior for prior in self.priors if prior.target.name in self.roles.free]

    def _breaks_limit(self, old_normals: Floats, new_normals: Floats) -> NDArray[np.bool_]:
        """Return along (draw, unit) whether that unit's move alone would break a joint limit."""

        def can_run(numbers: Floats) -> NDArray[np.bool_]:
            values = by_prior(self.priors, numbers)
            return self.likelihood.can_run(tried_values(self.priors, values))

        breaks = np.zeros((len(old_normals), self.roles.unit_count), bool)
        new = np.hstack(fitted_values(self.priors, new_normals))
        if (is_allowed := can_run(new)).all():
            return breaks
        old = np.hstack(fitted_values(self.priors, old_normals))
        rows = np.flatnonzero(~is_allowed & can_run(old))
        old, new = old[rows], new[rows]
        for unit in range(self.roles.unit_count):
            breaks[rows, unit] = ~can_run(np.where(self.roles.owners == unit, new, old))
        return breaks

    def _is_shared_next(self, population: Population) -> bool:
        """Return True if the shared numbers have mixed less in this stage than the units' own."""
        is_shared = self.roles.owners == SEVERAL
        if population.moves % _RENEWING_EVERY == 0 or not is_shared.any():
            return False
        if is_shared.all():
            return True
        before, after = population.at_stage_start, population.draws.normals
        of_shared, of_units = (
            largest_correlation(before[:, columns], after[:, columns])
            for columns in (is_shared, ~is_shared)
        )
        return of_shared > of_units

    def _with_free_moves(self, normals: Floats, uniforms: Floats) -> Floats:
        """Return the normals after the hyperparameters have walked, with all other values fixed."""
        from scipy.special import ndtri

        count, size = normals.shape
        edges = np.cumsum([prior.target.size for prior in self.priors])[:-1]
        names = [prior.target.name for prior in self.priors]
        columns = dict(zip(names, np.split(np.arange(size), edges), strict=True))
        free = np.concatenate([columns[name] for name in self.roles.free])
        values = by_name(self.priors, fitted_values(self.priors, normals))
        walking = parents_first(self.priors)
        walking = [prior for prior in walking if prior.target.name in self.roles.free]
        children = [
            prior
            for prior in self.priors
            if prior not in walking and not set(prior.parents).isdisjoint(self.roles.free)
        ]

        def log_density(normals: Floats) -> Floats:
            """Set the hyperparameters' `values`, and return the density of all at those."""
            for prior in walking:
                name = prior.target.name
                values[name] = prior.values(normals[:, columns[name]], values)
            density = -squares(normals[:, free]) / 2
            for prior in children:
                density += prior.law(values).log_density(values[prior.target.name]).sum(axis=1)
            return density

        spreads = np.empty((count, len(free)))
        halves = np.array_split(np.arange(count), 2)
        for half, other_half in (halves, halves[::-1]):
            spreads[half] = normals[other_half][:, free].std(axis=0)
        walked = normals.copy()
        density = log_density(walked)
        shortest, longest = _FREE_LENGTHS
        for randoms in np.split(uniforms[:, size:], _FREE_MOVES, axis=1):
            lengths = shortest * (longest / shortest) ** randoms[:, :1]
            proposed = walked.copy()
            proposed[:, free] += lengths * spreads * ndtri(randoms[:, 2:])
            proposed_density = log_density(proposed)
            with np.errstate(invalid="ignore"):
                is_accepted = np.log(randoms[:, 1]) < proposed_density - density
            walked[is_accepted] = proposed[is_accepted]
            density[is_accepted] = proposed_density[is_accepted]

        log_density(walked)
        has_walked = (walked != normals).any(axis=1)
        for prior in children:
            name = prior.target.name
            walked[:, columns[name]] = prior.law(values).normals(
                values[name], uniforms[:, columns[name]]
            )
        return np.where(has_walked[:, None], walked, normals)


def _chances(population: Population) -> Floats:
    return population.tuning if len(population.tuning) else np.array([_LENGTHS**2, _LENGTHS])


def _better_chances(proposals: PanelProposals, acceptance: Floats) -> Floats:
    """Return chances that favour the lengths which have moved the draws furthest."""
    kinds = proposals.kinds.ravel()
    tried = np.bincount(kinds, minlength=len(_LENGTHS))
    moved = np.bincount(kinds, (acceptance * proposals.squared_jumps).ravel(), len(_LENGTHS))
    gains = (moved / np.maximum(tried, 1) + 1e-9 / _LENGTHS) ** 2
    chances: Floats = gains / gains.sum() + _LEAST_CHANCE
    return chances
