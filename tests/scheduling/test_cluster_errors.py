"""A model's fault on a worker reaches the user as it would with no cluster."""

import pytest

# The order of the imports decides whether Dask pickles an error with the errors that led to it.
SCRIPT = """
import sys
import pandas as pd
import gillespie_dask as gd
import distributed

model = gd.Model(
    species={"A": 30},
    parameters={"k": 0.1},
    reactions={"decay": "A -> 0 @ (k - 0.05) * (0.5 - k) * A"},
    observations={"y": "poisson(A + 1)"},
)
data = gd.Filter(model, pd.DataFrame({"time": [1, 2], "y": [25, 22]}), particles=8)
fit = gd.Fit(data, {"k": "normal(0.2, 0.3)"}, draws=30, seed=1)
ensemble = gd.Ensemble(model, times=[1], replicates=10, sweep={"k": [0.1, 0.9]})
for job, options in ((fit, {}), (ensemble, {"shard_size": 10})):
    try:
        job.run(client=sys.argv[1], **options)
    except gd.Error as error:
        print(type(job).__name__, "says", repr(str(error)))
"""


@pytest.mark.slow
def test_a_fault_comes_back_whatever_was_imported_first(cluster):
    start = "import gillespie_dask, dask.__main__; dask.__main__.main()"
    loopback = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    cluster.joined(cluster.python("-c", start, "worker", cluster.address, "--no-nanny", *loopback))
    code, said = cluster.finish(cluster.python("-c", SCRIPT, cluster.address))
    assert code == 0, said
    for kind in ("Fit", "Ensemble"):
        (line,) = [line for line in said.splitlines() if line.startswith(f"{kind} says")]
        assert "decay" in line
