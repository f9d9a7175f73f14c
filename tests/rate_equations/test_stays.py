"""Stays in the mean field, against closed forms and the means of exact ensembles."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gillespie_dask as gd

T = np.array([0.5, 1, 2, 4.0])


def staying(law, **sections):
    reactions = {"leave": f"A -> B after {law}"} | sections.pop("reactions", {})
    return gd.Model(species={"A": 100, "B": 0}, reactions=reactions, **sections)


@pytest.mark.parametrize(
    ("law", "shape"),
    [("exponential(mean=2)", 1), ("gamma(shape=1, mean=2)", 1), ("gamma(shape=5, mean=2)", 5)],
)
def test_a_stay_ends_as_its_distribution_says(law, shape):
    ds = gd.mean_field(staying(law), times=T, record=["B", "leave"])
    ended = 100 * stats.gamma.cdf(T, shape, scale=2 / shape)
    assert_allclose(ds.gillespie["B"], ended, rtol=1e-6)
    assert_allclose(ds.gillespie["leave"].cumsum(), ended, rtol=1e-6)


def test_a_shape_can_be_swept_past_the_models():
    model = staying("gamma(shape=k, mean=2)", parameters={"k": 2})
    shapes = np.array([[1], [2], [7]])
    ds = gd.mean_field(model, times=T, sweep={"k": shapes[:, 0]})
    assert_allclose(ds.gillespie["A"], 100 * stats.gamma.sf(T, shapes, scale=2 / shapes), rtol=1e-6)


@pytest.mark.parametrize("shape", ["k * n", "product"])
def test_inputs_can_raise_a_shape_through_a_formula(shape):
    parameters = {"k": 1, "n": 1, "product": "k * n"}
    model = staying(f"gamma(shape={shape}, mean=2)", parameters=parameters)
    ds = gd.mean_field(model, times=[1], sweep={"k": [1, 2], "n": [1, 2, 3]})
    shapes = np.outer([1, 2], [1, 2, 3])
    left = 100 * stats.gamma.sf(1, shapes, scale=2 / shapes)
    assert_allclose(ds.gillespie["A"].squeeze("time"), left, rtol=1e-6)


def test_an_input_can_raise_the_shape_of_one_element():
    model = gd.Model(
        axes={"age": 2},
        species={"A[age]": 100},
        parameters={"k[age]": 2},
        reactions={"leave[age]": "A[age] -> 0 after gamma(shape=k[age], mean=2)"},
    )
    shapes = np.array([4, 2])
    ds = gd.mean_field(model, times=[1], parameters={"k[0]": 4})
    assert_allclose(ds.counts[0], 100 * stats.gamma.sf(1, shapes, scale=2 / shapes), rtol=1e-6)


@pytest.mark.parametrize("shape", ["k[age] + more", "total[age]"])
@pytest.mark.parametrize(
    ("given", "shapes"),
    [({"k": [3, 4]}, [3, 4]), ({"k[1]": 5}, [1, 5])],
)
def test_a_formula_of_a_shape_reads_an_array_that_is_given(shape, given, shapes):
    model = gd.Model(
        axes={"age": 2},
        species={"A[age]": 100},
        parameters={"k[age]": [1, 2], "more": 0.5, "total[age]": "k[age] + more"},
        reactions={"leave[age]": f"A[age] -> 0 after gamma(shape={shape}, mean=2)"},
    )
    ds = gd.mean_field(model, times=[1], parameters=given, sweep={"more": [0, 2, 1]})
    shapes = np.add.outer([0, 2, 1], shapes)
    assert_allclose(ds.counts[:, 0], 100 * stats.gamma.sf(1, shapes, scale=2 / shapes), rtol=1e-6)
    with pytest.raises(gd.Error, match=r"leave is a gamma stay of shape \d\.5"):
        gd.mean_field(model, times=[1], parameters=given)


@pytest.mark.parametrize("solve", [gd.mean_field, gd.master_equation])
@pytest.mark.parametrize("mean", [0, -1])
def test_a_stay_whose_mean_gives_no_rate_is_refused(solve, mean):
    law = "gamma(shape=2, mean=m)" if solve is gd.mean_field else "exponential(mean=m)"
    with pytest.raises(gd.Error, match=f"reaction leave is a stay of mean {mean}, and"):
        solve(staying(law, parameters={"m": 1}), times=T, sweep={"m": [1, mean]})


@pytest.mark.slow
def test_stages_follow_all_that_adds_to_a_species_or_takes_from_it():
    def model(death):
        return gd.Model(
            axes={"age": 2},
            species={"A[age]": [30, 10], "B": 0},
            parameters={"shape[age]": [2, 4]},
            reactions={
                "divide[age]": "A[age] -> 2 A[age] + B after gamma(shape=shape[age], mean=1.5)",
                "escape[age]": "A[age] -> 0 after exponential(mean=8)",
                "die[age]": f"A[age] -> 0 @ {death} * A[age]",
                "grow": "A[0] -> A[1] @ 0.3 * A[0]",
                "arrive": "0 -> poisson(2) A[0] @ 3",
            },
            events={
                "cull": {"at": [1.2], "set": {"A[age]": "binomial(A[age], 0.4)"}},
                "stock": {"at": [2.2], "set": {"A[1]": "A[1] + 20"}},
            },
        )

    exact = gd.Ensemble(model(0.2), times=T, replicates=4000, seed=1).run(workers=1).counts
    error = exact.std("replicate") / np.sqrt(4000)
    for death, is_right in ((0.2, True), (0.22, False)):
        gap = gd.mean_field(model(death), times=T).counts - exact.mean("replicate")
        assert (abs(gap) < 4 * error).all() == is_right


def test_a_stay_whose_mean_reads_a_count_is_refused():
    with pytest.raises(gd.Error, match="waits of leave are fixed at the start"):
        gd.mean_field(staying("gamma(shape=2, mean=1 + B)"), times=T)


@pytest.mark.parametrize("draw", ["rounded_normal(0.3, 2)", "weibull(shape=2, scale=3)"])
def test_a_draw_whose_mean_has_no_formula(draw):
    model = gd.Model(
        species={"A": 0, "B": 0},
        reactions={"burst": f"0 -> ({draw}) A @ 1"},
        events={"add": {"at": [1], "set": {"B": draw.replace("2", "(2 + B)")}}},
    )
    mean = 3 * np.sqrt(np.pi) / 2
    if "normal" in draw:
        mean = stats.norm.sf(np.arange(50) + 0.5, 0.3, 2).sum()
    assert_allclose(gd.mean_field(model, times=[2]).counts[0, :2], [2 * mean, mean], rtol=1e-7)
