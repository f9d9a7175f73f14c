import gc
import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import gillespie_dask as gd

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    # One kernel cache for the whole run and its child processes, apart from the user's own.
    os.environ.setdefault("GILLESPIE_DASK_CACHE", str(config.rootpath / ".pytest_cache/kernels"))
    os.environ.setdefault("MPLBACKEND", "agg")
    # Compiling leaves millions of objects, which every full collection would go through again.
    gc.set_threshold(20_000, 10, 20)


@pytest.fixture(autouse=True)
def _closing_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[1] / "examples"


@pytest.fixture(scope="session")
def seir(examples):
    return gd.load(examples / "seir.yaml")


@pytest.fixture(params=["numpy", "compiled"])
def engine(request):
    return request.param
