"""Kills clients, workers and schedulers at random, and holds each store to a clean run.

    python benchmarks/soak.py --kills 200

Two clients fill each store at once, one on a cluster and one on its own threads, and one of them
extends it. After every kill, plain xarray must show nothing but correct replicates.
The stores take turns: replicates; a summary, which must show that of the first replicates; and a
fit, whose replicates are its chains.
"""

import argparse
import random
import shutil
import tempfile
import time
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import xarray as xr
from loopback import Loopback, Process, wait_until

import gillespie_dask as gd
from gillespie_dask.reducers.summaries import replicates_in

MODEL = Path(__file__).parents[1] / "examples/seir.yaml"
SCHOOL = MODEL.with_name("school") / "flu.yaml", MODEL.with_name("school") / "early.csv"
PRIORS = {"beta": "uniform(1, 4)", "gamma": "uniform(0.1, 1)"}
CHAINS, DRAWS, PARTICLES = 3, 200, 200
VICTIMS = {"cluster client": 3, "local client": 3, "worker": 3, "scheduler": 1}
_FINISHED = (0, 3)  # a fit that cannot be trusted must be the same fit too
_LONGEST_DELAY_SECONDS = 0.3


class Soak:
    def __init__(self, processes: Loopback, seed: int, replicates: int, keeps: list[str]) -> None:
        self.keeps = keeps
        self.processes, self.random, self.replicates = processes, random.Random(seed), replicates
        self.store = processes.folder / "soak.zarr"
        self.kills, self.kills_in, self.stores = Counter[str](), Counter[str](), 0
        self.clients: dict[str, Process] = {}
        self._start_cluster()

    def run(self, kills: int) -> None:
        while self.kills.total() < kills:
            self._begin_store()
            while self.kills.total() < kills and self._wait_for_work():
                self._kill(*self.random.choices(list(VICTIMS), list(VICTIMS.values())))
                self._check_what_shows()
            self._finish_store()

    def _start_cluster(self) -> None:
        self.scheduler = self.processes.scheduler()
        self.workers = [self.processes.worker() for _ in range(2)]

    def _begin_store(self) -> None:
        self.seed, self.shard_size = self.random.getrandbits(32), self.random.randint(10, 40)
        self.keep = self.keeps[self.stores % len(self.keeps)]
        self.rows = CHAINS if self.keep == "fit" else self.replicates
        sizes = [self.rows, self.random.randint(self.rows // 2, self.rows)]
        self.random.shuffle(sizes)
        self.sizes = dict(zip(("cluster client", "local client"), sizes, strict=True))
        self.clean = cache(self._run_clean)
        for name in self.sizes:
            self._start_client(name)

    def _run_clean(self, replicates: int) -> xr.Dataset:
        if self.keep == "fit":  # as plain xarray shows it
            filters = gd.Filter(gd.load(SCHOOL[0]), SCHOOL[1], particles=PARTICLES, seed=self.seed)
            posterior = gd.Fit(filters, PRIORS, draws=DRAWS, chains=replicates).run(workers=1)
            return posterior.reset_coords().rename(chain="replicate")
        return gd.Ensemble(
            gd.load(MODEL),
            times=np.arange(11) * 20,
            replicates=replicates,
            seed=self.seed,
            sweep={"beta": [0.2, 0.3]},
            keep=self.keep,
        ).run(workers=1)

    def _start_client(self, name: str) -> None:
        where = ("--scheduler", self.processes.address)
        self.clients[name] = self.processes.command(
            *self._job(self.sizes[name]),
            *("--seed", self.seed),
            *(where if name == "cluster client" else ("--workers", 1)),
        )

    def _job(self, rows: int) -> tuple[object, ...]:
        if self.keep == "fit":
            return (
                *("fit", *SCHOOL, self.store, "--chains", rows, "--draws", DRAWS),
                *("--particles", PARTICLES, *(f"--prior={n}={text}" for n, text in PRIORS.items())),
            )
        return (
            *("run", MODEL, self.store, "--t-end", 200, "--points", 11, "--sweep", "beta=0.2,0.3"),
            *("--replicates", rows, "--shard-size", self.shard_size, "--keep", self.keep),
        )

    def _progress(self) -> int:
        saved = [*self.store.glob("gillespie/state"), *self.store.glob("gillespie/chains/*")]
        commits = sum(path.stat().st_mtime_ns for path in saved)
        return commits + len(list(self.store.glob("gillespie/done/*"))) + self.store.exists()

    def _running(self) -> bool:
        for client in self.clients.values():
            assert client.poll() in (None, *_FINISHED), self.processes.output(client)
        return any(client.poll() is None for client in self.clients.values())

    def _wait_for_work(self) -> bool:
        """Wait until the store is being created or written to, and a random while longer."""
        before = self._progress()
        wait_until(lambda: self._progress() > before or not self._running())
        time.sleep(self.random.random() ** 2 * _LONGEST_DELAY_SECONDS)
        return self._running()

    def _kill(self, victim: str) -> None:
        client = self.clients.get(victim, self.clients["cluster client"])
        if client.poll() is not None or not self._is_at_work(victim, client):
            return
        self.kills[victim] += 1
        self.kills_in[self.keep] += 1
        if victim == "worker":
            self.processes.kill(self.workers.pop(0))
            self.workers.append(self.processes.worker())
        elif victim == "scheduler":
            self.processes.kill(self.scheduler)
            code, said = self.processes.finish(client)
            assert code in _FINISHED or "lost the connection to the Dask scheduler" in said, said
            for worker in self.workers:
                self.processes.kill(worker)
            self._start_cluster()
            self._start_client("cluster client")
        else:
            self.processes.kill(client)
            self._start_client(victim)

    def _is_at_work(self, victim: str, client: Process) -> bool:
        """To kill a cluster that has been given nothing would prove nothing."""
        if victim in self.clients:
            return True
        working = "Run out-of-band function 'check'" in self.processes.output(self.workers[0])
        return working and "Dask dashboard" in self.processes.output(client)

    def _check_what_shows(self) -> int:
        if not (self.store / "zarr.json").exists():
            return 0
        shown = xr.open_zarr(self.store, chunks=None).load()
        if self.keep == "summary":
            return min(self._check_summary(array) for array in shown.data_vars.values())
        length = shown.sizes["replicate"]
        stored = self.clean(self.rows).drop_vars("seed_checksum")  # which only `gd.open` adds
        xr.testing.assert_equal(shown, stored.isel(replicate=slice(length)))
        return length

    def _check_summary(self, array: xr.DataArray) -> int:
        array = array if array.dtype.kind in "if" else array.astype(object)
        if length := replicates_in(array.to_numpy()):
            xr.testing.assert_equal(array, self.clean(length)[array.name])
        return length

    def _finish_store(self) -> None:
        wait_until(lambda: not self._running())
        assert self._check_what_shows() == self.rows
        assert gd.status(self.store).complete
        report = gd.verify(self.store, workers=1)
        assert report.ok, report.faults
        self.stores += 1
        kills = self.kills.total()
        print(f"store {self.stores} of {self.keep} equals a clean run; {kills} kills", flush=True)
        # A task of a killed client may still be writing here, so the next store goes elsewhere.
        shutil.rmtree(self.store, ignore_errors=True)
        self.store = self.store.with_name(f"soak-{self.stores}.zarr")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--replicates", type=int, default=12_000, help="in each store")
    kinds = ["replicates", "summary", "fit"]
    parser.add_argument("--keep", nargs="+", choices=kinds, default=kinds, help="in turn")
    options, start = parser.parse_args(), time.monotonic()
    with tempfile.TemporaryDirectory() as folder, Loopback(Path(folder)) as processes:
        soak = Soak(processes, options.seed, options.replicates, options.keep)
        soak.run(options.kills)
    print(f"{soak.kills.total()} kills in {time.monotonic() - start:.0f} s: {dict(soak.kills)}")
    print(f"in {soak.stores} stores: {dict(soak.kills_in)}")


if __name__ == "__main__":
    main()
