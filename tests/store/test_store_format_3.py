"""Each kind of store in format 3 opens and resumes, now and in every later version."""

import json
import tarfile

import format_3
import pytest
from recorded_values import assert_gives_its_paths_again, assert_opens_unfinished, assert_values

import gillespie_dask as gd

pytestmark = pytest.mark.filterwarnings("ignore:.*cannot be trusted")

ONE_OF_EACH_KIND = ("continued", "summary", "filter", "fit", "maximum-snapshots")
# These take slopes by differences, so their courses follow the last bits and SciPy's version.
BY_SLOPES = ("maximum-mean-field", "maximum-races", "maximum-snapshots")


def names(*, quick):
    return [
        pytest.param(name, marks=() if name in quick else pytest.mark.slow)
        for name in format_3.CASES
    ]


@pytest.fixture
def recorded(name, tmp_path):
    """What the release made of the stores, which are now in `tmp_path`."""
    with tarfile.open(format_3.FOLDER / f"{name}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return json.loads((tmp_path / "recorded.json").read_text())


@pytest.mark.parametrize("name", names(quick=ONE_OF_EACH_KIND))
def test_it_opens_whole(name, recorded, tmp_path):
    assert_opens_unfinished(tmp_path / "unfinished", recorded)
    assert gd.status(tmp_path / "finished").complete
    assert_values(gd.open(tmp_path / "finished"), recorded["finished"])


@pytest.mark.parametrize("name", names(quick=ONE_OF_EACH_KIND))
def test_it_resumes_to_the_values_of_a_clean_run(name, recorded, tmp_path):
    resumed = gd.resume(tmp_path / "unfinished")
    if name in BY_SLOPES:
        heights = {"log_likelihood": recorded["finished"]["log_likelihood"]}
        assert_values(resumed, heights, rtol=1e-5)
    else:
        assert_values(resumed, recorded["finished"])


@pytest.mark.parametrize("name", names(quick=["continued"]))
def test_it_verifies_and_gives_its_paths_again(name, recorded, tmp_path):
    assert gd.verify(tmp_path / "unfinished").faults == ()
    assert gd.verify(tmp_path / "finished").faults == ()
    assert_gives_its_paths_again(tmp_path / "finished", recorded)


@pytest.mark.slow
@pytest.mark.parametrize("name", format_3.CASES)
def test_the_call_that_made_it_knows_it_and_extends_it(name, recorded, tmp_path):
    store = tmp_path / "finished"
    assert_values(format_3.job_of(name, tmp_path).run(store), recorded["finished"])
    if recorded["status"]["kind"] != "maximum":  # which cannot be extended
        size = format_3.CASES[name].size + 1
        format_3.job_of(name, tmp_path, size).run(store)
        assert gd.status(store).published == size
        assert gd.verify(store).faults == ()
