"""Registers whose rows move a share of a node, and SimInf's tables of events."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from ways import WAYS, mean_agrees, run, variance_agrees

import gillespie_dask as gd

METHODS = [(way, {}) for way in (*WAYS, ("compiled", "tau"))]
METHODS += [((engine, "binomial"), {"dt": 0.5}) for engine in ("numpy", "compiled")]
COLUMNS = ["time", "from", "to", "count", "share"]
ROWS = [(1, "a", "b", 0, 0.25), (2, None, "c", None, 0.5), (3, "a", None, 0, 1)]


def farms(rows, columns=COLUMNS, **register):
    table = pd.DataFrame(rows, columns=columns)
    return gd.Model(
        axes={"farm": ["a", "b", "c"]},
        species={"S[farm]": [400, 0, 8], "I[farm]": [12, 0, 100]},
        events={"trade": {"table": table, "move": ["S", "I"], "enter": "S"} | register},
    )


def susceptible_at_the_end(model):
    return gd.mean_field(model, times=[9]).gillespie["S"].values.ravel().tolist()


@pytest.mark.parametrize(("way", "options"), METHODS, ids=["-".join(way) for way, _ in METHODS])
def test_each_individual_moves_with_the_chance(way, options):
    ds = run(farms(ROWS), way, times=[2, 3], replicates=400, **options).gillespie
    susceptible, infected = ds["S"].sel(time=2), ds["I"].sel(time=2)
    for moved, present, share in [
        (susceptible.sel(farm="b"), 400, 0.25),
        (infected.sel(farm="b"), 12, 0.25),
        (susceptible.sel(farm="c") - 8, 8, 0.5),
    ]:
        assert mean_agrees(moved, present * share)
        assert variance_agrees(moved, present * share * (1 - share))
        assert not mean_agrees(moved, 1.3 * present * share)
    assert (susceptible.sel(farm=["a", "b"]).sum("farm") == 400).all()
    assert not (ds["S"] + ds["I"]).sel(farm="a", time=3).any()


def test_the_engines_draw_the_same_shares():
    model = farms([(1, "a", "a", 0, 0.5), (1, "b", "c", 0, 0.5), (1, "a", "c", 3, 0), *ROWS])
    first, second = (run(model, way, times=[1, 2, 3], replicates=20) for way in WAYS[:2])
    xr.testing.assert_equal(first.counts, second.counts)


def test_those_who_move_keep_their_stays(engine):
    model = gd.Model(
        **farms(ROWS[:1]).to_dict() | {"reactions": {"recovery[farm]": "I[farm] -> 0 after 2"}}
    )
    infected = run(model, (engine, "direct"), times=[1.5, 2.5], replicates=20).gillespie["I"]
    assert infected.sel(time=1.5, farm="b").any()
    assert not infected.sel(time=2.5).any()


def test_the_mean_field_moves_the_share_exactly():
    assert susceptible_at_the_end(farms(ROWS)) == [0, 100, 12]
    assert susceptible_at_the_end(farms([(1, "b", "a", 0, 0.5)])) == [400, 0, 8]


@pytest.mark.parametrize(
    ("rows", "columns", "register"),
    [
        ([(1, "a", "b", 0.25)], ["time", "from", "to", "proportion"], {}),
        ([(1, "a", "b", 0.25)], ["time", "from", "to", "sold"], {"share": "sold"}),
        ([(1, "a", "b")], ["time", "from", "to"], {"share": 0.25}),
        ([(1, "a", "b", 103, "ignored"), (2, "a", "c", 0, None)], COLUMNS, {}),
    ],
)
def test_ways_to_write_a_share(rows, columns, register):
    assert susceptible_at_the_end(farms(rows, columns, **register)) == pytest.approx([300, 100, 8])


@pytest.mark.parametrize(
    ("row", "register", "message"),
    [
        ((1, "a", "b", 0, 25), {}, "row .*: 25 is no share; it must be from 0 to 1"),
        ((1, "a", "b", 0, -0.1), {}, "-0.1 is no share"),
        ((1, "a", "b", 0, 0), {"share": 2}, "from 0 to 1, as 0.1 is for 10%, got 2"),
        ((1, "a", "b", None, None), {}, "column 'count' is empty"),
        ((1, "a", "b", 0.5, None), {}, "0.5 is no count.*name a column of shares with 'share'"),
        ((1, "a", "0", 1, 0), {}, "0 in column 'to' .*stands for no farm, leave those cells empty"),
    ],
)
def test_a_bad_row_is_refused(row, register, message):
    with pytest.raises(gd.Error, match=message):
        farms([row], **register)


def test_a_register_of_counts_is_written_without_shares():
    with_column = farms([(1, "a", "b", 3, 0.5)])
    assert "share" not in with_column.to_dict()["events"]["trade"]
    assert with_column == farms([(1, "a", "b", 3)], COLUMNS[:-1])


def test_shares_last_in_saved_models_and_in_stores(tmp_path):
    model, store = farms(ROWS), tmp_path / "store"
    model.save(tmp_path / "model.yaml")
    assert gd.load(tmp_path / "model.yaml") == model
    gd.Ensemble(model, times=[3], replicates=6, seed=1).run(store, engine="numpy", workers=1)
    assert gd.verify(store, engine="numpy").ok
    other = farms([(1, "a", "b", 0, 0.3), *ROWS[1:]])
    with pytest.raises(gd.Error, match="trade"):
        gd.Ensemble(other, times=[3], replicates=6, seed=1).run(store, engine="numpy", workers=1)


def siminf_model(tmp_path, text, herds=(1, 2, 3)):
    (tmp_path / "events.csv").write_text(text, encoding="utf-8")
    event = {"table": tmp_path / "events.csv", "move": ["S"], "enter": "S"}
    return gd.Model(axes={"herd": list(herds)}, species={"S[herd]": 8}, events={"trade": event})


HEADER = "event,time,node,dest,n,proportion,select,shift\n"


@pytest.mark.parametrize("kinds", [("exit", "enter", "extTrans"), (0, 1, 3)])
@pytest.mark.parametrize("herds", [(1, 2, 3), (1, 2, 3, 0)])
def test_a_table_of_siminf_is_read_as_it_is(tmp_path, kinds, herds):
    rows = "{},1,1,0,2,0,4,0\n{},1,2,0,4,0,1,0\n{},2,2,3,0,0.25,4,0\n".format(*kinds)
    found = susceptible_at_the_end(siminf_model(tmp_path, HEADER + rows, herds))
    np.testing.assert_array_equal(found, [6, 9, 11, 8][: len(herds)])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("exit,1,1,0,2,0,1,0\nintTrans,1,1,0,2,0,1,1", "row 3: this event shifts"),
        ("extTrans,1,1,2,2,0,1,1", "row 2: this event shifts"),
        ("exit,1,1,0,2,0,1,0\nexit,1,1,0,2,0,2,0", "'select' is 1 in some rows and 2 in others"),
    ],
)
def test_what_a_register_cannot_do_of_siminf_is_refused(tmp_path, rows, message):
    with pytest.raises(gd.Error, match=message):
        siminf_model(tmp_path, HEADER + rows)


CELLS = st.sampled_from(["", "0", "1", "2", "3", "0.5", "-1", "NA", "x", "1e99", "exit", "enter"])
SOUND_ROW = ["extTrans", "1", "1", "2", "0", "0.5", "1", "0"]


@settings(max_examples=100)
@given(st.lists(st.dictionaries(st.integers(0, 7), CELLS, max_size=3), min_size=1, max_size=3))
def test_any_table_gives_sound_rows_or_a_clean_error(tmp_path_factory, changes):
    rows = (",".join(row.get(n, cell) for n, cell in enumerate(SOUND_ROW)) for row in changes)
    try:
        model = siminf_model(tmp_path_factory.getbasetemp(), HEADER + "\n".join(rows))
    except gd.Error:
        assert any(changes)
        return
    register = model.to_dict()["events"]["trade"]
    assert len(register["times"]) == len(changes)
    for count, share in zip(register["count"], register.get("share", ()), strict=False):
        assert share == 0 or (count == 0 and 0 < share <= 1)


def test_a_row_with_neither_a_count_nor_a_share_is_refused():
    table = pd.DataFrame({"time": [1, 2], "from": "a", "to": "b", "share": [0.5, None]})
    with pytest.raises(gd.Error, match="row 2: this row has no share, and no column gives it a"):
        gd.Model(
            axes={"herd": ["a", "b"]},
            species={"S[herd]": 100},
            events={"trade": {"table": table, "move": ["S"]}},
        )
