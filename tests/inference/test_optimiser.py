"""`gd.Maximize` on a likelihood without noise, and the intervals and verdicts of its results."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from test_fit import interrupt_in_round_3
from test_protocols import Reading, ReadingJob, filter_of

import gillespie_dask as gd
from gillespie_dask.inference.estimators.maxima.profiles import profile_interval
from gillespie_dask.inference.likelihoods.kinds import KINDS
from gillespie_dask.runs.verdict import UntrustedFitWarning

NAMES = gd.Model(
    axes={"side": ["left", "right"]},
    species={"X": 0},
    parameters={"a": 0, "b": 0, "c[side]": 0},
    reactions={"never": "X -> 0 @ X"},
)
SURFACES = [
    lambda a, b: -((1 - a) ** 2) - 100 * (b - a**2) ** 2,  # Rosenbrock's valley
    lambda a, b: np.where(a + b < 2.5, -((a - 1) ** 2) - (b - 1.4) ** 2, -np.inf),
    lambda a, X: -((a + X - 7.3) ** 2) - (X - 5) ** 2 / 4,
    lambda a, b: -((a * b - 2) ** 2),  # a ridge
    lambda a: np.cos(2 * np.pi * a) * 10 - 4 * abs(a - 4),  # a peak at each whole number
    lambda c, a: -((c[:, :1] - a) ** 2 + (c[:, 1:] - 2) ** 2 + (a - 1) ** 2) / 2,
]
VALLEY, CLIFF, COUNT, RIDGE, PEAKS, ARRAY = range(len(SURFACES))
SQUARE = {"a": (-3, 3), "b": (-3, 3)}


@dataclass(frozen=True)
class Surface(Reading):
    """The likelihood that has the place `value` among the surfaces."""

    kind: ClassVar = "surface"
    models: ClassVar = (NAMES,)
    findings: ClassVar = {}

    def job(self, rows, engine):
        return SurfaceJob(self.value, rows)

    def examine(self, rows, engine, checkpoint):
        return {}

    @staticmethod
    def doubts(results, dim):
        yield from ()


class SurfaceJob(ReadingJob):
    def compute(self, positions, out, checkpoint):
        values = {name: tried[positions[0]] for name, tried in self.rows.values.items()}
        out["log_likelihood"][:] = SURFACES[self.value](**values)[:, 0]


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    for kind in (Reading, Surface):
        monkeypatch.setitem(KINDS, kind.kind, kind)


def search(surface, bounds, **options):
    return gd.Maximize(Surface(surface), bounds, seed=1, **options)


@pytest.mark.parametrize(
    ("surface", "bounds", "best"),
    [
        (VALLEY, SQUARE, {"a": 1, "b": 1}),
        (VALLEY, {"a": (1e-3, 1e3), "b": (1e-3, 1e3)}, {"a": 1, "b": 1}),
        (CLIFF, {"a": (0, 3), "b": (0, 3)}, {"a": 1, "b": 1.4}),
        (COUNT, {"a": (-9, 9), "X": (0, 30)}, {"a": 2.3, "X": 5}),
    ],
)
def test_the_optimiser_finds_the_top(surface, bounds, best):
    found = search(surface, bounds, starts=3).run(workers=1)
    assert found.gillespie.best() == pytest.approx(best, abs=0.01)
    assert found.log_likelihood.max() == pytest.approx(0, abs=1e-4)
    assert (found.log_likelihood_sem == 0).all()


def test_an_interrupted_optimiser_resumes_to_the_same_numbers(tmp_path):
    valley = search(VALLEY, SQUARE, starts=2)
    interrupt_in_round_3(valley, tmp_path)
    assert gd.verify(tmp_path).faults == ()
    xr.testing.assert_equal(gd.resume(tmp_path, workers=2), valley.run(workers=1))
    assert gd.verify(tmp_path).faults == ()


def test_a_likelihood_without_noise_goes_with_a_filter():
    found = gd.Maximize([Reading(0.6), filter_of(2.0)], {"a": (-9, 9)}, starts=1, seed=1).run()
    assert found.gillespie.best()["a"] == pytest.approx(1.3, abs=np.sqrt(0.5) / 4)


@pytest.mark.parametrize(
    ("surface", "bounds", "options", "message"),
    [
        (VALLEY, SQUARE | {"a": (-3, 0.5)}, {}, "lies on a bound.*: a at 0.5\\."),
        (COUNT, {"a": (-9, 9), "X": (7, 30)}, {}, "lies on a bound.*: X at 7\\."),
        (RIDGE, {"a": (0.5, 4), "b": (0.5, 4)}, {}, "disagree on a, b, though they are equally"),
        (PEAKS, {"a": (-9, 30)}, {}, "disagree: only 1 of 3 reached the best"),
        (VALLEY, SQUARE, {"profile": {"a": np.linspace(-1, 1.5, 6)}}, "goes on above 1.5\\."),
        (VALLEY, SQUARE, {"profile": {"a": [0, 1]}}, "gives no interval"),
        (
            VALLEY,
            {"a": (0.5, 1.5)},
            {"profile": {"b": np.linspace(-0.5, 3, 15)}},
            "with a at 0.5",
        ),
        (VALLEY, {"b": (-3, 200)}, {"profile": {"a": [-9, -5, 1.5, 5, 9]}}, "of a is coarse"),
    ],
)
def test_doubts(surface, bounds, options, message):
    with pytest.warns(UntrustedFitWarning, match=message):
        assert search(surface, bounds, starts=3, **options).run(workers=1).trusted == "no"


def test_the_profile_of_an_element_gives_the_exact_interval():
    values = np.linspace(-3, 5, 9)
    bounds = {"c": (-9, 9), "a": (-9, 9)}
    found = search(ARRAY, bounds, profile={"c[left]": values}, starts=1).run(workers=1)
    assert found.c.dims == ("c[left]", "start", "side")
    np.testing.assert_allclose(found.log_likelihood[:, 0], -((values - 1) ** 2) / 4, atol=1e-6)
    for confidence in (0.8, 0.95):
        interval = found.gillespie.interval(confidence=confidence)
        ends = stats.norm(1, np.sqrt(2)).interval(confidence)
        assert [interval.lower, interval.upper] == pytest.approx(ends, abs=0.01)
    best = found.gillespie.best()
    assert best.keys() == {"c", "a"}
    assert best["c"].values == pytest.approx([1, 2], abs=1e-3)
    assert "c[left] = 1 (-1.772 to 3.772)" in repr(found.gillespie)
    figure = found.gillespie.plot("a")
    assert [ax.get_ylabel() for ax in figure.axes] == ["log-likelihood", "a"]
    assert "Searches at c[left] = 1" in found.gillespie.plot_searches().get_suptitle()


def test_a_profile_of_two_names_has_an_interval_for_each():
    grid = {"a": np.linspace(-2, 4, 7), "c[right]": np.linspace(-1, 5, 7)}
    found = search(ARRAY, {"c": (-9, 9)}, profile=grid, starts=1).run(workers=1)
    interval = found.gillespie.interval()
    assert interval.name.values.tolist() == [*grid]
    assert interval.upper.values == pytest.approx([2.96, 3.96], abs=0.01)


def test_an_interval_that_allows_for_noise_covers_the_truth():
    """The estimate misses the truth by its standard error of 1, and each height by 1.5."""
    rng = np.random.default_rng(1)
    values = np.linspace(-4, 4, 20)
    covered = []
    cutoffs = []
    for estimate in rng.normal(size=300):
        heights = -(values**2) / 2 + 1.5 * rng.normal(size=20)
        interval = profile_interval(values + estimate, heights, np.full(20, 1.5), 0.8)
        covered.append(interval.lower < 0 < interval.upper)
        cutoffs.append(interval.cutoff)
    assert abs(np.mean(covered) - 0.8) < 3 * np.sqrt(0.8 * 0.2 / 300)
    assert min(cutoffs) > stats.chi2(1).ppf(0.8) / 2
