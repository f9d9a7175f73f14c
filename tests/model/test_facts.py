"""What the form of an expression shows is held to what evaluating it gives."""

import itertools

import numpy as np
import pytest
from scipy import sparse

import gillespie_dask as gd
from gillespie_dask.engines.step_size import live_at_start
from gillespie_dask.expressions.evaluate import evaluate
from gillespie_dask.expressions.facts import can_be_negative, is_zero
from gillespie_dask.expressions.functions import FUNCTIONS
from gillespie_dask.expressions.trees import COMPARISONS, Call, Name, Number, nodes, show

ARGUMENTS = {name: function.arguments for name, function in FUNCTIONS.items()}
ARGUMENTS |= dict.fromkeys(["+", "*", "/", "^", "and", "or", *sorted(COMPARISONS)], 2)
ARGUMENTS |= {"neg": 1, "not": 1, "if": 3}
ZERO, COUNT, SIGNED = Name("zero"), Name("count"), Name("signed")
LEAVES = [ZERO, COUNT, SIGNED, *map(Number, [0.0, 0.5, 2.0, 3.0, -1.0])]
_GRID = np.meshgrid([0, 0.25, 1, 2, 4, 7.5], [-7.5, -4, -2, -1, -0.25, 0, 0.25, 1, 2, 4])
VALUES = {"zero": np.float64(0), "count": _GRID[0].ravel(), "signed": _GRID[1].ravel()}


def shown_zero(expr):
    return is_zero(expr, lambda part: part == ZERO, lambda name: name == SIGNED)


def shown_signed(expr):
    return can_be_negative(expr, lambda name: name == SIGNED)


def values_of(expr):
    """Return its values on the grid, wherever every part of it is finite."""
    with np.errstate(all="ignore"):
        parts = [evaluate(node, VALUES) + 0 * VALUES["count"] for node in nodes(expr)]
    return parts[0][np.isfinite(parts).all(axis=0)]


def random_tree(generator, depth, op=None):
    if op is None and (depth == 0 or generator.random() < 0.3):
        return LEAVES[generator.choice([0, 0, 1, *range(len(LEAVES))])]
    op = op or list(ARGUMENTS)[generator.integers(len(ARGUMENTS))]
    count = generator.integers(2, 4) if op in ("+", "*", "min", "max") else ARGUMENTS[op]
    return Call(op, tuple(random_tree(generator, depth - 1) for _ in range(count)))


@pytest.mark.parametrize("op", ARGUMENTS)
def test_every_fact_that_is_claimed_holds(op):
    generator = np.random.default_rng(list(op.encode()))
    trees = [Call(op, args) for args in itertools.product(LEAVES, repeat=ARGUMENTS[op])]
    trees += [random_tree(generator, 3, op) for _ in range(150)]
    for tree in trees:
        values = values_of(tree)
        assert not (shown_zero(tree) and values.any()), show(tree)
        assert shown_signed(tree) or (values >= 0).all(), show(tree)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_no_fact_of_a_function_is_missed(name):
    for args in itertools.product([ZERO, COUNT, SIGNED], repeat=ARGUMENTS[name]):
        call = Call(name, args)
        values = values_of(call)
        if ZERO in args and len(values):
            assert shown_zero(call) == (not values.any()), show(call)
        if args.count(SIGNED) < 2 and ZERO not in args:
            assert shown_signed(call) == (values < 0).any(), show(call)


def test_a_long_chain_of_conditions_is_read_once():
    asked, chain = [], ZERO
    for _ in range(20):
        chain = Call("if", (ZERO, Call("neg", (ZERO,)), chain))
    assert is_zero(chain, lambda part: asked.append(part) or part == ZERO)
    assert len(asked) <= 41


MATRIX = sparse.coo_array(([0.5, 2.0], ([0, 1], [1, 2])), shape=(40, 40))


def towns(factor, matrix=MATRIX):
    return gd.Model(
        axes={"town": 40},
        species={"I[town]": 5},
        parameters={"M[town, town]": matrix, "k": 2},
        reactions={"move[p in town, q in town]": f"I[p] -> I[q] @ ({factor}) * I[p]"},
    )


@pytest.mark.parametrize(
    "factor",
    [
        "sqrt(M[p, q])",
        "M[p, q]^2",
        "M[p, q]^(1 / 3)",
        "tanh(k * M[p, q])",
        "min(M[p, q], 1, I[q])",
        "max(M[p, q], 0)",
        "0.1 <= M[p, q]",
        "k if M[p, q] > 0.1 else 0",
    ],
)
def test_a_zero_of_a_matrix_is_seen_through_any_function(factor):
    model, dense = towns(factor), towns(factor, MATRIX.toarray())
    assert model.reactions == ("move[0,1]", "move[1,2]")
    assert sum(len(rows) for rows in live_at_start(dense).values()) == 2
    options = {"times": [1], "replicates": 3, "seed": 1, "method": "direct"}
    counts = [gd.Ensemble(m, **options).run(engine="numpy").counts for m in (model, dense)]
    np.testing.assert_array_equal(*counts)


@pytest.mark.parametrize(
    "factor", ["M[p, q]^k", "M[p, q]^0", "cos(M[p, q])", "max(M[p, q], 1)", "abs(min(M[p, q], k))"]
)
def test_what_need_not_be_zero_keeps_every_reaction(factor):
    assert len(towns(factor).reactions) == 1600
