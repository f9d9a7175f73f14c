"""Kills clients, workers and schedulers at random, and holds each store to a clean run.

    python benchmarks/soak.py --kills 1000 --processes 4

Two clients fill each store at once, one on a cluster and one on its own threads, and one of them
extends it. After every kill, plain xarray must show nothing but correct values.
Each kind of job in `faults/jobs.py` gets an equal share of the kills. The seed chooses the jobs'
numbers and the victims, but the moments also depend on the machine.
"""

import argparse
import random
import shutil
import sys
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from faults.jobs import FINISHED, KINDS, Job, last_write
from faults.trials import run_trials
from loopback import Loopback, Process, wait_until

VICTIMS = {"cluster client": 3, "local client": 3, "worker": 3, "scheduler": 1}  # with weights
_LONGEST_DELAY_SECONDS = 0.3
_MOST_KILLS_IN_A_BOUT = 15


@dataclass
class Tally:
    """The kills by victim, and the stores that were finished and found equal."""

    kills: Counter[str] = field(default_factory=Counter)
    stores: int = 0


@dataclass(frozen=True)
class Bout:
    """Some kills in jobs of one kind, on a cluster of their own."""

    kind: str
    kills: int
    seed: int

    def __str__(self) -> str:
        return f"{self.kills} kills in {self.kind}, with seed {self.seed}"

    def run(self, folder: Path) -> Tally:
        with Loopback(folder) as processes:
            return Soak(processes, self).run()


class Soak:
    """Fills one store after another, until a bout has had all its kills."""

    def __init__(self, processes: Loopback, bout: Bout) -> None:
        self.processes = processes
        self.bout = bout
        self.random = random.Random(bout.seed)
        self.tally = Tally()
        self.clients: dict[str, Process] = {}

    def run(self) -> Tally:
        self._start_cluster()
        while self._has_kills_left():
            self._begin_store()
            while self._has_kills_left() and self._wait_for_work():
                self._kill_one()
                self.job.check_unfinished(self.store)
            self._finish_store()
        return self.tally

    def _has_kills_left(self) -> bool:
        return self.tally.kills.total() < self.bout.kills

    def _start_cluster(self) -> None:
        self.scheduler = self.processes.scheduler()
        self.workers = [self.processes.worker() for _ in range(2)]

    def _begin_store(self) -> None:
        kind = KINDS[self.bout.kind]
        if kind.shard_size:
            shard_size = self.random.randint(kind.shard_size // 2, kind.shard_size * 3 // 2)
            kind = replace(kind, shard_size=shard_size)
        # A task of a killed client may still be writing to the last store, so this goes elsewhere.
        folder = self.processes.folder / f"store-{self.tally.stores}"
        self.job = Job(kind, self.random.getrandbits(32), folder)
        self.store = folder / "soak.zarr"
        fewer = self.random.randint(kind.rows // 2, kind.rows) if kind.extends else kind.rows
        sizes = self.random.sample([kind.rows, fewer], 2)
        self.sizes = dict(zip(("cluster client", "local client"), sizes, strict=True))
        for name in self.sizes:
            self._start_client(name)

    def _start_client(self, name: str) -> None:
        on_cluster = name == "cluster client"
        where = ("--scheduler", self.processes.address) if on_cluster else ("--workers", 1)
        arguments = self.job.arguments(self.store, self.sizes[name])
        self.clients[name] = self.processes.command(*arguments, *where)

    def _progress(self) -> int:
        return self.store.exists() + last_write(self.store)

    def _running(self) -> bool:
        for client in self.clients.values():
            assert client.poll() in (None, *FINISHED), self.processes.output(client)
        return any(client.poll() is None for client in self.clients.values())

    def _wait_for_work(self) -> bool:
        """Wait until the store is being created or written to, and a random while longer."""
        before = self._progress()
        wait_until(lambda: self._progress() > before or not self._running())
        time.sleep(self.random.random() ** 2 * _LONGEST_DELAY_SECONDS)
        return self._running()

    def _kill_one(self) -> None:
        """Kill a process if it is at work, and start another in its place."""
        (victim,) = self.random.choices(list(VICTIMS), list(VICTIMS.values()))
        client = self.clients.get(victim, self.clients["cluster client"])
        if client.poll() is not None or not self._is_at_work(victim, client):
            return
        self.tally.kills[victim] += 1
        if victim == "worker":
            self.processes.kill(self.workers.pop(0))
            self.workers.append(self.processes.worker())
        elif victim == "scheduler":
            self.processes.kill(self.scheduler)
            code, said = self.processes.finish(client)
            assert code in FINISHED or "lost the connection to the Dask scheduler" in said, said
            for worker in self.workers:
                self.processes.kill(worker)
            self._start_cluster()
            self._start_client("cluster client")
        else:
            self.processes.kill(client)
            self._start_client(victim)

    def _is_at_work(self, victim: str, client: Process) -> bool:
        """Return False for a cluster that has been given nothing, whose death proves nothing."""
        if victim in self.clients:
            return True
        working = "Run out-of-band function 'check'" in self.processes.output(self.workers[0])
        return working and "Dask dashboard" in self.processes.output(client)

    def _finish_store(self) -> None:
        while self._wait_for_work():  # only a job that has stalled runs out of time
            pass
        self.job.check_finished(self.store)
        self.tally.stores += 1
        shutil.rmtree(self.store.parent, ignore_errors=True)


def plan(kinds: list[str], kills: int, seed: int) -> list[Bout]:
    """Share the kills equally among the kinds, in bouts that take turns."""
    seeds = random.Random(seed)
    left = Counter(kinds[number % len(kinds)] for number in range(kills))
    bouts = []
    while left:
        turn = Counter({kind: min(count, _MOST_KILLS_IN_A_BOUT) for kind, count in left.items()})
        bouts += [Bout(kind, count, seeds.getrandbits(32)) for kind, count in turn.items()]
        left -= turn
    return bouts


def print_table(tallies: dict[Bout, Tally]) -> None:
    """Print the stores and the kills of each kind, as a Markdown table."""
    rows: dict[str, Counter[str]] = {}
    for bout, tally in tallies.items():
        rows.setdefault(bout.kind, Counter()).update(tally.kills, stores=tally.stores)
    rows["all"] = sum(rows.values(), Counter())
    columns = ["stores", *VICTIMS]
    print("| job |", " | ".join(columns), "|")
    print("|---" * (1 + len(columns)) + "|")
    for kind, counts in rows.items():
        print(f"| {kind} |", " | ".join(str(counts[column]) for column in columns), "|")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--kills", type=int, default=1000, help="in all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument(
        "--processes", type=int, default=1, help="soaks side by side; each keeps 2 to 3 cores busy"
    )
    options = parser.parse_args()
    start = time.monotonic()
    bouts = plan(options.kinds, options.kills, options.seed)
    tallies = run_trials(bouts, options.processes)
    print_table(tallies)
    kills = sum(tally.kills.total() for tally in tallies.values())
    print(f"{kills} kills in {time.monotonic() - start:.0f} s")
    if len(tallies) < len(bouts):
        sys.exit(f"{len(bouts) - len(tallies)} of {len(bouts)} bouts failed, and are not counted")


if __name__ == "__main__":
    main()
