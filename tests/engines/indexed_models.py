"""Random models with axes, in which the elements of an array differ in every way that they can."""

import numpy as np
from hypothesis import strategies as st
from scipy import sparse

import gillespie_dask as gd

NODES = 5
FACTORS = [
    "k[p]", "w[a, p]", "0.7", "(p + 1) / 3", "(p != 2)", "N[p] / 20", "force[a, p]", "mixed[p]",
    "(A[a, p - 1] if p > 0 else 1) / 4", "chain[p] / 9", "level[p]", 'B["old", 0] / 5',
    "sum(M[p, q] * B[a, q] for q in node) / 3", "sum(M[q, p] * N[q] for q in node) / 9",
    "sum(A) / 50", "sum(B[b, q] for b in age for q in node if q != p) / 40", "out[p]", "scaled[p]",
    "(time >= day[p])", "opened[1]", "(time > A[a, p] / 4)", "max(0, 1 - B[a, p] / 10 - k[p] / 10)",
    "curve[p]", "1 + sin(time + p) / 2",
]  # fmt: skip
EQUATIONS = [
    "A[a, p] -> B[a, p]", "B[a, p] -> A[a, p]", "A[a, p] -> 0", "A[a, p] + B[a, 1] -> 2 B[a, p]",
    'A[a, p] + A["young", p] -> B[a, 3]', "B[a, p] -> binomial(2, 0.3 + p / 20) A[a, p]",
]  # fmt: skip
MOVES = [
    "A[a, p] -> A[a, q] @ M[p, q] * A[a, p]",
    "B[a, p] -> B[a, q] @ mass_action(0.1 * (M[p, q] + M[q, p]))",
    "A[a, p] + B[a, q] -> 2 B[a, q] @ mass_action(0.01)",
    "B[a, p] -> A[a, q] @ M[p, q] * B[a, p] after uniform(0, k[q])",
]
STAYS = ["B[a, p] -> A[a, p] after gamma(shape=2, mean=k[p])", "B[a, p] -> 0 after 1 + p / 3"]
EVENTS = [
    ("[p in node]", {"at": "day[p]", "set": {"k[p]": "k[p] / 2", "A[age, p]": "A[age, p] + p"}}),
    ("", {"at": [0, 1], "set": {"k[3]": 2, 'w["old", node]': "node / 2"}}),
    ("[a in age, p in node]", {"when": "B[a, p] > 7", "set": {"B[a, p]": "floor(B[a, p] / 2)"}}),
    ("[p in node if p > 0]", {"when": "N[p] > N[p - 1]", "set": {"scaled[p]": "N[p] / 30"}}),
    ("[p in node]", {"every": "0.6 + p / 5", "set": {"M[p, node]": "M[p, node] * 0.8"}}),
    ("", {"every": 0.9, "draw": {"n[age, node]": "binomial(A[age, node], 0.3)"},
          "set": {"A[age, node]": "A[age, node] - n[age, node]", "B[old, 0]": "min(sum(n), 9)"}}),
    ("[p in node]", {"when": "N[p] < 22", "after": "uniform(0, 1)", "values_from_trigger": True,
                     "draw": {"n[age]": "poisson(1) if p < 2 else poisson(3) + poisson(1)"},
                     "set": {"B[age, p]": "n[age] + poisson(p)"}}),
    ("[p in node]", {"when": "A[young, p] > 5", "after": 0.3, "persistent": False,
                     "set": {"A[young, p]": "sum(poisson(1) for b in age)"}}),
    ("", {"times": [0, 0.5, 0.5, 0.5, 1, 1, 2.5], "from": [-1, -1, 0, 0, -1, 2, 4],
          "to": [4, 0, 1, -1, 2, 2, 3], "count": [1, 30, 20, 3, 2, 1, 0], "axis": "node",
          "move": ["A", "B"], "enter": 'A["young", node]', "unless": "k[node] > 1.9 + node"}),
]  # fmt: skip
INPUTS = [
    {},
    {"sweep": {"k[2]": [0, 1.5]}},
    {"parameters": {"w[old,1]": {"steps": {0: 1, 0.7: 0}}, "force[young,4]": 0.2}},
    {"sweep": {"M": {"one": sparse.eye(NODES, k=1), "two": sparse.eye(NODES, k=-2) * 0.5}}},
    {"initial": {"B[old,0]": 0, "B[young,3]": 9}, "stop_when": "sum(B) > 70 or N[2] == 0"},
]


@st.composite
def indexed_models(
    draw, factors=FACTORS, equations=EQUATIONS, others=(MOVES, STAYS, EVENTS), make=gd.Model
):
    def some(choices, most):
        return draw(st.lists(st.sampled_from(choices), max_size=most)) if choices else []

    reactions, (moves, stays, events) = {}, others
    for number, equation in enumerate([draw(st.sampled_from(equations)), *some(equations, 2)]):
        rate = " * ".join(f"({factor})" for factor in [0.3, *some(factors, 2)])
        reactions[f"r{number}[a in age, p in node]"] = f"{equation} @ mass_action({rate})"
    for number, move in enumerate(some(moves, 1)):
        reactions[f"m{number}[a in age, p in node, q in node]"] = move
    for number, stay in enumerate(some(stays, 2)):
        reactions[f"s{number}[a in age, p in node]"] = stay
    random = np.random.default_rng(draw(st.integers(0, 9)))
    matrix = random.random((NODES, NODES)) * (random.random((NODES, NODES)) < 0.4)
    return make(
        axes={"age": ["young", "old"], "node": NODES},
        species={
            "A[age, node]": random.integers(0, 12, (2, NODES)),
            "B[a in age, p in node]": draw(st.sampled_from([3, "poisson(p + 1) if a else 2"])),
        },
        parameters={
            "k[node]": [1, 0, "k[0] / 2", 1.5, 0.3],
            "w[age, node]": random.random((2, NODES)),
            "day[node]": "0.25 + node / 2",
            "M[node, node]": sparse.csr_array(matrix) if draw(st.booleans()) else matrix,
            "out[p in node]": "sum(M[p, q] for q in node)",
            "scaled[node]": "exp(-k[node])",
            "level[node]": {"steps": {0: 1, "day[node]": [0, 2, 1, "day[2] + 1", 0.5]}},
            "curve[node]": {
                "times": [0, 1, 5],
                "values": random.random((3, NODES)),
                "between": draw(st.sampled_from(["hold", "linear"])),
            },
        },
        definitions={
            "N[p in node]": "sum(A[a, p] + B[a, p] for a in age)",
            "force[a in age, p in node]": "sum(M[p, q] * B[a, q] / (N[q] + 1) for q in node) + 0.1",
            "mixed[p in node]": "0.5 if p < 2 else N[p] / 20",
            "chain[p in node]": "A[young, p] + (chain[p - 1] / 2 if p > 0 else 0)",
            "opened[node]": "time > day[node] + 0.1",
        },
        reactions=reactions,
        invariants=["N[node] < 1000 + time"] * draw(st.booleans()),
        events={f"e{n}{key}": event for n, (key, event) in enumerate(some(events, 3))},
    )
