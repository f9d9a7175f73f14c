"""Names of arrays that have far fewer elements than their axes have places."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import gillespie_dask as gd
from gillespie_dask.model.network.axes import Axes

NODES = 5000
# A hub, so that totals of equal length would be as large as the whole matrix.
SOURCES = np.r_[np.zeros(NODES - 1, int), np.arange(1, NODES - 1)]
TARGETS = np.r_[np.arange(1, NODES), np.arange(2, NODES)]


def network(matrix, labels):
    return gd.Model(
        axes={"node": labels},
        species={"I[node]": 3},
        parameters={"M[node, node]": matrix},
        definitions={"flow[p in node, q in node]": "M[p, q] * I[p]"},
        reactions={"move[p in node, q in node]": "I[p] -> I[q] @ flow[p, q]"},
        record=["I", "move", "flow"],
    )


@pytest.fixture(scope="module")
def star():
    matrix = sparse.coo_array((np.ones(len(SOURCES)), (SOURCES, TARGETS)), (NODES, NODES))
    return gd.Ensemble(network(matrix, NODES), times=[0, 0.2], replicates=2, seed=1).run(workers=1)


@pytest.fixture(scope="module")
def road():
    """One road between three towns. Each path is stopped before the last time."""
    model = network(sparse.coo_array(([1.0], ([0], [1])), (3, 3)), ["Ayr", "Bath, UK", "Cork"])
    ensemble = gd.Ensemble(model, times=[0, 99], replicates=2, seed=1, stop_when="I[Ayr] == 1")
    return ensemble.run(engine="numpy")


def test_flows_in_and_out_make_up_each_nodes_change(star):
    tracemalloc.start()
    inflow, outflow = (star.gillespie.total("move", axis) for axis in ("node", "node_2"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < NODES**2  # a byte for each place
    np.testing.assert_array_equal(inflow.values - outflow.values, star.gillespie["I"] - 3)
    np.testing.assert_array_equal(star.gillespie.total("move").sum("time"), star.event_count)
    assert (star.gillespie.total("flow").sel(time=0) == 3 * len(SOURCES)).all()


def test_the_whole_matrix_is_refused_but_its_entries_are_not(star):
    with pytest.raises(
        gd.Error, match="move has values for 9,997 of the 24,99.*total over an axis"
    ):
        star.gillespie["move"]
    assert "move" in star.gillespie
    means = star.gillespie.summary(["move"])["mean"]
    np.testing.assert_array_equal(means, star.firings.mean("replicate"))
    assert means["name"].values.tolist() == star.reaction.values.tolist()
    with pytest.raises(gd.Error, match="move has no such element"):
        star.gillespie["move[7, 0]"]


def test_one_element_is_found_without_a_look_at_the_others(star, monkeypatch):
    for method in ("find", "elements"):
        monkeypatch.delattr(Axes, method)
    np.testing.assert_array_equal(star.gillespie["I[7]"], star.counts[..., 7])
    np.testing.assert_array_equal(star.gillespie["move[0, 1]"], star.firings[..., 0])


def test_a_total_of_no_entries_is_zero_where_the_path_has_a_sample(road):
    outflow = road.gillespie.total("flow", "node_2")
    np.testing.assert_array_equal(outflow[0], [[3, 0, 0], [np.nan] * 3])


def test_a_part_of_the_entries_has_only_the_totals_that_it_covers(star):
    part = star.drop_sel(reaction="move[1,2]")
    assert 1 not in part.gillespie.total("move", "node_2")["node"]
    with pytest.raises(gd.Error, match="only a part of move is recorded"):
        part.gillespie.total("move", "node")


def test_a_label_with_a_comma_can_be_quoted(road):
    assert road.gillespie['flow[Ayr, "Bath, UK"]'][0, 0] == 3


def test_a_list_of_totals_has_the_nodes_with_no_entries(road):
    means = road.isel(time=[0]).gillespie.summary(["flow"], total="node_2")["mean"].squeeze()
    assert means.to_series().to_dict() == {
        "flow[Ayr,*]": 3,
        "flow[Bath, UK,*]": 0,
        "flow[Cork,*]": 0,
    }
