"""A fit that release 0.2.0 began goes on with no limit on work, for which its store has no room.

`format-2/wide-fit.zip` is a fit of a birth rate under `uniform(0, 1.5)`, in which the first chain
has had one round and the second none. The JSON beside it has what that release finished it with.
"""

import json
import shutil

import numpy as np
import pytest
from format_2 import FOLDER

import gillespie_dask as gd


@pytest.mark.filterwarnings("ignore:this fit cannot be trusted")
def test_an_old_fit_with_a_costly_prior_drops_no_particle(tmp_path):
    shutil.unpack_archive(FOLDER / "wide-fit.zip", tmp_path)
    posterior = gd.resume(tmp_path)
    before = np.array(json.loads((FOLDER / "wide-fit.json").read_text())["r"])
    error = before.std() * np.sqrt(2 / (before.size / 2))  # half of the draws are effective
    assert abs(posterior["r"].mean() - before.mean()) < 4 * error
    assert "event_limit" not in posterior.coords
    assert gd.verify(tmp_path).faults == ()
