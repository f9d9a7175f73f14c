"""Plans made with the clocks of Windows, which count CPU time in ticks of 1/64 s."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from gillespie_dask.scheduling import planning
from gillespie_dask.scheduling.job import Batching


class TimedJob:
    """A job of 10,000 rows whose pilot only moves a clock on."""

    sizes = (10_000,)
    batching = Batching(efficient=4, largest_pilot=8)

    def __init__(self, seconds_per_row):
        self.seconds_per_row = seconds_per_row
        self.now = 0.0

    def empty(self, rows):
        return {"result": np.empty(rows)}

    def pilot(self, positions, checkpoint):
        self.now += self.seconds_per_row * len(positions[0])


def rows_in_a_shard(monkeypatch, seconds_per_row, tick):
    job = TimedJob(seconds_per_row)
    clocks = SimpleNamespace(
        perf_counter=lambda: job.now, process_time=lambda: math.floor(job.now / tick) * tick
    )
    monkeypatch.setattr(planning, "time", clocks)
    return planning.plan_shards(job, threads=8).shard[0]


@pytest.mark.parametrize("seconds_per_row", [1e-4, 1e-3, 1.5e-3, 5e-3, 0.02])
def test_a_coarse_clock_gives_about_the_shards_of_a_fine_one(monkeypatch, seconds_per_row):
    fine = rows_in_a_shard(monkeypatch, seconds_per_row, tick=1e-9)
    coarse = rows_in_a_shard(monkeypatch, seconds_per_row, tick=1 / 64)
    assert fine / 2 <= coarse <= 2 * fine
