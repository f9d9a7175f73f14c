"""Tasks follow the size of the cluster, and none of that changes a number."""

import numpy as np
import pytest
import xarray as xr
from distributed import Client, get_task_stream

import gillespie_dask as gd
from gillespie_dask.runs.ensemble.summary_job import SummaryJob
from gillespie_dask.scheduling import planning, reducing
from gillespie_dask.scheduling.pacing import Pace
from gillespie_dask.scheduling.threads import Threads
from gillespie_dask.storage.grid import Grid

DECAY = gd.Model(species={"A": 30}, parameters={"k": 0.1}, reactions={"decay": "A -> 0 @ k * A"})


def summary(replicates):
    options = {"times": [5, 10], "seed": 1, "sweep": {"k": [0.1, 0.2]}, "keep": "summary"}
    return gd.Ensemble(DECAY, replicates=replicates, **options)


def pace_after(threads, seconds_per_shard, answer_bytes=100):
    pace = Pace()
    pace.threads = threads
    pace.note(1, seconds_per_shard, answer_bytes)
    return pace


@pytest.mark.parametrize("threads", [2, 250, 2000, 8000])
def test_a_scheduler_gets_no_more_tasks_as_its_cluster_grows(threads):
    pace = pace_after(threads, 0.25)
    tasks_a_second = threads / (0.25 * pace.shards_per_task)
    assert tasks_a_second <= 250
    assert pace.shards_per_task >= 4
    assert 3 * threads <= pace.most_in_flight <= max(8 * threads, 64)


def test_large_answers_and_long_shards_are_not_put_together():
    assert pace_after(2000, 0.25, answer_bytes=2**23).shards_per_task == 2
    assert pace_after(2000, 80).shards_per_task == 1
    assert pace_after(2000, 80).tasks_per_shard == 10


def test_little_work_is_not_cut_finely_for_a_large_cluster(monkeypatch):
    monkeypatch.setattr(planning, "_seconds_per_row", lambda *_: 1e-3)
    job = gd.Ensemble(DECAY, times=[1], replicates=2 * 10**6)._job("compiled")
    (shards,) = planning.plan_shards(job, threads=2000).counts
    assert 1000 <= shards < 1100  # handing them out takes as long as one of them: 2 s


def test_threads_run_the_shards_that_results_lead_to():
    class Halve:
        verb = "halve"

        def __call__(self, number, checkpoint):
            return number // 2

    seen = []

    def on_done(number, half):
        seen.append(number)
        return [half, half] if half else None

    Threads(2).run(Halve(), [8, 1], on_done)
    assert sorted(seen) == [1] * 9 + [2] * 4 + [4] * 2 + [8]


def test_local_threads_get_a_span_each():
    job = summary(128)._job("compiled")
    gathering = reducing.Gathering(Grid(job.sizes, (2, 1)), reducing.Progress(job.nothing(), {}))
    assert len(list(gathering._missing(gathering.progress(), Threads(128)))) == 128


def test_workers_merge_the_summaries_of_a_large_cluster(cluster, store, monkeypatch):
    monkeypatch.setattr(reducing, "_THREADS_PER_PART", 0.2)  # so that two threads are many
    for worker in [cluster.worker(), cluster.worker()]:
        cluster.joined(worker)

    # The store is left with a narrow span at one of its two sweep points.
    reduce = SummaryJob.reduce

    def stop_at_the_second_point(job, span, checkpoint):
        if (span.first_point, span.start) == (1, 10):
            raise KeyboardInterrupt
        return reduce(job, span, checkpoint)

    with monkeypatch.context() as patch:
        patch.setattr(SummaryJob, "reduce", stop_at_the_second_point)
        with pytest.raises(KeyboardInterrupt):
            summary(123).run(store, workers=1, shard_size=10)
    assert gd.status(store).finished_shards == 3

    with Client(cluster.address) as client, get_task_stream(client) as tasks:
        merged = summary(123).run(store)
    xr.testing.assert_equal(merged, summary(123).run(workers=1))
    assert any(task["key"][0].startswith("merge") for task in tasks.data)
    assert gd.verify(store).faults == ()

    rates = np.where(np.arange(100) == 37, -1, 0.1)
    failing = gd.Ensemble(DECAY, times=[5], replicates=100, parameters={"k": rates}, keep="summary")
    with pytest.raises(gd.Error, match="replicate 37"):
        failing.run(client=cluster.address, shard_size=5)
