"""Random models with variables, and the options that run some of their species as real numbers."""

import indexed_models
import numpy as np
from hypothesis import strategies as st
from plain_models import (
    BURSTS,
    DELAYED_EVENTS,
    DELAYS,
    DRAWN_EVENTS,
    EVENTS,
    FACTORS,
    SPECIES,
    TIME_FACTORS,
    models,
)

import gillespie_dask as gd

RATES_OF_V = [
    "0.4 * V", "1.1 - V * A / 9", "V * (1 - V / (2 + B))", "boost * (x > 0.21)", "0",
    "300 * (1 + C / 7 - V)", "sqrt(V) * dose", "3 * exp(-(time - 1.3)^2 / 1e-4)",
]  # fmt: skip
RATES_OF_X = ["cos(3 * time)", "1.3 - V - x", "(A - B) / 11", "k - 2 if x > 0.13 else k / 3"]
MOVING_FACTORS = ["V", "1 / V", "exp(-x^2)", "(V > 1.17)", "max(x, 0)", "density / 5", "dose"]
THRESHOLD_EVENTS = [
    {"when": "V >= 1.61", "set": {"V": "V / 1.9", "A": "binomial(A, 0.5)"}},
    {"when": "x > 0.19 and B > 1", "set": {"x": "normal(-0.2, 0.1)", "C": "C + 1"}},
    {"when": "abs(x - 0.11) < 1e-3", "set": {"k": "0.9 * k"}},
    {"when": "V * time > 1.23", "after": "0.3 * V", "set": {"V": "V + x^2"}, "persistent": False},
    {"when": "density < 4.37", "after": 0.21, "set": {"x": "-x"}, "values_from_trigger": True},
    {"every": 0.83, "set": {"V": "uniform(0.8, 1.2)"}},
]
OBSERVATIONS = {
    "seen": "normal(V + A, 0.1)",
    "fired": {"law": "normal(r0 + x, 1)", "over": 0.75},
}


def _with_variables(draw, model, events):
    chosen = draw(st.lists(st.sampled_from(events), max_size=2))
    sections = model | {
        "variables": {
            "V": {"initial": 1, "rate": draw(st.sampled_from(RATES_OF_V))},
            "x": {"initial": 0, "rate": draw(st.sampled_from(RATES_OF_X))},
        },
        "observations": OBSERVATIONS,
    }
    sections["parameters"]["dose"] = {
        "times": [0, 1.1, 9],
        "values": [0, 1, 0],
        "between": "linear",
    }
    sections["definitions"]["density"] = "total / V"
    sections["events"] |= {f"t{number}": event for number, event in enumerate(chosen)}
    return gd.Model(**sections)


@st.composite
def plain_runs(draw):
    """A model without axes in which every species is whole, and options for its ensemble."""
    factors = FACTORS + TIME_FACTORS + MOVING_FACTORS * 4
    events = EVENTS + DRAWN_EVENTS + DELAYED_EVENTS
    delays = draw(st.sampled_from([(), [*DELAYS, "V / 3"]]))
    sections = draw(models(factors, events, BURSTS, delays, make=dict))
    model = _with_variables(draw, sections, THRESHOLD_EVENTS)
    endings = [{}, {}, {"max_events": 9}, {"stop_when": "V > 1.43 or x < -0.31 or C == 0"}]
    return model, _recording(model) | draw(st.sampled_from(endings))


@st.composite
def continuous_runs(draw):
    """The same, with some or all of the species as real numbers."""
    # A rate that flows and jumps at each whole number would take the NumPy engine many steps.
    factors = [f for f in FACTORS if not any(word in f for word in ("floor", "==", "not", "if"))]
    events = [
        {"at": [0.5, 1.5], "set": {"A": "A + 3", "k": "k / 2"}},
        {"when": "B > 7.3", "set": {"B": "floor(B / 2)", "C": "C + 1"}},
        {"when": "A == 0", "set": {"A": 2}, "fires_at_start": False},
        {"every": 0.7, "set": {"C": "poisson(C / 2 + 1)", "k": "uniform(1, 2)"}},
    ]
    bursts = ["", "geometric(mean=k) A"]
    sections = draw(models(factors + TIME_FACTORS + MOVING_FACTORS, events, bursts, make=dict))
    # Where a flow came to rest at a sharp brake, rounding alone would decide what still fires.
    sections["reactions"] = {
        name: text.replace("(total < 40)", "max(0, 1 - total / 40)")
        for name, text in sections["reactions"].items()
    }
    model = _with_variables(draw, sections, [THRESHOLD_EVENTS[n] for n in (0, 1, 2, 5)])
    ways = [{"method": "mean_field"}, *({"continuous": [*names]} for names in ("A", "BC", "ABC"))]
    return model, _recording(model) | draw(st.sampled_from(ways))


def _recording(model):
    names = [*SPECIES, "V", "x", "density", "k", *model.reactions, *model.events, *OBSERVATIONS]
    return {"record": names, "peaks": ["A", "x", "density"]}


@st.composite
def indexed_runs(draw):
    """A model with axes, tables and registers, and options for its ensemble."""
    way = draw(st.sampled_from([{}, {}, {"continuous": ["A", "B"]}, {"method": "mean_field"}]))
    factors = [*indexed_models.FACTORS, *["W[p]", "sum(W) / 5", "(W[p] > 1.21)"] * 5]
    others = [indexed_models.MOVES, indexed_models.STAYS, indexed_models.EVENTS]
    if way:
        timed = [event for event in indexed_models.EVENTS if not {"when", "draw"} & {*event[1]}]
        factors = [factor for factor in factors if "time > A" not in factor]
        others = [indexed_models.MOVES[:3], [], timed]
    sections = draw(indexed_models.indexed_models(factors, others=others, make=dict))
    rates = ["k[p] * W[p] / 3", "N[p] / 17 - W[p]", "sum(M[p, q] * W[q] for q in node) / 2"]
    initial = 1 + np.arange(indexed_models.NODES) / 31
    sections["variables"] = {
        "W[p in node]": {"initial": initial, "rate": draw(st.sampled_from(rates))}
    }
    if draw(st.booleans()):
        halving = {"W[p]": "W[p] / 2", "A[old, p]": "binomial(A[old, p], 0.5)"}
        sections["events"]["split[p in node]"] = {"when": "W[p] > 1.37", "set": halving}
    sections["observations"] = {
        "seen[p in node]": {"law": "poisson(r0[young, p] + W[p])", "over": 1}
    }
    inputs = draw(st.sampled_from(indexed_models.INPUTS[:3]))
    recording = {"record": ["A", "B", "W", "N", "r0", "seen"], "peaks": ["W", "N[1]"]}
    return gd.Model(**sections), recording | inputs | way
