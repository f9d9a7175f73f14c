import contextlib
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gillespie_dask as gd
from gillespie_dask.engines.reference.intervals import enclose
from gillespie_dask.expressions.evaluate import VECTORISED, evaluate
from gillespie_dask.expressions.functions import UNARY_FUNCTIONS
from gillespie_dask.expressions.trees import Call, Name, Number, show
from gillespie_dask.model.expansion.binder import Binder
from gillespie_dask.model.network.axes import Axes
from gillespie_dask.model.reactions import parse_reaction


def value_of(text, **parameters):
    return gd.Model(species={"X_": 0}, parameters={**parameters, "v_": text}).parameters["v_"]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1 + 2 * 3 - 4 / 8", 6.5),
        ("2 ^ 3 ** 2", 512),
        ("-2^2 + 2^-1", -3.5),
        ("8 / 4 / 2 * 3", 3),
        ("1e16 + 1 - 1e16", 0),
        ("1/2 + .5e1 + 1.", 6.5),
        ("(3 > 2) + (2 >= 3) + (1 != 1) + (1 == 1)", 2),
        ("1 < 3 < 2", 0),
        ("2 and 3 or 0", 1),
        ("not 1 == 2", 1),
        ("1 if 0 else 2 if 0 else 3", 3),
        ("min(3, 1, 2) + max(-1, abs(-4)) + floor(-0.5) + ceil(0.2)", 5),
        ("sqrt(4) + exp(0) + log(1) + sin(0) + cos(pi)", 2),
    ],
)
def test_arithmetic(text, value):
    assert value_of(text) == value


@pytest.mark.parametrize(
    "name",
    [
        "lambda",
        "gamma",
        "I",
        "E",
        "On",
        "NO",
        "t",
        "β",
        "pi",
        "min",
        "if",
        "and",
        "not",
        "in",
        "None",
    ],
)
def test_any_identifier_is_a_name(name):
    assert value_of(f"2 * {name} + 1", **{name: 3}) == 7


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 +", "found the end at column 4"),
        ("2 k", "found 'k' at column 3"),
        ("(1 + 2", r"expected '\)'"),
        ("k = 1", "compare with =="),
        ("0,5", "decimal point"),
        ("sqr(2)", "did you mean 'sqrt'"),
        ("min(1)", "two or more arguments"),
        ("1e999", "float64"),
        ("mass_action(1)", "only stand in the propensity"),
        ("k[1]", "takes no index"),
        ("__import__('os').getpid()", "unknown function"),
        ("k.real", "found '.'"),
        ("(" * 5000 + "1" + ")" * 5000, "limit of 100 levels"),
        ("-" * 5000 + "1", "limit of 100 levels"),
        ("1" + " / 2" * 5000, "limit of 100 levels"),
        ("(0 < " * 30 + "k" + " < 1)" * 30, "nested too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_a_malformed_expression_names_its_place_and_cause(text, message):
    with pytest.raises(gd.Error, match=rf"^parameters\.v_: .*{message}"):
        value_of(text, k=1)


def test_long_sums_and_long_chains_of_definitions_are_not_deep(engine):
    chain = {"d0": " + ".join(["X"] * 3000)} | {f"d{n + 1}": f"d{n} - 1" for n in range(2000)}
    model = gd.Model(species={"X": 1}, definitions=dict(reversed(chain.items())))
    ds = gd.Ensemble(model, times=[0], replicates=1, record=["d2000"]).run(engine=engine)
    assert ds.derived.item() == 1000


PIECES = ["x", "y", "1", "0.5", "2e3", " ", *"+-*/^()<>=!,[]`'\"@∅→", "->", "**"]
PIECES += [" if ", " else ", " and ", "not ", "min(", "sum(", " for ", " in "]


@settings(max_examples=600)
@given(st.one_of(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), st.text(max_size=20)))
def test_fuzzed_text_parses_or_is_refused(text):
    binder = Binder(Axes(), ["x", "y"])
    with contextlib.suppress(gd.Error):
        parse_reaction(text)
    with contextlib.suppress(gd.Error):
        tree = binder.expression(text)
        assert show(binder.expression(show(tree))) == show(tree)


UNARY = ["neg", "not", *UNARY_FUNCTIONS]
BINARY = [op for op in VECTORISED if op not in UNARY]
trees = st.recursive(
    st.sampled_from([Name("x"), Name("y"), Name("x"), *map(Number, (0.0, 0.5, 2.0, 3.0, -1.0))]),
    lambda inner: st.one_of(
        st.builds(Call, st.sampled_from(UNARY), st.tuples(inner), st.none()),
        st.builds(Call, st.sampled_from(BINARY), st.tuples(inner, inner), st.none()),
        st.builds(Call, st.just("if"), st.tuples(inner, inner, inner), st.none()),
    ),
    max_leaves=6,
)


@settings(max_examples=300)
@given(trees)
def test_printing_keeps_the_arithmetic(tree):
    values = {"x": np.array([0.3, -2, 7]), "y": np.array([1.7, 3, 0])}
    with np.errstate(all="ignore"):
        parsed = Binder(Axes(), values).expression(show(tree))
        np.testing.assert_array_equal(evaluate(parsed, values), evaluate(tree, values))


@settings(max_examples=500)
@given(trees, st.sampled_from([-7, -1, 0, 0.25, 2]), st.sampled_from([0, 0.5, 1, 9]))
def test_intervals_enclose_every_value(tree, start, width):
    points = np.linspace(start, start + width, 37)
    with np.errstate(all="ignore"):
        low, high = enclose(
            tree, {"x": (points[0], points[-1]), "y": (np.float64(2), np.float64(2))}
        )
        values = evaluate(tree, {"x": points, "y": np.float64(2)})
    slack = 1e-14 * np.abs(np.nan_to_num(values))  # maths libraries are monotone to an ulp
    assert math.isnan(low) or not ((values < low - slack) | (values > high + slack)).any()
