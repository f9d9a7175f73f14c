"""Likelihoods of published data, if GILLESPIE_DASK_DATA is set."""

import os
from pathlib import Path

import numpy as np
import pytest
from known_likelihoods import KNOWN, filters_of
from snapshots import DUSP1_LOG_LIKELIHOOD, dusp1

FOLDER = os.environ.get("GILLESPIE_DASK_DATA")
pytestmark = pytest.mark.skipif(not FOLDER, reason="GILLESPIE_DASK_DATA is not set")


@pytest.mark.parametrize("case", ["flu", "flu in steps"])
def test_influenza(case):
    ours = filters_of(case, Path(FOLDER), particles=1000, replicates=100).run().gillespie.summary()
    for name in ("flu", "flu in steps"):
        gap = abs(ours.log_likelihood - KNOWN[name].value) / np.hypot(ours.sem, KNOWN[name].error)
        assert (gap < 4.5) == (name == case)


def test_the_dusp1_cells():
    assert dusp1(Path(FOLDER)).log_likelihood() == pytest.approx(DUSP1_LOG_LIKELIHOOD, abs=0.002)


@pytest.mark.slow
@pytest.mark.parametrize("town", ["london", "consett"])
def test_measles(town):
    """One filter of this size spreads about as much as the known value."""
    ours = filters_of(town, Path(FOLDER), particles=4000).log_likelihood()
    assert abs(ours - KNOWN[town].value) < 4.5 * np.sqrt(2) * KNOWN[town].error
