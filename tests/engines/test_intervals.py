"""Both engines give each function its value, and bounds that enclose it.

Thinning and the rejection method are exact only while the bounds enclose.
"""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gillespie_dask as gd
from gillespie_dask.engines.compiled.lowering.tables import Lowered
from gillespie_dask.engines.compiled.programs.interpreter import execute
from gillespie_dask.engines.compiled.programs.intervals import enclose
from gillespie_dask.engines.compiled.structures import POWER_BITS, Box, Path, Power
from gillespie_dask.engines.compiled.table_rows import Tables
from gillespie_dask.engines.reference import intervals
from gillespie_dask.expressions.functions import UNARY_FUNCTIONS
from gillespie_dask.jit.units import export, load

INFIX = ["+", "-", "*", "/", "%", "^", "<", "<=", ">", ">=", "==", "!=", "and", "or"]
FORMS = [f"{name}({{}})" for name in (*UNARY_FUNCTIONS, "-", "not ")]
FORMS += [f"({{}}) {op} ({{}})" for op in INFIX]
FORMS += ["min({}, {})", "max({}, {})", "({}) if ({}) else ({})", "({}) + ({}) * ({})"]
FORMS += ["A * A + ({}) * ({}) / ({}) + A * B"]  # the terms of a sum have their own operation

leaves = st.sampled_from(["A", "B", "A", "B", "0", "1", "2", "3", "0.5"])
expressions = st.recursive(
    leaves, lambda e: st.builds(str.format, st.sampled_from(FORMS), e, e, e), max_leaves=12
)
ends = st.one_of(st.integers(-3, 3).map(float), st.floats(-20, 20))
spans = st.tuples(ends, ends).map(sorted)


@export
def evaluate_and_enclose(tables: Tables, path: Path, box: Box) -> int:
    for n in range(tables.constant_count):
        execute(tables, path, tables.dependents[n].program)
        enclose(tables, box, tables.dependents[n].program)
    path.epoch += 1
    box.epoch += 1
    path.sums[0] = execute(tables, path, tables.derived[0])
    path.sums[1], path.sums[2] = enclose(tables, box, tables.derived[0])
    return 0


def assert_encloses(text, a, b):
    model = gd.Model(species={"A": 0, "B": 0}, definitions={"f": text})
    problem = gd.Ensemble(model, times=[0], replicates=1, record=["f"])._banks.problem
    tables, results = (
        Lowered(problem, in_written_order=True, keeps_totals=False).tables,
        np.zeros(3),
    )
    values, low, high = np.tile(tables.template, (3, 1))
    scratch = np.zeros((4, len(values)), np.int64)
    path = Path(values=values, stamps=scratch[0], stack=scratch[1], sums=results)
    path.powers = Power(2**POWER_BITS)
    box = Box(low=low, high=high, stamps=scratch[2], stack=scratch[3])
    low[:2], high[:2] = np.transpose([a, b])
    with np.errstate(all="ignore"):
        box_of = {"A": tuple(np.array(a, float)), "B": tuple(np.array(b, float))}
        reference = intervals.enclose(problem.definitions["f"], box_of)
    kernel = load(evaluate_and_enclose).bind(tables, path, box)
    inside = [{*np.linspace(*ab, 9), *np.clip(range(-3, 4), *ab)} for ab in (a, b)]
    for values[0] in inside[0]:
        for values[1] in inside[1]:
            kernel()
            for least, most in (results[1:], reference):
                # NaN is no bound at all, and a value that is NaN is never accepted.
                assert not results[0] < least, values[:2]
                assert not results[0] > most, values[:2]
    return results[1:]


@pytest.mark.parametrize("form", FORMS)
def test_each_operation_is_enclosed(form):
    for a in ([-7, -2], [-2, 0], [-1, 2], [0, 0], [0, 3], [2, 2], [1, 9]):
        for b in ([-3, -1], [-1, -1], [-2, 2], [0, 2], [2, 2], [3, 3]):
            assert_encloses(form.format("A", "B", "A - 1"), a, b)
    assert np.isfinite(assert_encloses(form.format("A", "B", "A"), [1, 2], [1, 3])).all()


@pytest.mark.parametrize(
    ("a", "b", "bounds"),
    [
        ([8, 9], [7, 7], [1, 2]),
        ([6, 7], [7, 7], [0, 7]),
        ([1, 8], [7, 7], [0, 7]),
        ([8, 9], [-7, -6], [-6, -3]),
        ([-1e-20, -1e-30], [7, 7], [7, 7]),
        ([2.0**60, 2.0**60 + 256], [7, 7], [0, 7]),
    ],
)
def test_a_remainder_is_bounded_tightly_between_its_jumps(a, b, bounds):
    assert assert_encloses("A % B", a, b).tolist() == bounds


@settings(max_examples=300)
@given(expressions, spans, spans)
def test_any_expression_is_enclosed(text, a, b):
    assert_encloses(text, a, b)


def test_each_function_has_its_value(engine):
    definitions = {f"f_{name}": f"{name}(time)" for name in UNARY_FUNCTIONS}
    model = gd.Model(species={"A": 0}, definitions=definitions)
    times = np.linspace(0.1, 7, 200)
    ds = gd.Ensemble(model, times=times, replicates=1, record=list(definitions)).run(engine=engine)
    for name, values in zip(UNARY_FUNCTIONS, ds.derived.values[0].T, strict=True):
        function = getattr(math, name, None) or {"abs": abs, "round": round}[name]
        assert values.tolist() == [function(time) for time in times], name
