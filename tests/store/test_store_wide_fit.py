"""A fit that release 0.2.0 began keeps to its sampler, which puts no limit on work.

`format-2/wide-fit.zip` is a fit of a birth rate under `uniform(0, 1.5)`, in which the first chain
has had one round and the second none. The JSON beside it has what came out when it was finished.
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
    for name, values in json.loads((FOLDER / "wide-fit.json").read_text()).items():
        np.testing.assert_allclose(posterior[name], values, rtol=1e-9, err_msg=name)
    assert "event_limit" not in posterior.coords
    assert gd.verify(tmp_path).faults == ()
