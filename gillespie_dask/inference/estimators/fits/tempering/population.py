"""The population of a tempered sequential Monte Carlo sampler (Duan and Fulop, JBES 33:192, 2015).

A *stage* raises the *temperature*, the power of the likelihood, as far as leaves half the draws'
weight effective, and resamples them. Each *round* then asks the likelihood about one proposal for
each draw. The stage ends in one of two ways, whichever comes first:

- The proposals, accepted or not, have become a large enough importance sample (see pool.py). With
  a few fitted numbers that mostly takes one round.
- The draws have moved until they have forgotten where they were, which works in any number.

The likelihood has a limit on its work (see work.py). If that turns out to be too low, the chain
starts again with a higher one, since no weight can bring back what was left out.
"""

import io
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from gillespie_dask.distributions.streams import SPLIT_STEP, mixed
from gillespie_dask.inference.estimators.fits.tempering.draws import Draws, Sample
from gillespie_dask.inference.estimators.fits.tempering.pool import Pool
from gillespie_dask.inference.estimators.fits.tempering.rivals import (
    NO_RIVAL,
    longer_trail,
    rival_depth,
)
from gillespie_dask.inference.estimators.fits.work import HEADROOM, LEAST_HEADROOM, Estimates
from gillespie_dask.typedefs import Floats, Ints

FROM_PRIOR, MOVING, MEASURING_NOISE, DONE = range(4)
PROPOSING, ACCEPTING, _RESAMPLING = range(3)  # the purposes of random numbers
ROUND_BITS = DRAW_BITS = 20  # a row's ID is its chain, its round and its draw
NOISE_ROWS = 30
# A draw is *abandoned* if the limit on work left it with no likelihood. More are then drawn from
# the priors, until there are this many others or this many rounds have passed.
_ENOUGH_FROM_PRIOR = 64
_MOST_ROUNDS_FROM_PRIOR = 8
# While the pools end the stages, those before the last have a quarter of the draws, or this many.
_ENOUGH_ON_THE_WAY = 500
_BEST_SHARE = 0.03  # of a stage's first draws, which lie above its `high_log_likelihood`


class _Goal(NamedTuple):
    """When a stage ends."""

    effective_share: float  # the pool's effective size, over the number of draws
    correlation: float  # of the draws with where they began, or the pool's share that is kept
    most_moves: int


_EARLY_GOAL = _Goal(0.4, 0.35, 20)
EFFECTIVE_SHARE = 0.6  # of a chain's last draws
_LAST_GOAL = _Goal(EFFECTIVE_SHARE, 0.1, 50)
# A pool that cannot end a stage may still give a better evidence than the weights of the stages
# before, whose errors add up.
_FAIR_POOL = _Goal(0.2, 0.6, 0)


class Unexplained(Exception):
    """No draw from the priors has a likelihood above zero."""


class Proposed(Protocol):
    """The rows that a round asks the likelihood for, with whatever else is needed to judge them."""

    @property
    def normals(self) -> Floats: ...

    @property
    def ids(self) -> Ints: ...

    @property
    def unit_ids(self) -> Ints | None: ...


class Asked(NamedTuple):
    """Rows that need nothing else."""

    normals: Floats
    ids: Ints

    @property
    def unit_ids(self) -> None:
        """A panel's units take the IDs of their rows."""


class Moves(Protocol):
    """A way to move a population, which leaves its tempered posterior as it is."""

    def propose(self, population: "Population") -> Proposed:
        """Return a proposal for each draw, which must follow from the population alone."""

    def accept(self, population: "Population", proposals: Any, tried: Draws) -> None:
        """Set the population's `draws`, and perhaps its `pool` and `tuning`.

        `proposals` are what `propose` returned, and `tried` are those with their likelihoods.
        """


@dataclass
class Population:
    """The draws of one chain, with all else that the sampler needs to go on from them."""

    number: int  # of the chain
    key: int  # of its own random numbers
    wanted: int  # how many draws it must end with
    draws: Draws
    pool: Pool  # of this stage
    phase: int = FROM_PRIOR
    round: int = 0
    stages: int = 0
    moves: int = 0  # in this stage
    temperature: float = 0.0
    log_evidence: float = 0.0  # at that temperature
    explaining: int = 0  # the draws from the prior whose likelihood was above zero
    correlation: float = 1.0  # of the draws with where they were at the stage's start
    noise: float = np.nan  # the deviation of the log-likelihood at the most central draw
    at_stage_start: Floats = field(default_factory=lambda: np.zeros(0))
    high_log_likelihood: float = np.inf
    tuning: Floats = field(default_factory=lambda: np.zeros(0))  # whatever the moves have learnt
    work_limit: int = 0  # or 0 for none, as in a store of revision 1
    has_dropped: bool = False  # whether the limit has made any difference
    abandoned: float = 0.0  # the share of the draws from the priors
    near_limit: float = 0.0  # the share of the last proposals
    is_updated: bool = False  # whether it went on from an earlier posterior; see updates.py
    trail: Floats = field(default_factory=lambda: np.zeros(0))  # see rivals.py
    rival_depth: float = NO_RIVAL

    def __post_init__(self) -> None:
        self._proposed: Proposed | None = None  # this round's, which need not be saved

    @classmethod
    def new(cls, number: int, key: int, wanted: int, size: int) -> Self:
        """Return a population before its first round. A draw has `size` fitted numbers."""
        return cls(number, key, wanted, Draws.none(size), Pool.empty(size))

    def to_bytes(self) -> bytes:
        """Return every field as the content of an .npz file."""
        arrays = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        arrays |= arrays.pop("draws")._asdict()
        pool = arrays.pop("pool")._asdict()
        pool |= pool.pop("draws")._asdict()
        buffer = io.BytesIO()
        np.savez(buffer, **arrays, **{f"pool_{name}": array for name, array in pool.items()})
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Return the population that `to_bytes` gave this content for.

        A chain of release 0.2.0 has no pool. It starts again, unless it is done.
        """
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            saved = {name: array if array.ndim else array.item() for name, array in arrays.items()}

        def held(kind: Any, prefix: str = "") -> dict[str, Any]:
            names = kind.__annotations__
            return {name: saved[prefix + name] for name in names if prefix + name in saved}

        if "wanted" in saved:
            pool = Pool(Draws(**held(Draws, "pool_")), **held(Pool, "pool_"))
            return cls(draws=Draws(**held(Draws)), pool=pool, **held(cls))
        population = cls.new(saved["number"], saved["key"], *saved["normals"].shape)
        if saved["phase"] == DONE:
            vars(population).update(held(cls), draws=Draws.without_units(**held(Draws)))
        return population

    @property
    def progress(self) -> str:
        """How far the chain has got, in a few words."""
        if self.phase == FROM_PRIOR:
            return "drawing from the priors"
        if self.phase >= MEASURING_NOISE:
            return "done" if self.phase == DONE else "measuring the noise"
        return (
            f"stage {self.stages}, move {self.moves + 1}, temperature {self.temperature:.2g} of 1"
        )

    def next_rows(self, moves: Moves) -> Proposed:
        """Return the normals at which this round asks for the likelihood, and the rows' IDs."""
        if self._proposed is None:
            if self.phase == FROM_PRIOR:
                self._proposed = self.from_prior()
            elif self.phase == MOVING:
                self._proposed = moves.propose(self)
            else:
                self._proposed = self._at_centre()
        return self._proposed

    def from_prior(self) -> Asked:
        """Return this round's draws from the priors."""
        from scipy.special import ndtri

        normals = ndtri(self.uniforms(PROPOSING, self.draws.normals.shape[1], self.wanted))
        return Asked(normals, self.row_ids(self.wanted))

    def take(self, moves: Moves, estimates: Estimates, highest_limit: int) -> None:
        """Update the population with one estimate for each row of `next_rows`."""
        proposed = self.next_rows(moves)
        tried = Draws.tried(proposed.normals, proposed.ids, estimates)
        if not self.keeps_up_with(estimates, highest_limit):
            self.start_again()
        elif self.phase == FROM_PRIOR:
            self._gather(tried, int(estimates.is_abandoned.sum()))
        elif self.phase == MOVING:
            self.near_limit = float(estimates.is_cut_by(self.work_limit).mean())
            moves.accept(self, proposed, tried)
            self.moves += 1
            self._end_stage_if_done()
        else:
            self.noise = estimates.noise
            self.rival_depth = min(self.rival_depth, rival_depth(self.trail, self.draws))
            self.phase = DONE
        self.round += 1
        self._proposed = None

    def keeps_up_with(self, estimates: Estimates, highest_limit: int) -> bool:
        """Raise the limit on work if a round has come near it. Return False if that is too late."""
        self.has_dropped |= bool(estimates.dropped.any())
        is_near = LEAST_HEADROOM * estimates.needed_work > self.work_limit
        if not (is_near and 0 < self.work_limit < highest_limit):
            return True
        self.work_limit = min(HEADROOM * estimates.needed_work, highest_limit)
        return not self.has_dropped

    def begin_at_the_end(self, sample: Sample) -> None:
        """Skip the tempering, given an importance sample of the posterior itself."""
        self.phase = MOVING
        self.is_updated = True
        self.temperature = 1.0
        self.stages = 1
        self.log_evidence = sample.log_mean_weight
        self.explaining = sample.draws.explaining
        self._resample(sample, self.wanted)
        if sample.effective_size >= EFFECTIVE_SHARE * self.wanted:
            self.correlation = 0.0
            self.phase = MEASURING_NOISE

    def row_ids(self, count: int) -> Ints:
        """Return IDs for this round's rows, which no other chain or round has."""
        return ((self.number << ROUND_BITS | self.round) << DRAW_BITS) + np.arange(count)

    def uniforms(self, purpose: int, columns: int, rows: int | None = None) -> Floats:
        """Return random numbers between 0 and 1, by default with a row for each draw.

        They follow from the round and the purpose, so no generator's state need be saved.
        """
        steps = np.arange((rows or len(self.draws.ids)) * columns, dtype=np.uint64) * SPLIT_STEP
        key = mixed(
            np.array([4 * self.round + purpose], np.uint64) * SPLIT_STEP + np.uint64(self.key)
        )
        uniforms: Floats = ((mixed(key + steps) >> 12) + 0.5) * 2.0**-52
        return uniforms.reshape(-1, columns)

    def _at_centre(self) -> Asked:
        """Return many rows at the most central draw, whose estimates scatter by the noise."""
        normals = self.draws.normals
        gaps = (normals - normals.mean(axis=0)) / np.maximum(normals.std(axis=0), 1e-300)
        central = (gaps**2).sum(axis=1).argmin()
        return Asked(normals[[central] * NOISE_ROWS], self.row_ids(NOISE_ROWS))

    def start_again(self) -> None:
        """Go back to the priors, keeping the limit. The rounds count on, for new random numbers."""
        new = Population.new(self.number, self.key, self.wanted, self.draws.normals.shape[1])
        vars(self).update(vars(new), round=self.round, work_limit=self.work_limit)

    def _gather(self, tried: Draws, abandoned: int) -> None:
        """Add a round of draws from the priors, and begin the first stage if there are enough."""
        abandoned += round(self.abandoned * len(self.draws.ids))
        self.draws = Draws.joined([self.draws, tried])
        count = len(self.draws.ids)
        self.abandoned = abandoned / count
        is_enough = count - abandoned >= min(self.wanted / 2, _ENOUGH_FROM_PRIOR)
        if not is_enough and count < _MOST_ROUNDS_FROM_PRIOR * self.wanted:
            return
        self.explaining = self.draws.explaining
        if not self.explaining:
            raise Unexplained
        self.phase = MOVING
        self._begin_stage(Sample.equally_weighted(self.draws), is_pooled=True)

    def _end_stage_if_done(self) -> None:
        """Go on from the pool if it is large enough, or else from the draws if they have mixed."""
        goal = _LAST_GOAL if self.temperature == 1 else _EARLY_GOAL
        normals = self.draws.normals
        pool = self.pool
        is_pooled = pool.is_worth(goal.effective_share * len(normals), goal.correlation)
        if is_pooled:
            self.correlation = pool.kept_share
            self.log_evidence = pool.log_evidence
            sample = pool.sample
            if self._is_behind(sample):
                if self.moves < goal.most_moves:
                    self._resample(sample, len(normals))
                    return
                self.correlation = 1.0  # it has not settled, which the verdict must say
        else:
            self.correlation = largest_correlation(self.at_stage_start, normals)
            # Where few draws move, a correlation is low only by chance.
            unmoved = (self.at_stage_start == normals).all(axis=1).mean()
            if max(self.correlation, unmoved) > goal.correlation and self.moves < goal.most_moves:
                return
            sample = Sample.equally_weighted(self.draws)
            if self._has_fair_pool():
                self.log_evidence = pool.log_evidence
        if self.temperature < 1:
            self._begin_stage(sample, is_pooled)
        else:
            if self._has_fair_pool():
                self.log_evidence = pool.last_log_evidence
            self._resample(sample, self.wanted)
            # Each half of a round has its own mixture, so only a shuffle makes any first few a fair
            # sample. Copies have the same ID, and stay together.
            keys = mixed(self.draws.ids.astype(np.uint64))
            self.draws = self.draws.at(keys.argsort(kind="stable"))
            if self.draws.explaining < self.wanted:  # no values suit all of a panel's units
                raise Unexplained
            self.phase = MEASURING_NOISE

    def _has_fair_pool(self) -> bool:
        """Return True if the pool gives a better evidence than the weights of the stages do."""
        effective_size = _FAIR_POOL.effective_share * len(self.draws.ids)
        return self.pool.is_worth(effective_size, _FAIR_POOL.correlation)

    def _is_behind(self, sample: Sample) -> bool:
        """Return True if a new sample has far more weight on high likelihoods than the draws had.

        The draws had then not reached all of their posterior, and the sample may not have either.
        """
        error = np.sqrt(_BEST_SHARE / (len(self.draws.ids) / 4))  # a quarter of them are effective
        return bool(sample.share_above(self.high_log_likelihood) > _BEST_SHARE + 3 * error)

    def _begin_stage(self, sample: Sample, is_pooled: bool) -> None:
        """Raise the temperature, and resample the draws from a sample of the old one."""
        room = 1 - self.temperature
        rise = sample.greatest_rise(room)
        heated = sample.heated(rise)
        self.log_evidence += heated.log_mean_weight - sample.log_mean_weight
        self.temperature = 1.0 if rise == room else self.temperature + rise
        count = self.wanted
        if is_pooled and self.temperature < 1:
            count = min(count, max(count // 4, _ENOUGH_ON_THE_WAY))
        self._resample(heated, count)
        self.stages += 1
        self.moves = 0

    def _resample(self, sample: Sample, count: int) -> None:
        """Take so many draws from the sample, and empty the pool."""
        self.draws = sample.resampled(count, self.uniforms(_RESAMPLING, 1, 1).item())
        self.at_stage_start = self.draws.normals
        self.trail = longer_trail(self.trail, self.draws)
        self.high_log_likelihood = float(np.quantile(self.draws.log_likelihoods, 1 - _BEST_SHARE))
        self.pool = Pool.empty(self.draws.normals.shape[1])


def largest_correlation(before: Floats, after: Floats) -> float:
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
