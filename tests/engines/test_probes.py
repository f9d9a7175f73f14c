"""Runs a file of small models with known answers, named by GILLESPIE_DASK_PROBES."""

import os
from pathlib import Path

import numpy as np
import pytest
from ruamel.yaml import YAML
from ways import every_way, mean_agrees, run, variance_agrees

import gillespie_dask as gd

pytestmark = pytest.mark.slow

FILE = os.environ.get("GILLESPIE_DASK_PROBES")
GROUPS = YAML(typ="safe", pure=True).load(Path(FILE)) if FILE else {}
PROBES = [pytest.param(p, id=f"{g}-{n}") for g, group in GROUPS.items() for n, p in group.items()]
NO_FILE = pytest.param(None, marks=pytest.mark.skip(reason="GILLESPIE_DASK_PROBES is not set"))


def values_of(ds, name):
    if name in ds.data_vars:
        return ds[name]
    for variable, dim in (("counts", "species"), ("firings", "reaction")):
        if variable in ds and name in ds[dim].values:
            return ds[variable].sel({dim: name})
    raise KeyError(name)


@every_way
@pytest.mark.parametrize("probe", PROBES or [NO_FILE])
def test_probe(probe, way):
    if "error" in probe:
        with pytest.raises(gd.Error) as caught:
            run(probe["model"], way, **probe["ensemble"])
        assert all(word in str(caught.value) for word in probe["error"])
        return
    if way[1] != "direct" and any("paths" in expected for expected in probe["expect"]):
        pytest.skip("exact paths are the direct method's")
    ds = run(probe["model"], way, **probe["ensemble"])
    for expected in probe["expect"]:
        values = values_of(ds, expected["of"])
        values = values.sel(time=expected["time"]) if "time" in expected else values
        checks = {
            "paths": lambda got, paths: got.values.tolist() == paths,
            "missing": lambda got, _: np.isnan(got).all(),
            "mean": mean_agrees,
            "variance": variance_agrees,
        }
        for kind in expected.keys() - {"of", "time"}:
            assert checks[kind](values, expected[kind]), (kind, float(values.mean()))
