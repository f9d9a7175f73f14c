"""Matrices that are given by their entries."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse

import gillespie_dask as gd

DENSE = np.array([[0, 0.5, 0], [0, 0, 0.25], [1, 2, 0]])
OTHER = np.array([[0, 0, 3], [0, 0, 0.25], [0, 0, 0]])
ENTRIES = pd.DataFrame({"town": [*"ccab"], "town_2": [*"babc"], "M": [2, 1, 0.5, 0.25]})


def towns(matrix, labels="abc", **more):
    return gd.Model(
        axes={"town": [*labels]},
        species={"S[town]": 30, "I[town]": 2},
        parameters={"M[town, town]": matrix, "flow[p in town, q in town]": "M[q, p] / 2"},
        reactions={
            "move[p in town, q in town]": "I[p] -> I[q] @ flow[p, q] * I[p]",
            "catch[p in town]": "S[p] -> I[p] @ S[p] * sum(M[p, q] * I[q] for q in town) / 40",
        },
        **more,
    )


def counts(model, **options):
    return gd.Ensemble(model, times=[1, 2], replicates=5, seed=1, **options).run().counts


@pytest.mark.parametrize(
    "matrix",
    [
        sparse.csr_array(DENSE),
        sparse.coo_matrix(([2, 1, 0.25, 0.25, 0.25], ([2, 2, 0, 0, 1], [1, 0, 1, 1, 2])), (3, 3)),
        {"table": ENTRIES},
        {"table": ENTRIES.set_axis(["x", "y", "w"], axis=1), "from": "x", "to": "y", "value": "w"},
    ],
)
def test_entries_give_the_paths_of_the_whole_matrix(matrix):
    model = towns(matrix)
    assert model.reactions[:5] == ("move[a,c]", "move[b,a]", "move[b,c]", "move[c,b]", "catch[a]")
    assert model == towns(sparse.csr_array(DENSE)) == gd.Model(**model.to_dict())
    xr.testing.assert_equal(counts(model), counts(towns(DENSE)))


def test_columns_named_from_and_to_need_no_keys(tmp_path):
    edges = ENTRIES.set_axis(["from", "to", "M"], axis=1)[["to", "M", "from"]]
    (tmp_path / "edges.csv").write_text("Roads,2021\n" + edges.to_csv(index=False))
    assert towns({"table": tmp_path / "edges.csv"}) == towns({"table": ENTRIES})
    xr.testing.assert_equal(
        counts(towns(OTHER), parameters={"M": edges}),
        counts(towns(OTHER), parameters={"M": ENTRIES}),
    )
    with pytest.raises(gd.Error, match="there is no column 'M'"):
        counts(towns(OTHER), parameters={"M": edges.rename(columns={"M": "flow"})})


def test_a_listing_shows_how_many_places_have_an_entry():
    assert "M[town, town] (4 of 9)" in repr(towns({"table": ENTRIES}))
    assert "M[town, town] (9)" in repr(towns(DENSE))


def test_entries_can_change_over_time():
    steps = {"steps": {0: sparse.csr_array(DENSE), 1: sparse.csr_array(OTHER)}}
    expected = counts(towns({"steps": {0: DENSE, 1: OTHER}}))
    xr.testing.assert_equal(counts(towns(steps)), expected)
    xr.testing.assert_equal(counts(towns({"table": ENTRIES}), parameters={"M": steps}), expected)
    table = pd.concat([ENTRIES.assign(day=0), ENTRIES.assign(day=1, M=ENTRIES.M * 2)])
    over_time = towns({"table": table, "time": "day", "beyond": "hold"})
    xr.testing.assert_equal(counts(over_time), counts(towns({"steps": {0: DENSE, 1: 2 * DENSE}})))
    with pytest.raises(gd.Error, match="no row for time 1, town b, town_2 c"):
        towns({"table": table[:-1], "time": "day"})


@pytest.mark.parametrize("own", [DENSE, sparse.csr_array(DENSE)], ids=["dense", "sparse"])
def test_scenarios_may_have_other_entries(own, tmp_path):
    sweep = {"M": {"open": ENTRIES, "shut": sparse.csr_array(OTHER), "none": 0, "all": OTHER + 1}}
    options = {"times": [1, 2], "replicates": 5, "seed": 1}
    ds = gd.Ensemble(towns(own), sweep=sweep, **options).run(tmp_path)
    for label, matrix in zip(sweep["M"], (DENSE, OTHER, 0, OTHER + 1), strict=True):
        np.testing.assert_array_equal(ds.counts.sel(M=label), counts(towns(matrix)))
    path = gd.replay(tmp_path, replicate=3, at={"M": "shut"})
    np.testing.assert_array_equal(path.states[-1], ds.counts[1, 3, -1])
    states = ds.gillespie.states()
    later = gd.Ensemble(towns(own), times=[3], start=states, seed=1).run()
    alone = gd.Ensemble(
        towns(OTHER), times=[3], seed=1, start=states[["time", "counts"]].isel(M=1, drop=True)
    )
    np.testing.assert_array_equal(later.counts[1], alone.run().counts)


def test_carried_entries_are_refused_on_other_labels():
    model = towns({"table": ENTRIES})
    ds = gd.Ensemble(model, times=[1], replicates=2, parameters={"M": OTHER}).run()
    with pytest.raises(gd.Error, match="entries are for other labels along town"):
        gd.Ensemble(towns({"table": ENTRIES}, "cba"), times=[2], start=ds.gillespie.states())


def test_a_large_network_is_stored_as_arrays_and_opens_without_its_names(tmp_path):
    nodes = 30_000
    ring = sparse.eye(nodes, k=1) + sparse.eye(nodes, k=-1)
    model = towns(ring, range(nodes), definitions={"total": "sum(I)"}, record=["total", "I[7]"])
    assert len(repr(model)) < 1000
    ds = gd.Ensemble(model, times=[0.01], replicates=2, seed=1).run(tmp_path)
    assert max(file.stat().st_size for file in tmp_path.rglob("inputs/*.json*")) < 400_000
    assert gd.verify(tmp_path).ok
    assert (ds.gillespie["total"] > 2 * nodes).all()


@pytest.mark.parametrize(
    ("matrix", "more", "message"),
    [
        (sparse.eye(4), {}, r"shape \(4, 4\), not \(3, 3\)"),
        (sparse.eye(3) * np.inf, {}, "must be finite"),
        (
            {"table": pd.concat([ENTRIES, ENTRIES])},
            {},
            "row 5: town c, town_2 b is already in row 1",
        ),
        ({"table": ENTRIES.set_axis([*"xyM"], axis=1)}, {}, "with 'from' and 'to'"),
        ({"places": [[0], [3]], "values": [1]}, {}, "positions on the axes"),
        ({"table": ENTRIES}, {"events": {"e": {"at": 1, "set": {"M[a, town]": 1}}}}, "entry of 0"),
        ({"table": ENTRIES}, {"record": ["move[a,b]"]}, "move has no such element"),
    ],
)
def test_a_faulty_matrix_is_refused(matrix, more, message):
    with pytest.raises(gd.Error, match=message):
        towns(matrix, **more)


def test_a_bare_frame_of_entries_is_a_table_in_a_model_too():
    assert towns(ENTRIES) == towns({"table": ENTRIES})


def test_initial_counts_can_be_a_table():
    def first(people):
        table = {"table": pd.DataFrame({"town": [*"cab"], "n": people}), "value": "n"}
        ensemble = gd.Ensemble(towns(DENSE), times=[0], replicates=1, initial={"S": table})
        return ensemble.run(engine="numpy").gillespie["S"].values.ravel().tolist()

    assert first([3, 1, 2]) == [1, 2, 3]
    with pytest.raises(gd.Error, match=r"row 2: 1\.5 is no count"):
        first([3, 1.5, 2])


@pytest.mark.parametrize("one", [ENTRIES, {"table": ENTRIES}, {"table": "roads.csv", "value": "M"}])
def test_one_table_is_no_sweep(one):
    with pytest.raises(gd.Error, match="this is one table; sweep a list of them"):
        gd.Ensemble(towns(ENTRIES), times=[0], replicates=1, sweep={"M": one})
