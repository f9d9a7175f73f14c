"""`Passes`: the job that takes swarms through any likelihood, with one pass in each row."""

from collections.abc import Sequence

import numpy as np

from gillespie_dask.inference.likelihoods.protocol import Likelihood, Rows
from gillespie_dask.inference.likelihoods.swarms import Passed, Swarm, Swarms
from gillespie_dask.problem.state.walks import LONGEST_STEP, stepped
from gillespie_dask.scheduling.job import Arrays, Batching
from gillespie_dask.typedefs import Checkpoint, Ints


class Passes:
    """Gives the fields of `Passed` for each swarm. The methods are described in `Computation`."""

    batching = Batching(largest_pilot=0)

    def __init__(self, likelihood: Likelihood, swarms: Swarms, engine: str) -> None:
        self._likelihood = likelihood
        self._swarms = swarms.swarms
        self._engine = engine

    @property
    def sizes(self) -> tuple[int, ...]:
        return (len(self._swarms),)

    def empty(self, rows: int) -> Arrays:
        width = len(self._swarms[0].variances)
        return {
            "log_likelihood": np.empty(rows),
            "positions": np.empty(rows, object),  # swarms differ in size
            **{
                name: np.empty((rows, width))
                for name in ("means", "variances", "scatters", "drifts", "step_counts")
            },
            "work": np.empty(rows),
            "dropped": np.empty(rows, np.int64),
        }

    def compute(self, positions: Sequence[Ints], out: Arrays, checkpoint: Checkpoint) -> None:
        for row, place in enumerate(positions[0].tolist()):
            passed = pass_through(self._likelihood, self._swarms[place], self._engine, checkpoint)
            for name, result in passed._asdict().items():
                out[name][row] = result

    def pilot(self, positions: Sequence[Ints], checkpoint: Checkpoint) -> None:
        """Do nothing, since the rounds choose how to share out the passes."""

    def probe(self) -> Checkpoint:
        swarm = self._swarms[0]
        rows = Rows(swarm.values(swarm.positions[:1]), np.array([swarm.id]))
        return self._likelihood.job(rows, self._engine).probe()


def pass_through(
    likelihood: Likelihood, swarm: Swarm, engine: str, checkpoint: Checkpoint
) -> Passed:
    """Take a swarm through a likelihood. One without noise weighs it once, by all of its data."""
    if likelihood.effort:
        return likelihood.walk(swarm, engine, checkpoint)
    assert likelihood.seed is not None  # the estimator has given it one
    size = len(swarm.positions)
    key = likelihood.seed.generate_state(1, np.uint64)[0] ^ np.uint64(swarm.id)
    positions = stepped(swarm.positions, np.sqrt(swarm.variances).clip(max=LONGEST_STEP), key)
    limits = np.full(size, swarm.work_limit)
    job = likelihood.job(Rows(swarm.values(positions), np.full(size, swarm.id), limits), engine)
    out = job.empty(size)
    job.compute([np.arange(size)], out, checkpoint)

    highest = out["log_likelihood"].max()
    chosen = np.arange(size)
    log_likelihood = -np.inf
    if highest > -np.inf:
        sums = np.exp(out["log_likelihood"] - highest).cumsum()
        log_likelihood = highest + np.log(sums[-1] / size)
        chosen = sums.searchsorted((chosen + 0.5) / size * sums[-1])  # at even spaces
    positions = positions[chosen]
    offspring = np.bincount(chosen)
    drift = (offspring * (offspring - 1)).sum() / size**2
    return Passed(
        log_likelihood=float(log_likelihood),
        positions=positions,
        means=positions.mean(axis=0),
        variances=positions.var(axis=0),
        scatters=np.zeros(positions.shape[1]),
        drifts=np.full(positions.shape[1], drift),
        step_counts=np.ones(positions.shape[1]),
        work=float(out["work"][chosen].mean()) if "work" in out else 0.0,
        dropped=int(np.sum(out.get("dropped", 0))),
    )
