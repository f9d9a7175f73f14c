"""Does what each extra is for. `.ci/run` calls it where only that extra is installed.

python .ci/extras.py                 lists the extras
python .ci/extras.py NAME PYTHON     checks one, in the working folder; PYTHON has moto
"""

import argparse
import os
import runpy
import signal
import subprocess
import sys
import tomllib
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gillespie_dask as gd

ROOT = Path(__file__).resolve().parents[1]
FOR_DEVELOPERS = ("all", "test", "lint", "docs", "benchmark")
DECAY = gd.Model(species={"A": 50}, parameters={"k": 0.1}, reactions={"decay": "A -> @ k * A"})


def decays(model: gd.Model, replicates: int = 6, **where: Any) -> list[Any]:
    ensemble = gd.Ensemble(model, times=[0, 5], replicates=replicates, seed=1)
    return list(ensemble.run(engine="numpy", shard_size=4, **where).counts.values.ravel())


@contextmanager
def started(*command: str | Path, **options: Any) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, text=True, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def check_sbml() -> None:
    DECAY.save("decay.xml")
    assert decays(gd.load("decay.xml")) == decays(DECAY)


def check_antimony() -> None:
    Path("decay.ant").write_text("decay: A => ; k * A\nA = 50; k = 0.1\n", encoding="utf-8")
    assert decays(gd.load("decay.ant")) == decays(DECAY)


def check_op_system() -> None:
    import op_system

    transition = {"name": "decay", "from": "A", "to": "B", "rate": "k"}
    spec = {"kind": "transitions", "state": ["A", "B"], "transitions": [transition]}
    inputs = gd.from_op_system(
        op_system.compile_spec(spec), parameters={"k": 0.1}, initial={"A": 50, "B": 0}
    )
    assert decays(inputs["model"])[::2] == decays(DECAY)


def check_arviz() -> None:
    import arviz
    import pandas as pd

    model = gd.Model(**DECAY.to_dict() | {"observations": {"seen": "poisson(A + 1)"}})
    filters = gd.Filter(model, pd.DataFrame({"time": [5], "seen": [30]}), particles=5, seed=1)
    priors = {"k": "uniform(0.05, 0.2)", "A": "poisson(50)"}
    posterior = gd.Fit(filters, priors, draws=40).run("fit.zarr", engine="numpy")
    assert set(arviz.summary(posterior).index) == set(priors)
    for plot in (arviz.plot_trace, arviz.plot_pair, arviz.plot_forest):
        plot(posterior)


def check_s3() -> None:
    import s3fs

    from gillespie_dask.storage.locations import files_at

    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    script = ROOT / "tests/scheduling/s3_server.py"
    with started(sys.argv[2], script, ".", stdout=subprocess.PIPE) as server:
        endpoint = server.stdout.readline().strip()
        assert endpoint.startswith("http://127.0.0.1:"), endpoint
        options = {"endpoint_url": endpoint, "key": "dummy-key", "secret": "dummy-secret"}
        s3fs.S3FileSystem(**options).mkdir("bucket")
        for size in (6, 10):
            stored = decays(DECAY, size, store="s3://bucket/store", storage_options=options)
            assert stored == decays(DECAY, size)

        # A write that another has overtaken must be refused, and tried again on what that wrote.
        files = files_at("s3://bucket/race", options)
        files.write("key", b"old")

        def append(content: bytes) -> bytes:
            if content == b"old":
                files.write("key", b"rival")
            return content + b" and mine"

        files.update("key", append)
        assert files.read("key") == b"rival and mine"


def check_cluster() -> None:
    """Starts the Slurm recipe's cluster on loopback, and runs one job's script without Slurm."""
    from distributed import Client

    make_cluster = runpy.run_path(str(ROOT / "deploy/slurm.py"))["make_cluster"]
    job = {"cores": 1, "memory": "2GB", "minutes": 10, "queue": None, "account": None}
    with (
        make_cluster(argparse.Namespace(interface="lo", **job)) as cluster,
        Client(cluster) as client,
        started("bash", "-c", cluster.job_script()),
    ):
        assert cluster.scheduler_address.startswith("tls://127.0.0.1:")
        client.wait_for_workers(1, timeout=120)
        decays(DECAY, store="store", client=client)
        with urllib.request.urlopen(cluster.dashboard_link) as page:
            assert b"Bokeh.embed" in page.read()
    assert decays(DECAY, store="store") == decays(DECAY)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        globals()[f"check_{sys.argv[1].replace('-', '_')}"]()
    else:
        project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        print(*(name for name in project["optional-dependencies"] if name not in FOR_DEVELOPERS))
