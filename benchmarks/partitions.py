"""Cuts a worker, the client or the scheduler off from a cluster, and brings it back.

    python benchmarks/partitions.py --processes 4

Each case has four hosts, which talk through TLS as `deploy/` sets it up, with Dask's default
time-outs. The cut comes while a job is being stored, and is silent: packets just vanish. All hosts
keep the store, so one that is cut off goes on writing. The store must end equal to a clean run.
"""

import argparse
import itertools
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from faults.jobs import FINISHED, KINDS, Job, last_write
from faults.needs import REPOSITORY, call, require
from faults.network import Network
from faults.trials import run_trials
from loopback import Loopback, Process, wait_until

import gillespie_dask as gd

WORKERS = ("worker", "other-worker")
VICTIMS = ("worker", "client", "scheduler")
# One of each kind of store, then another likelihood, and a model with variables.
USUAL_KINDS = ["replicates", "summary", "filter", "fit", "maximum", "snapshots", "hybrid"]
BRIEFLY_CUT_KINDS = ["replicates", "fit"]
# A summary is first saved after two seconds, and must then still have work left.
_LARGER = {"summary": replace(KINDS["summary"], rows=100_000, shard_size=500)}
_BRIEF_SECONDS = 10  # a third of Dask's time-out
_NO_DASHBOARD = ("--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Cluster:
    """A scheduler and two workers on their hosts, and the clients that are started on a fourth."""

    def __init__(self, network: Network, processes: Loopback) -> None:
        self.network = network
        self.processes = processes
        self.address = f"tls://{network.address('scheduler')}:8786"
        self._settings = _make_certificates(processes.folder / "certs")
        listening = ("--protocol", "tls", "--host", network.address("scheduler"))
        self.scheduler = self._start("scheduler", "dask", "scheduler", *listening, *_NO_DASHBOARD)
        wait_until(lambda: self.address in processes.output(self.scheduler))
        self.workers = {host: self._start_worker(host) for host in WORKERS}
        for worker in self.workers.values():
            processes.joined(worker)

    def start_client(self, arguments: list[str]) -> Process:
        return self._start("client", "gillespie_dask", *arguments, "--scheduler", self.address)

    def has_dropped(self, host: str) -> bool:
        """Return True if the scheduler has given up on a host's worker."""
        address = f"tls://{self.network.address(host)}:"
        lines = self.processes.output(self.scheduler).splitlines()
        return any("Remove worker" in line and address in line for line in lines)

    def supervise_until(self, condition: Callable[[], bool]) -> None:
        """Wait, and restart any worker that exits, as Compose and Kubernetes would.

        A worker of Dask exits once it has lost its scheduler.
        """

        def restart_and_look() -> bool:
            for host, worker in self.workers.items():
                if worker.poll() is not None:
                    self.workers[host] = self._start_worker(host)
            return condition()

        wait_until(restart_and_look)

    def _start_worker(self, host: str) -> Process:
        options = ("--interface", "eth0", "--nthreads", 1, "--no-nanny", *_NO_DASHBOARD)
        return self._start(host, "dask", "worker", self.address, *options)

    def _start(self, host: str, module: str, *arguments: object) -> Process:
        settings = {"DASK_CONFIG": str(self._settings)}
        return self.processes.python(
            "-m", module, *arguments, env=settings, launcher=self.network.on(host)
        )


def _make_certificates(folder: Path) -> Path:
    """Make the certificates as the manual says, and return the file of settings that uses them."""
    call("sh", "-c", 'sh deploy/make-certificates.sh "$0" 2>&1', folder, quiet=True)
    settings = (REPOSITORY / "deploy/dask.yaml").read_text().replace("/certs", str(folder))
    (folder / "dask.yaml").write_text(settings)
    return folder / "dask.yaml"


@dataclass(frozen=True)
class Case:
    """One cut, in one kind of job."""

    kind: str
    victim: str
    is_brief: bool = False

    def __str__(self) -> str:
        return f"{self.kind}, with the {self.victim} cut off{' briefly' if self.is_brief else ''}"

    def run(self, folder: Path) -> str:
        job = Job(_LARGER.get(self.kind, KINDS[self.kind]), seed=1, folder=folder)
        hosts = ["scheduler", "client", *WORKERS]
        with Network(hosts) as network, Loopback(folder) as processes:
            partition = Partition(Cluster(network, processes), job, self.victim)
            if self.is_brief:
                outcome = partition.ride_out()
            elif self.victim == "worker":
                outcome = partition.go_on_without_the_worker()
            else:
                outcome = partition.fail_and_resume()
        job.check_finished(partition.store)
        return outcome


class Partition:
    """Starts a job and cuts a host off. Each method then sees it to its end, and tells how."""

    def __init__(self, cluster: Cluster, job: Job, victim: str) -> None:
        self.cluster = cluster
        self.job = job
        self.victim = victim
        self.store = cluster.processes.folder / "cut.zarr"
        self.client = cluster.start_client(job.arguments(self.store))
        wait_until(lambda: last_write(self.store) or self._client_has_ended())
        cluster.network.cut_off(victim)
        self._cut_at = time.monotonic()
        assert not self._client_has_ended(), f"it ended before the cut:\n{self._client_output()}"
        assert not gd.status(self.store).complete, "the job was finished before the cut"

    def ride_out(self) -> str:
        """A brief cut must cost nothing but time."""
        time.sleep(_BRIEF_SECONDS)
        assert not self._client_has_ended(), f"the cut held up nothing:\n{self._client_output()}"
        self.cluster.network.bring_back(self.victim)
        self._finish()
        assert not any(map(self.cluster.has_dropped, WORKERS)), "a worker was dropped"
        return "went on, and lost no worker"

    def go_on_without_the_worker(self) -> str:
        """The run must go on while the worker is away, and the worker must be able to return."""
        cluster = self.cluster
        cut_worker = cluster.workers[self.victim]
        wait_until(lambda: cluster.has_dropped(self.victim) or self._client_has_ended())
        assert cluster.has_dropped(self.victim), f"it ended early:\n{self._client_output()}"
        before = last_write(self.store)
        wait_until(lambda: last_write(self.store) > before or self._client_has_ended())
        seconds = time.monotonic() - self._cut_at
        self.job.check_unfinished(self.store)
        cluster.network.bring_back(self.victim)
        cluster.supervise_until(lambda: cluster.workers[self.victim] is not cut_worker)
        cluster.processes.joined(cluster.workers[self.victim])
        self._finish()
        return f"went on after {seconds:.0f} s"

    def fail_and_resume(self) -> str:
        """The client must end with an error that says what to do, and doing that must work."""
        status, said = self.cluster.processes.finish(self.client)
        seconds = time.monotonic() - self._cut_at
        assert status == 1, said
        assert "lost the connection to the Dask scheduler" in said, said
        assert "Traceback" not in said, said
        self.job.check_unfinished(self.store)
        self.cluster.network.bring_back(self.victim)
        self.client = self.cluster.start_client(self.job.arguments(self.store))
        self._finish()
        return f"an error after {seconds:.0f} s; the same command finished"

    def _finish(self) -> None:
        self.cluster.supervise_until(self._client_has_ended)
        assert self.client.returncode in FINISHED, self._client_output()
        assert "Traceback" not in self._client_output(), self._client_output()

    def _client_has_ended(self) -> bool:
        return self.client.poll() is not None

    def _client_output(self) -> str:
        return self.cluster.processes.output(self.client)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=USUAL_KINDS)
    parser.add_argument("--victims", nargs="+", choices=VICTIMS, default=VICTIMS)
    parser.add_argument("--processes", type=int, default=4, help="cases side by side")
    options = parser.parse_args()
    require({"ip": "Debian's iproute2", "openssl": "Debian's openssl"}, root=True)
    start = time.monotonic()
    cases = list(itertools.starmap(Case, itertools.product(options.kinds, options.victims)))
    cases += [replace(case, is_brief=True) for case in cases if case.kind in BRIEFLY_CUT_KINDS]
    outcomes = run_trials(cases, options.processes)
    for case in cases:
        print(f"{case}: {outcomes.get(case, 'FAILED')}")
    print(f"{len(outcomes)} of {len(cases)} equal a clean run, in {time.monotonic() - start:.0f} s")
    sys.exit(len(outcomes) < len(cases))


if __name__ == "__main__":
    main()
