"""How a store and a cluster scale: time and memory by replicates and by shards, and unit costs.

    python benchmarks/scale.py [replicates] [shards] [costs] [--folder FOLDER]

It needs about 3 GB and a million inodes in FOLDER. Each run is a fresh process.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from loopback import Loopback, Process

import gillespie_dask as gd
from gillespie_dask.storage.arrays import Array
from gillespie_dask.storage.locations import files_at

SEIR_SMALL = """
species: {S: 195, E: 3, I: 2, R: 0}
parameters: {beta: 0.3, sigma: 0.2, gamma: 0.1, N: 200}
reactions:
  infection: S -> E @ beta * S * I / N
  progression: E -> I @ sigma * E
  recovery: I -> R @ gamma * I
"""


class Bench:
    def __init__(self, processes: Loopback) -> None:
        self.processes, self.store = processes, processes.folder / "scale.zarr"
        self.model = processes.folder / "seir_small.yaml"
        self.model.write_text(SEIR_SMALL, encoding="utf-8")
        self._ensemble(100).run()  # so that no run below compiles

    def replicates(self) -> None:
        for replicates in (10**6, 10**7):
            seconds, (memory,) = self._run("--replicates", replicates)
            size = sum(path.stat().st_size for path in self.store.rglob("*") if path.is_file())
            print(
                f"{replicates:,} replicates: {seconds:.1f} s, peak {memory:.0f} MB, "
                f"{gd.status(self.store).shards:,} shards, {size / 1e6:,.0f} MB stored, "
                f"resume {self._resume():.1f} s"
            )

    def shards(self) -> None:
        for shards in (10**4, 10**5):
            scheduler = self.processes.scheduler()
            workers = [self.processes.joined(self.processes.worker()) for _ in range(2)]
            options = ("--shard-size", 1, "--scheduler", self.processes.address)
            seconds, memory = self._run("--replicates", shards, *options, beside=[scheduler])
            for process in (*workers, scheduler):
                self.processes.kill(process)
            print(
                f"{shards:,} shards on 2 workers: {seconds:.0f} s, client {memory[0]:.0f} MB, "
                f"scheduler {memory[1]:.0f} MB, resume {self._resume():.1f} s"
            )

    def costs(self) -> None:
        self._cost_per_replicate()
        self._cost_per_chunk()
        self._cost_per_task()

    def _cost_per_replicate(self, replicates: int = 10**6) -> None:
        self._ensemble(10).run(self.processes.folder / "warm.zarr")
        shutil.rmtree(self.store, ignore_errors=True)
        for name, store in (("in memory", None), ("to a store", self.store)):
            start = time.process_time()
            self._ensemble(replicates).run(store, workers=1)
            print(f"CPU per replicate {name}: {_since(start) / replicates * 1e6:.2f} µs")

    def _cost_per_chunk(self, chunks: int = 100) -> None:
        counts = self._ensemble(5160).run().counts.to_numpy()
        files = files_at(self.processes.folder / "chunks")
        for values in (counts[:1], counts):
            dims = ("replicate", "time", "species")
            array = Array("counts", dims, values.shape, values.shape, values.dtype, {})
            start, wall = time.process_time(), time.perf_counter()
            for chunk in range(chunks):
                array.write(files, (chunk * len(values), 0, 0), values)
            print(
                f"a chunk of {values.nbytes:,} bytes: {_since(start) / chunks * 1e3:.2f} ms CPU, "
                f"{(time.perf_counter() - wall) / chunks * 1e3:.2f} ms wall"
            )

    def _cost_per_task(self) -> None:
        """Runs so short that each shard is a task, less the cost of runs of one shard."""
        from distributed import Client

        started = self.processes.scheduler(), self.processes.joined(self.processes.worker())
        scheduler = psutil.Process(started[0].pid)
        with Client(self.processes.address) as client:

            def cost(shards: int) -> np.ndarray:
                before = time.process_time(), sum(scheduler.cpu_times()[:2])
                for _ in range(20):
                    self._ensemble(shards).run(client=client, shard_size=1)
                return np.subtract((time.process_time(), sum(scheduler.cpu_times()[:2])), before)

            cost(1)
            ours, schedulers = (cost(61) - cost(1)) / (20 * 60) * 1e3
        for process in started:
            self.processes.kill(process)
        print(f"CPU per task: client {ours:.2f} ms, scheduler {schedulers:.2f} ms")

    def _ensemble(self, replicates: int) -> gd.Ensemble:
        times = np.linspace(0, 200, 101)
        return gd.Ensemble(gd.load(self.model), times=times, replicates=replicates, seed=1)

    def _run(self, *options: object, beside: list[Process] | None = None) -> tuple[float, list]:
        shutil.rmtree(self.store, ignore_errors=True)
        command = ("run", self.model, self.store, "--t-end", 200, "--seed", 1, *options)
        return self._measure(command, beside or [])

    def _resume(self) -> float:
        return self._measure(("resume", self.store), [])[0]

    def _measure(self, command: tuple, beside: list[Process]) -> tuple[float, list]:
        """Wall time, and the peak resident MB of the command and of the processes beside it."""
        start, client = time.perf_counter(), self.processes.command(*command)
        watched = [psutil.Process(process.pid) for process in (client, *beside)]
        peaks = np.zeros(len(watched))
        while client.poll() is None:
            peaks = np.maximum(peaks, [process.memory_info().rss for process in watched])
            time.sleep(0.02)
        assert client.returncode == 0, self.processes.output(client)
        seconds = time.perf_counter() - start
        assert gd.status(self.store).complete
        return seconds, list(peaks / 1e6)


def _since(start: float) -> float:
    return time.process_time() - start


def main() -> None:
    parts = ("replicates", "shards", "costs")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, help="by default, all")
    parser.add_argument("--folder", help="by default, the system's temporary folder")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"unknown part {unknown.pop()}; choose from {', '.join(parts)}")
    with (
        tempfile.TemporaryDirectory(dir=options.folder) as folder,
        Loopback(Path(folder).absolute()) as processes,
    ):
        bench = Bench(processes)
        for part in options.parts:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
