"""An index that is an expression, such as one of time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gillespie_dask as gd

WEEK = {
    "axes": {"day": ["mon", "tue", "wed", "thu", "fri", "sat", "sun"], "age": 2},
    "species": {"X": 0},
    "parameters": {"weight[day]": [1, 2, 3, 4, 5, 6, 7], "by_age[age, day]": np.eye(2, 7)},
}


def weekly(**sections):
    return gd.Model(**WEEK | sections)


def test_it_picks_by_position(engine):
    definitions = {
        "today": "floor(time) % 7",
        "direct": "weight[floor(time) % 7]",
        "named": "weight[today]",
        "aged[age]": "by_age[age, today]",
        "shifted": "weight[time - 1]",
    }
    model = weekly(definitions=definitions)
    ensemble = gd.Ensemble(model, times=[0, 1, 6.5, 7, 8], replicates=1, record=[*definitions])
    found = ensemble.run(engine=engine).squeeze("replicate").gillespie
    assert found["direct"].values.tolist() == found["named"].values.tolist() == [1, 2, 7, 1, 2]
    assert found["aged"].values.T.tolist() == [[1, 0, 0, 1, 0], [0, 1, 0, 0, 1]]
    np.testing.assert_array_equal(found["shifted"], [np.nan, 1, np.nan, 7, np.nan])


@pytest.mark.parametrize("options", [{}, {"method": "binomial", "dt": 0.5}], ids=str)
def test_a_rate_may_follow_the_weekday(options):
    model = weekly(reactions={"onset": "0 -> X @ weight[floor(time) % 7]"})
    times = np.arange(1, 10)
    ds = gd.Ensemble(model, times=times, replicates=500, seed=1, record=["onset"], **options).run()
    rates = (times - 1) % 7 + 1
    assert (abs(ds.firings.mean("replicate").squeeze() - rates) < 4.5 * np.sqrt(rates / 500)).all()


def test_a_report_off_the_axis_is_an_error():
    model = weekly(observations={"cases": "poisson(weight[floor(time)])"})
    with pytest.raises(gd.Error, match="at time 7.* observation cases"):
        gd.Ensemble(model, times=[6, 7], replicates=1, record=["cases"]).run(engine="numpy")


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"definitions": {"f": "weight[2 * 3]"}}, "reads neither the time nor any other value"),
        ({"definitions": {"f": "by_age[floor(time)]"}}, "needs one index for each axis"),
        ({"definitions": {"f": "weight[floor(tme)]"}}, "unknown name 'tme'"),
        ({"definitions": {"f": "weight[" * 9 + "time" + "]" * 9}}, "more than the limit"),
        ({"events": {"e": {"at": 1, "set": {"X": "weight[poisson(time)]"}}}}, "cannot draw"),
        ({"events": {"e": {"at": 1, "set": {"weight[floor(time)]": 1}}}}, "not what is changed"),
    ],
)
def test_misuse_is_refused(sections, message):
    with pytest.raises(gd.Error, match=message):
        weekly(**sections)


pieces = st.sampled_from([*"+-%(),[]17", "time", "floor", "weight", "mon", "day", "'", " "])


@given(st.lists(pieces, max_size=8).map("".join))
def test_any_index_gives_a_model_or_a_clear_error(index):
    try:
        model = weekly(definitions={"f": f"weight[{index}]"})
    except gd.Error:
        return
    assert [*model.definitions] == ["f"]


@pytest.mark.parametrize("size", [1, 2, 5])
@pytest.mark.parametrize("count", ["len(site)", "{size}"])
def test_an_index_wraps_as_if_the_ring_were_written_out(size, count):
    count = count.format(size=size)
    ring = gd.Model(
        axes={"site": size},
        species={"A[i in site]": "9 + i"},
        definitions={"left[i in site]": f"A[(i - 1) % {count}]"},
        reactions={"hop[i in site]": f"A[i] -> A[(i + 1) % {count}] @ A[i] * left[i]"},
        events={"flip": {"at": [0.1], "set": {"A[site]": f"A[{count} - 1 - site]"}}},
    )
    sites = range(size)
    written_out = gd.Model(
        species={f"A{i}": 9 + i for i in sites},
        reactions={
            f"hop{i}": f"A{i} -> A{(i + 1) % size} @ A{i} * A{(i - 1) % size}" for i in sites
        },
        events={"flip": {"at": [0.1], "set": {f"A{i}": f"A{size - 1 - i}" for i in sites}}},
    )
    options = {"times": [0.05, 0.2], "replicates": 3, "seed": 1}
    found, expected = (gd.Ensemble(m, **options).run(engine="numpy") for m in (ring, written_out))
    assert (found.counts.values == expected.counts.values).all()
    assert found.event_count.min() > 0


def test_a_filter_and_a_sum_take_formulas_of_indices():
    model = gd.Model(
        axes={"site": 4},
        species={"A[site]": "site + 1", "B": "sum(A[(2 * i) % len(site)] for i in site)"},
        reactions={"halve[i in site if 2 * i < len(site)]": "A[2 * i + 1] -> A[i] @ A[2 * i + 1]"},
    )
    assert model.species["B"] == 1 + 3 + 1 + 3
    assert model.reactions == ("halve[0]", "halve[1]")


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("(i + 1) % 5", r"comes to 4, which is no position on axis 'site'; wrap it"),
        ("i / 2", "comes to 0.5"),
        ("(i + 1) % n", r"reads more than index variables.* len\(site\)"),
        ("i % len(sites)", "unknown axis 'sites'"),
    ],
)
def test_a_formula_of_indices_must_give_a_position(target, message):
    with pytest.raises(gd.Error, match=message):
        gd.Model(
            axes={"site": 4},
            species={"A[site]": 1},
            parameters={"n": 4},
            reactions={"hop[i in site]": f"A[i] -> A[{target}] @ A[i]"},
        )
