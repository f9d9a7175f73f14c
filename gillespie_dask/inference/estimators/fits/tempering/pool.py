"""The importance sample that a stage gathers from its independent proposals.

A proposal's *ratio* is the tempered posterior's density, up to the evidence, over the density that
it was proposed with. Every proposal counts with that ratio as its weight, accepted or not, and the
ratios' mean is the evidence.

That alone would lose whatever the proposals seldom reach, such as a small mode or a thin tail, with
no sign of it. So a proposal counts only up to a cap, and the posterior's mass above the cap is
*kept* from the population, whose draws have reached it by their moves.

With many fitted numbers the kept share comes out too low, since the draws that are judged by a
mixture are still related to those that it was fitted to. That would make the evidence too low. So
a chain's last evidence has a higher cap, which leaves less to the population.
"""

from typing import NamedTuple, Self

import numpy as np

from gillespie_dask.inference.estimators.fits.tempering.draws import Draws, Sample
from gillespie_dask.typedefs import Floats, Ints

_MOST_IN_LAST_EVIDENCE = 0.1  # the share of the proposals so far that a single one may count for


class Pool(NamedTuple):
    """Weighted draws that stand for the tempered posterior, gathered over a stage's rounds."""

    draws: Draws
    # Of a proposal, its capped ratio. Of a kept draw, how many proposals it stands for.
    log_weights: Floats
    is_kept: np.ndarray[tuple[int], np.dtype[np.bool_]]
    proposed: int = 0
    # Under the higher cap, these are the sums of the proposals' weights and of the kept draws'.
    log_last_total: float = -np.inf
    last_kept: float = 0.0

    @classmethod
    def empty(cls, size: int) -> Self:
        """Return a pool with no draws, of so many fitted numbers."""
        return cls(Draws.none(size), np.zeros(0), np.zeros(0, bool))

    def with_round(
        self, proposals: Sample, by_mixture: Floats, population: Sample, log_evidence: float
    ) -> Self:
        """Return the pool with one more round, whose samples have their log ratios as weights.

        The `population` and the `log_evidence` are from before the round. A mixture seems to cover
        the draws that it was fitted to, so each of the population's ratios is under a mixture that
        has not seen that draw. The cap goes by the same mixtures, and `by_mixture` has the
        proposals' log ratios under each of them, along (mixture, proposal).
        """
        count = len(proposals.log_weights)
        proposed = self.proposed + count

        def divided_at(cap: float) -> tuple[Floats, Ints, Floats]:
            """Return the proposals' log weights, and the kept draws' places and log weights."""
            log_cap = log_evidence + np.log(cap)
            log_shares = np.logaddexp.reduce(np.minimum(log_cap - by_mixture, 0), axis=0)
            capped = proposals.log_weights + log_shares - np.log(len(by_mixture))
            above = np.flatnonzero(population.log_weights > log_cap)
            excess = -np.expm1(log_cap - population.log_weights[above])
            return capped, above, np.log(excess * count / len(population.log_weights))

        cap = np.sqrt(max(count, 4))  # as in Ionides, J. Comput. Graph. Stat. 17:295, 2008
        capped, above, kept = divided_at(cap)
        last_capped, _, last_kept = divided_at(max(cap, _MOST_IN_LAST_EVIDENCE * proposed))
        return type(self)(
            Draws.joined([self.draws, proposals.draws, population.draws.at(above)]),
            np.concatenate([self.log_weights, capped, kept]),
            np.concatenate([self.is_kept, np.arange(count + len(above)) >= count]),
            proposed,
            float(np.logaddexp.reduce(last_capped, initial=self.log_last_total)),
            self.last_kept + float(np.exp(last_kept).sum()),
        )

    def is_worth(self, effective_size: float, most_kept: float) -> bool:
        """Return True if it has this effective size, with at most this share kept."""
        return self.kept_share <= most_kept and self.sample.effective_size >= effective_size

    @property
    def kept_share(self) -> float:
        """The share of the posterior that the proposals do not account for."""
        if not np.isfinite(self.log_weights[~self.is_kept]).any():
            return 1.0
        return float(np.exp(self.log_weights[self.is_kept]).sum() / self.proposed)

    @property
    def log_evidence(self) -> float:
        """The estimate of the tempered posterior's evidence. `kept_share` must be below 1."""
        total = np.logaddexp.reduce(self.log_weights[~self.is_kept])
        return float(total - np.log(self.proposed * (1 - self.kept_share)))

    @property
    def last_log_evidence(self) -> float:
        """The same estimate under the higher cap, for the end of a chain."""
        return float(self.log_last_total - np.log(self.proposed - self.last_kept))

    @property
    def sample(self) -> Sample:
        """The proposals and the kept draws, on one scale. `kept_share` must be below 1."""
        return Sample(self.draws, self.log_weights + self.is_kept * self.log_evidence)
