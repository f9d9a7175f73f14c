"""SBML fires events of equal priority in random order, so a model that could tell is refused."""

import pytest
from sbml_text import document, element, event, math, rule

import gillespie_dask as gd

TIED = [
    event("e", "time >= 1", {"x": "1"}, priority="5"),
    event("f", "time >= 1", {"y": "1"}, priority="5"),
]


def load(*events, **lists):
    parameters = dict.fromkeys(["x", "y", "z", "w", "gap"], 0)
    return gd.loads(document(parameters=parameters, Events=events, **lists), "sbml")


def watcher(trigger, value="1", **settings):
    return event("g", trigger, {"A": value}, **settings)


CAN_TELL = {
    "a higher priority": [watcher("x > y", priority="9")],
    "a lower priority": [watcher("x > y", priority="1")],
    "no priority": [watcher("x > y")],
    "a value taken at the trigger": [watcher("x > 0", "y", priority="1")],
    "a value taken between them": [watcher("x > 0", "y", priority="9", from_trigger=False)],
    "a delay": [watcher("x > 0", delay="1 + y")],
    "a chain": [event("h", "x > 0", {"z": "1"}, priority="8"), watcher("z > y", priority="1")],
    "two that set one name": [
        watcher("x > 0", priority="9"),
        event("h", "y > 0", {"A": "2"}, priority="8"),
    ],
}
CANNOT_TELL = {
    "one name is watched": [watcher("x > 0", priority="9")],
    "a value taken after both": [watcher("x > 0", "y", priority="1", from_trigger=False)],
    "a value taken later": [watcher("x > 0", "y", priority="9", delay="1", from_trigger=False)],
    "a chain after both": [event("h", "x > 0", {"z": "1"}, priority="2"), watcher("z > w")],
    "both are read at another time": [watcher("time > 2", "x + y", priority="9")],
}


@pytest.mark.parametrize("others", CAN_TELL.values(), ids=CAN_TELL)
def test_an_event_that_can_tell_the_order_is_named(others):
    with pytest.raises(gd.Error, match="equal priority and event [gh] can tell which fires first"):
        load(*TIED, *others)


def test_the_order_can_be_seen_through_a_rule():
    with pytest.raises(gd.Error, match="event g can tell"):
        load(*TIED, watcher("gap > 0", priority="9"), Rules=[rule("gap", "x - y")])


def test_the_order_can_be_seen_by_a_constraint():
    with pytest.raises(gd.Error, match="a constraint can tell"):
        load(*TIED, Constraints=[element("constraint", math("x >= y"))])


@pytest.mark.parametrize("others", CANNOT_TELL.values(), ids=CANNOT_TELL)
def test_where_nothing_can_tell_both_orders_give_the_same(others):
    def final_count(tied):
        ensemble = gd.Ensemble(load(*tied, *others), times=[3], replicates=1, seed=1)
        return ensemble.run(engine="numpy").counts.sel(species="A").item()

    assert final_count(TIED) == final_count(TIED[::-1]) != 50


def test_events_at_different_times_have_no_order_to_tell():
    later = event("f", "time >= 2", {"y": "1"}, priority="5")
    assert len(load(TIED[0], later, watcher("x > y", priority="9")).events) == 3
