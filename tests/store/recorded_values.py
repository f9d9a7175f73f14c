"""Holds a store that a release wrote to what that release made of it, which is kept as JSON."""

import numpy as np

import gillespie_dask as gd

REPLAYED = {"replicate": 1, "at": {"gamma": 0.25}}  # the path whose events are counted


def values_of(dataset):
    """As JSON has them. Sketches of event times are left out: they spell out every bit."""
    found = {}
    inexact = ["end_time_sketch", "first_fired_sketch"]
    for name, variable in dataset.drop_vars(inexact, errors="ignore").variables.items():
        values = variable.to_numpy()
        values = np.datetime_as_string(values, "s") if variable.dtype.kind == "M" else values
        found[name] = [list(variable.dims), np.asarray(values).tolist()]
    return found


def assert_values(dataset, recorded, rtol=1e-9):
    """The last bits of a float depend on the maths library."""
    found = values_of(dataset)
    for name, (dims, values) in recorded.items():
        assert found[name][0] == dims, name
        actual, expected = np.array(found[name][1]), np.array(values)
        assert actual.shape == expected.shape, name
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, rtol=rtol, atol=1e-12, err_msg=name)
        else:
            np.testing.assert_array_equal(actual, expected, name)


def status_of(store):
    status = gd.status(store)
    return vars(status) | {"stages": list(status.stages)}


def assert_opens_unfinished(store, recorded):
    assert not gd.status(store).complete
    assert recorded["status"].items() <= status_of(store).items()
    assert_values(gd.open(store, partial=True), recorded["shown"])


def assert_gives_its_paths_again(store, recorded):
    """A finished store gives the last states and replays a path, if it is of a kind that can."""
    if "states" in recorded:
        states = gd.open(store).gillespie.states()
        if "pending" in recorded["states"] and "delayed" in states.dims:  # as format 2 held it
            states = states.assign(pending=states.gillespie.pending().to_xarray())
        assert_values(states, recorded["states"])
    if "replayed_events" in recorded:
        assert gd.replay(store, **REPLAYED).event_count == recorded["replayed_events"]
