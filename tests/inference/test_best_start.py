"""Which start of a maximum is the best, when some were given up."""

import numpy as np
import pytest
from master_equation import DATA, MODEL

import gillespie_dask as gd
from gillespie_dask.inference.estimators.maxima.layout import best_of

pytestmark = pytest.mark.slow


def with_starts(results, heights, errors, outcomes):
    """Return the results as if their starts had ended so."""
    like = results["log_likelihood"]
    given = {"log_likelihood": heights, "log_likelihood_sem": errors, "outcome": outcomes}
    return results.assign(
        {name: (like.dims, np.broadcast_to(values, like.shape)) for name, values in given.items()}
    )


def searched(**options):
    filters = gd.Filter(MODEL, DATA, particles=50, seed=1)
    return gd.Maximize(filters, {"beta": (0.1, 50)}, starts=3, **options).run(workers=1)


@pytest.fixture(scope="module")
def found():
    return searched()


@pytest.mark.parametrize(
    ("heights", "errors", "best"),
    [
        ([-49.5, -49.028, -49.041], 0.08, 2),
        ([-49.5, -48, -49.041], 0.08, 1),
        ([-49.5, -48, -49.041], 0.5, 2),
        ([-49.5, -49, -49.000001], 0, 2),
        ([-49.5, -40, -49.041], np.inf, 1),
        ([-np.inf, -60, -np.inf], [0, np.inf, 0], 1),
    ],
)
def test_a_start_that_was_given_up_is_the_best_only_if_clearly_higher(found, heights, errors, best):
    results = with_starts(found, heights, errors, ["finished", "given up", "finished"])
    assert results.gillespie.best() == {"beta": found["beta"].values[best]}
    assert f"log-likelihood  {heights[best]:.2f}" in repr(results.gillespie)
    assert results.gillespie.summary()["start"][0] == best


def test_the_figure_marks_the_best_start(found):
    outcomes = ["finished", "given up", "finished"]
    results = with_starts(found, [-49.5, -49.0, -49.04], 0.1, outcomes)
    ax = results.gillespie.plot_searches().axes[0]
    assert ax.get_title() == "log-likelihood (0 is -49.0)"
    marked = [line for line in ax.lines if line.get_marker() == "o" and line.get_color() == "C3"]
    np.testing.assert_allclose([line.get_ydata() for line in marked], [[-0.04]])


def test_of_starts_that_were_all_given_up_the_highest_is_the_best(found):
    results = with_starts(found, [-3, -1, -1.01], 0.1, "given up")
    assert best_of(results)["start"] == 1


@pytest.mark.filterwarnings("ignore::gillespie_dask.runs.verdict.UntrustedFitWarning")
def test_each_value_of_a_profile_has_its_own_best_start():
    profile = searched(profile={"gamma": [0.1, 0.3, 0.5, 1, 2]})
    heights = np.tile([-9.0, -7.99, -8], (5, 1))
    heights[1] = [-6, -4.9, -5]
    heights[3] = [-9, -6, -8]
    results = with_starts(profile, heights, 0.1, ["finished", "given up", "finished"])
    assert best_of(results, keep="gamma")["log_likelihood"].values.tolist() == [-8, -5, -8, -6, -8]
    assert best_of(results)["log_likelihood"] == -5
    assert results.gillespie.summary()["start"].values.tolist() == [2, 2, 2, 1, 2]
