"""Runs a gillespie-dask command on workers that Slurm starts, and replaces as their time ends.

    python deploy/slurm.py --interface ib0 --jobs 20 -- run model.yaml /scratch/me/out.zarr \
        --t-end 200 --replicates 1e8 --seed 1

The store, the Python environment and the working folder must be on a shared file system.
`slurm.sbatch` puts this script itself in a job that outlives its own limit.
"""

import argparse
import ipaddress
import os
import signal
import sys

from dask.utils import parse_timedelta
from dask_jobqueue import SLURMCluster
from distributed import Client, Security
from distributed.utils import get_ip_interface

from gillespie_dask.cli.main import main as gillespie_dask


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--interface", required=True, help="the cluster's private network")
    parser.add_argument("--jobs", type=int, default=10, help="the most worker jobs at once")
    parser.add_argument("--cores", type=int, default=8, help="for each job")
    parser.add_argument("--memory", default="4GB", help="for each job")
    parser.add_argument("--minutes", type=int, default=60, help="each job's wall-time limit")
    parser.add_argument("--queue")
    parser.add_argument("--account")
    parser.add_argument("command", nargs="+", help="run, resume or verify, with its arguments")
    options = parser.parse_args()
    # A scheduler executes whatever it is sent.
    try:
        address = ipaddress.ip_address(get_ip_interface(options.interface))
    except ValueError as error:
        parser.error(str(error))
    if address.is_global:
        parser.error(f"{options.interface} has the public address {address}; choose a private one")
    if os.getuid() == 0:
        parser.error("run this as a user other than root")
    return options


def make_cluster(options: argparse.Namespace) -> SLURMCluster:
    limit = parse_timedelta(f"{options.minutes}m")
    return SLURMCluster(
        queue=options.queue,
        account=options.account,
        cores=options.cores,
        processes=1,  # kernels release the GIL, so threads fill the job
        memory=options.memory,
        walltime=str(options.minutes),
        interface=options.interface,
        security=Security.temporary(),
        shared_temp_directory=os.getcwd(),  # for the keys, which only their owner can read
        scheduler_options={"dashboard_address": "127.0.0.1:0"},  # reach it with ssh -L
        # Workers leave before Slurm kills them, and not all at once.
        worker_extra_args=[
            *("--lifetime", f"{0.8 * limit:.0f}s", "--lifetime-stagger", f"{0.05 * limit:.0f}s"),
            *("--no-dashboard", "--dashboard-address", "127.0.0.1:0"),
        ],
        log_directory="slurm-logs",
    )


def main() -> None:
    options = parse_arguments()
    # Leave by way of the `with` below, which cancels the jobs.
    for ending in (signal.SIGTERM, signal.SIGINT):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    with make_cluster(options) as cluster, Client(cluster):
        cluster.adapt(minimum=0, maximum_jobs=options.jobs)
        gillespie_dask(options.command)


if __name__ == "__main__":
    main()
