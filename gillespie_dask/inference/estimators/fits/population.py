"""The population of a tempered sequential Monte Carlo sampler (Duan and Fulop, JBES 33:192, 2015).

A *stage* raises the *temperature*, the power of the likelihood, as far as leaves half the draws'
weight effective. It then resamples them, and moves them until they have forgotten where they were.
A *round* asks the likelihood once for each draw. A draw keeps the estimate that it was accepted
with, so the likelihood's noise leaves the posterior exact.

The likelihood has a limit on its work (see work.py). If that turns out to be too low, the chain
starts again with a higher one, since no weight can bring back what was left out.
"""

import io
from dataclasses import asdict, dataclass, field
from typing import Self

import numpy as np

from gillespie_dask.distributions.streams import SPLIT_STEP, mixed
from gillespie_dask.inference.estimators.fits.moves import (
    LENGTHS,
    Proposals,
    better_chances,
    propose,
)
from gillespie_dask.inference.estimators.fits.work import HEADROOM, LEAST_HEADROOM, Estimates
from gillespie_dask.typedefs import Floats, Ints

FROM_PRIOR, MOVING, MEASURING_NOISE, DONE = range(4)
ROUND_BITS = DRAW_BITS = 20  # a row's ID is its chain, its round and its draw
NOISE_ROWS = 30
# A stage moves its draws until their correlation with its start is this low, or this many times.
_EARLY_STAGE_GOAL = (0.35, 20)
_LAST_STAGE_GOAL = (0.1, 50)
_PROPOSING, _ACCEPTING, _RESAMPLING = range(3)
# A draw is *abandoned* if the limit on work left it with no likelihood. More are then drawn from
# the priors, until there are this many others or this many rounds have passed.
_ENOUGH_FROM_PRIOR = 64
_MOST_ROUNDS_FROM_PRIOR = 8
_BISECTIONS = 20  # in the search for a stage's rise in temperature


class Unexplained(Exception):
    """No draw from the priors has a likelihood above zero."""


@dataclass
class Population:
    """The draws of one chain, with all else that the sampler needs to go on from them."""

    number: int  # of the chain
    key: int  # of its own random numbers
    normals: Floats  # (draw, fitted number); see priors.py
    phase: int = FROM_PRIOR
    round: int = 0
    stages: int = 0
    moves: int = 0  # in this stage
    temperature: float = 0.0
    log_evidence: float = 0.0
    explaining: int = 0  # the draws from the prior whose likelihood was above zero
    correlation: float = 1.0  # of the draws with where they were at the stage's start
    noise: float = np.nan  # the deviation of the log-likelihood at the most central draw
    log_likelihoods: Floats = field(default_factory=lambda: np.zeros(0))
    ids: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # of the rows behind those
    at_stage_start: Floats = field(default_factory=lambda: np.zeros(0))
    chances: Floats = field(default_factory=lambda: LENGTHS.copy())  # of each length of step
    work_limit: int = 0  # or 0 for none, as in revision 1 of the sampler
    has_dropped: bool = False  # whether the limit has made any difference
    from_prior: Floats = field(default_factory=lambda: np.zeros(0))  # while they are gathered
    abandoned: float = 0.0  # the share of the draws from the priors
    near_limit: float = 0.0  # the share of the last proposals

    def to_bytes(self) -> bytes:
        """Return every field as the content of an .npz file."""
        buffer = io.BytesIO()
        np.savez(buffer, **asdict(self))
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Return the population that `to_bytes` gave this content for."""
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            return cls(
                **{name: array if array.ndim else array.item() for name, array in arrays.items()}
            )

    @property
    def progress(self) -> str:
        """How far the chain has got, in a few words."""
        if self.phase >= MEASURING_NOISE:
            return "done" if self.phase == DONE else "measuring the noise"
        return (
            f"stage {self.stages}, move {self.moves + 1}, temperature {self.temperature:.2g} of 1"
        )

    def next_rows(self) -> tuple[Floats, Ints]:
        """Return the normals at which this round asks for the likelihood, and the rows' IDs."""
        from scipy.special import ndtri

        if self.phase == FROM_PRIOR:
            normals = ndtri(self._uniforms(_PROPOSING, self.normals.shape[1]))
        elif self.phase == MOVING:
            normals = self._proposals().normals
        else:  # many estimates at the most central draw, whose scatter is the noise
            spread = np.maximum(self.normals.std(axis=0), 1e-300)
            gaps = ((self.normals - self.normals.mean(axis=0)) / spread) ** 2
            normals = self.normals[[gaps.sum(axis=1).argmin()] * NOISE_ROWS]
        return normals, self._row_ids(len(normals))

    def take(self, estimates: Estimates, highest_limit: int) -> None:
        """Update the population with one estimate for each row of `next_rows`."""
        log_likelihoods = estimates.log_likelihood
        self.has_dropped |= bool(estimates.dropped.any())
        is_near = LEAST_HEADROOM * estimates.needed_work > self.work_limit
        is_too_low = is_near and 0 < self.work_limit < highest_limit
        if is_too_low:
            self.work_limit = min(HEADROOM * estimates.needed_work, highest_limit)
        if is_too_low and self.has_dropped:
            self._start_again()
        elif self.phase == FROM_PRIOR:
            self._gather(estimates)
        elif self.phase == MOVING:
            self.near_limit = self._share_near_limit(estimates)
            self._move(log_likelihoods, self._row_ids(len(log_likelihoods)))
        else:
            is_finite = np.isfinite(log_likelihoods).all()
            self.noise = log_likelihoods.std(ddof=1) if is_finite else np.inf
            self.phase = DONE
        self.round += 1

    def _start_again(self) -> None:
        """Go back to the priors, keeping the limit. The rounds count on, for new random numbers."""
        new = Population(self.number, self.key, self.normals, round=self.round)
        vars(self).update(vars(new), work_limit=self.work_limit)

    def _share_near_limit(self, estimates: Estimates) -> float:
        """Return the share of the rows whose likelihood the limit on work may have lowered."""
        is_cut_into = (estimates.dropped > 0) & (estimates.work > self.work_limit / LEAST_HEADROOM)
        return float((estimates.is_abandoned | is_cut_into).mean())

    def _gather(self, estimates: Estimates) -> None:
        """Add a round of draws from the priors, and begin the first stage if there are enough."""
        normals, ids = self.next_rows()
        draws = len(normals)
        abandoned = round(self.abandoned * len(self.ids)) + int(estimates.is_abandoned.sum())
        self.from_prior = np.append(self.from_prior, normals).reshape(-1, normals.shape[1])
        self.log_likelihoods = np.append(self.log_likelihoods, estimates.log_likelihood)
        self.ids = np.append(self.ids, ids)
        self.abandoned = abandoned / len(self.ids)
        is_enough = len(self.ids) - abandoned >= min(draws / 2, _ENOUGH_FROM_PRIOR)
        if not is_enough and len(self.ids) < _MOST_ROUNDS_FROM_PRIOR * draws:
            return
        self.explaining = int(np.isfinite(self.log_likelihoods).sum())
        if not self.explaining:
            raise Unexplained
        self.phase = MOVING
        self._begin_stage(self.from_prior)
        self.from_prior = np.zeros(0)

    def _row_ids(self, count: int) -> Ints:
        """Return IDs for this round's rows, which no other chain or round has."""
        return ((self.number << ROUND_BITS | self.round) << DRAW_BITS) + np.arange(count)

    def _move(self, log_likelihoods: Floats, ids: Ints) -> None:
        """Accept or reject each proposal, and end the stage if the draws have mixed."""
        proposals = self._proposals()
        log_ratios = proposals.log_ratios + self.temperature * (
            log_likelihoods - self.log_likelihoods
        )
        accepted = np.log(self._uniforms(_ACCEPTING, 1)[:, 0]) < log_ratios
        self.chances = better_chances(proposals, np.exp(np.minimum(log_ratios, 0)))
        self.normals = np.where(accepted[:, None], proposals.normals, self.normals)
        self.log_likelihoods = np.where(accepted, log_likelihoods, self.log_likelihoods)
        self.ids = np.where(accepted, ids, self.ids)
        self.moves += 1
        self.correlation = _largest_correlation(self.at_stage_start, self.normals)
        low_enough, most_moves = _LAST_STAGE_GOAL if self.temperature == 1 else _EARLY_STAGE_GOAL
        # Where few draws move, a correlation is low only by chance.
        unmoved = (self.at_stage_start == self.normals).all(axis=1).mean()
        if max(self.correlation, unmoved) > low_enough and self.moves < most_moves:
            return
        if self.temperature == 1:
            self.phase = MEASURING_NOISE
        else:
            self._begin_stage(self.normals)

    def _begin_stage(self, normals: Floats) -> None:
        """Raise the temperature, and resample the draws from those that have these normals."""
        top = self.log_likelihoods.max()
        room = 1 - self.temperature
        rise = _rise(self.log_likelihoods - top, room)
        cumulative_weights = np.exp(rise * (self.log_likelihoods - top)).cumsum()
        self.log_evidence += rise * top + np.log(cumulative_weights[-1] / len(cumulative_weights))
        draws = len(self.normals)
        points = (np.arange(draws) + self._uniforms(_RESAMPLING, 1)[0]) / draws
        kept = cumulative_weights.searchsorted(np.minimum(points, 1) * cumulative_weights[-1])
        self.normals = self.at_stage_start = normals[kept]
        self.log_likelihoods = self.log_likelihoods[kept]
        self.ids = self.ids[kept]
        self.temperature = 1.0 if rise == room else self.temperature + rise
        self.stages += 1
        self.moves = 0

    def _proposals(self) -> Proposals:
        return propose(
            self.normals, self.chances, lambda columns: self._uniforms(_PROPOSING, columns)
        )

    def _uniforms(self, purpose: int, columns: int) -> Floats:
        """Return random numbers between 0 and 1, with a row for each draw.

        They follow from the round and the purpose, so no generator's state need be saved.
        """
        steps = np.arange(len(self.normals) * columns, dtype=np.uint64) * SPLIT_STEP
        key = mixed(
            np.array([4 * self.round + purpose], np.uint64) * SPLIT_STEP + np.uint64(self.key)
        )
        uniforms: Floats = ((mixed(key + steps) >> 12) + 0.5) * 2.0**-52
        return uniforms.reshape(-1, columns)


def _rise(below_top: Floats, room: float) -> float:
    """Return the greatest rise in temperature, up to `room`, that keeps half the draws effective.

    `below_top` has the log-likelihoods less their highest. Draws with no likelihood at all do not
    count, since any rise loses them.
    """
    finite = below_top[np.isfinite(below_top)]

    def keeps_half(rise: float) -> bool:
        weights = np.exp(rise * finite)
        return bool(2 * weights.sum() ** 2 >= len(finite) * (weights * weights).sum())

    low, high = room, room
    while not keeps_half(low):
        low, high = low / 2, low
    if low == room:
        return room
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if keeps_half(middle):
            low = middle
        else:
            high = middle
    return low


def _largest_correlation(before: Floats, after: Floats) -> float:
    """Return the largest correlation of any fitted number, less what chance alone would give."""
    draws, size = before.shape
    centred_before = before - before.mean(axis=0)
    centred_after = after - after.mean(axis=0)
    scale = np.sqrt(
        (centred_before * centred_before).sum(axis=0) * (centred_after * centred_after).sum(axis=0)
    )
    correlations = np.divide(
        (centred_before * centred_after).sum(axis=0), scale, out=np.zeros(size), where=scale > 0
    )
    return float(correlations.max() - np.sqrt(2 * np.log(size) / draws))
