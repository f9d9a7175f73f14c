"""Registers of movements, and the method that gives each node a clock."""

import os
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from indexed_models import EQUATIONS, EVENTS, FACTORS, STAYS, indexed_models
from scipy import sparse, stats
from ways import every_way, mean_agrees, run, variance_agrees

import gillespie_dask as gd
from gillespie_dask.engines.compiled.codegen import node_rates
from gillespie_dask.engines.compiled.methods.nodes import engine as nodes_engine
from gillespie_dask.jit.units import load_generated


def farms(rows, *, register=None, **sections):
    table = pd.DataFrame(rows, columns=["time", "from", "to", "count"])
    sections = {"species": {"S[farm]": [30, 0, 4], "I[farm]": [10, 0, 0]}} | sections
    event = {"table": table, "move": ["S", "I"], "enter": "S"} | (register or {})
    return gd.Model(axes={"farm": ["a", "b", "c"]}, events={"trade": event}, **sections)


@every_way
@pytest.mark.parametrize("count", [1, 5, 25])
def test_those_who_move_are_drawn_without_replacement(way, count):
    ds = run(farms([(1, "a", "b", count)]), way, times=[1], replicates=1500).gillespie
    moved, law = ds["I"].sel(farm="b"), stats.hypergeom(40, 10, count)
    assert mean_agrees(moved, law.mean())
    assert variance_agrees(moved, law.var())
    assert count == 1 or not mean_agrees(moved, 1.15 * law.mean())
    assert (ds["S"].sel(farm="b") + moved == count).all()
    assert (ds["I"].sum("farm") == 10).all()


@every_way
def test_rows_act_in_order_of_time_and_then_as_written(way):
    rows = [
        (2, "b", None, 3),
        (0, None, "b", 2),
        (2, "c", "b", 1),
        (1, "c", "b", 1),
        (3, "b", "b", 1),
    ]
    ds = run(farms(rows), way, times=[0, 1, 1.5, 2, 9], replicates=2, record=["S", "trade"])
    assert ds.gillespie["S"].sel(farm="b")[0].values.tolist() == [2, 3, 3, 1, 1]
    assert ds.gillespie["trade"][0].values.tolist() == [1, 1, 0, 2, 1]
    assert ds.end_time.values.tolist() == [2, 2]


@every_way
def test_moving_more_than_are_there_names_the_row(way, tmp_path):
    (tmp_path / "moves.csv").write_text("Moves\ntime,from,to,count\n9,a,b,1\n\n2,c,,3\n2,c,a,2\n")
    with pytest.raises(gd.Error, match="row 6 of trade moves 2 from farm c, which has only 1"):
        run(farms([], register={"table": tmp_path / "moves.csv"}), way, times=[3], replicates=1)


@every_way
def test_a_row_is_skipped_if_the_condition_holds_at_either_end(way):
    rows = [
        (1, "c", "b", 1),
        (2, "c", "a", 1),
        (3, "a", "c", 1),
        (4, None, "a", 1),
        (5, "c", "b", 1),
    ]
    model = farms(rows, register={"unless": "I[farm] > most or time > 4"}, parameters={"most": 0})
    ds = run(model, way, times=[9], replicates=1, record=["trade"], sweep={"most": [0, 99]})
    assert ds.firings.values.ravel().tolist() == [1, 4]


@every_way
def test_each_node_has_its_own_condition_where_their_formulas_differ(way):
    rows, closed = [(1, None, "b", 7), (1, None, "c", 3)], {"closed[farm]": [0, "1 - closed[a]", 0]}
    model = farms(rows, register={"unless": "closed[farm]"}, parameters=closed)
    assert run(model, way, times=[1], replicates=1).gillespie["S"].values.tolist() == [[[30, 0, 7]]]


@every_way
def test_those_who_move_keep_their_stays(way):
    stay = {"recovery[farm]": "I[farm] -> S[farm] after 3"}
    ds = run(farms([(2, "a", "b", 40)], reactions=stay), way, times=[2.9, 3], replicates=2)
    assert ds.gillespie["I"].sel(farm="b").values.tolist() == [[10, 0]] * 2


@every_way
def test_a_continued_run_repeats_no_row(way):
    model = farms([(day, None, "b", 1) for day in range(5)])
    states = run(model, way, times=[2], replicates=2).gillespie.states()
    ds = run(model, way, times=[2, 4], replicates=None, start=states)
    assert ds.gillespie["S"].sel(farm="b").values.tolist() == [[3, 5]] * 2


def test_a_file_with_dates_gives_the_model_of_a_frame_and_is_stored(tmp_path):
    (tmp_path / "moves.csv").write_text("Date;From;To;Head\n14.01.2021;A;b;2\n15.01.2021;NA;c;1\n")
    dated = {"calendar": "2021-01-13"}
    model = farms([], register={"table": tmp_path / "moves.csv", "count": "head"}, **dated)
    assert model == farms([(1, "a", "b", 2), (2, None, "c", 1)], **dated)
    model.save(tmp_path / "saved.yaml")
    assert gd.load(tmp_path / "saved.yaml") == model
    gd.Ensemble(model, times=[3], replicates=3, seed=1).run(tmp_path / "store")
    (tmp_path / "moves.csv").unlink()
    assert len(gd.replay(tmp_path / "store", replicate=2).model_events) == 2
    with pytest.raises(gd.Error, match="SBML cannot hold a register"):
        model.save(tmp_path / "saved.xml")


@pytest.mark.parametrize(
    ("row", "register", "message"),
    [
        ((1, "a", "d", 1), {}, "row 1: 'd' in column 'to' is no label of axis 'farm'"),
        ((1, None, None, 1), {}, "row 1: from and to are both empty"),
        ((1, "a", "b", 1.5), {}, "row 1: 1.5 is no count"),
        ((1, "a", "b", 1), {"move": ["S", "R"]}, "'R' is no species"),
        ((1, "a", "b", 1), {"move": ["S", "S"]}, "under 'move' twice"),
        ((1, "a", "b", 1), {"from": "source"}, "no column 'source'"),
        (("2021-01-01", "a", "b", 1), {}, "needs a model with a calendar"),
    ],
)
def test_a_faulty_register_is_refused(row, register, message):
    with pytest.raises(gd.Error, match=message):
        farms([row], register=register)


# Mostly within a node, so that there are several; a few link them into one.
in_nodes = indexed_models(
    [f for f in FACTORS if "sin" not in f and "curve" not in f and "sum(" not in f],
    EQUATIONS[:3] * 3 + EQUATIONS,
    ([], STAYS[:1], EVENTS + EVENTS[-1:] * 4),
)


@settings(max_examples=25)
@given(in_nodes)
def test_nodes_give_the_same_paths_in_scans_and_in_order_of_time(model):
    common = {"replicates": 6, "seed": 1, "method": "nodes"}
    coarse = gd.Ensemble(model, times=[1, 3], **common).run(workers=1)
    fine = gd.Ensemble(model, times=np.arange(97) / 32, peaks=["A", "B"], **common).run(workers=1)
    xr.testing.assert_equal(fine.counts.sel(time=[1, 3]), coarse.counts)
    for name in ("event_count", "end_time", "termination"):
        xr.testing.assert_equal(fine[name], coarse[name])
    path = gd.simulate(model, t_end=3, seed=1, replicate=4, method="nodes")
    np.testing.assert_array_equal(path.sample(fine.time), fine.counts[4])


def test_generated_rates_give_the_paths_of_the_interpreter(monkeypatch):
    terms = [*(f"{name}(share[p])" for name in ("sqrt", "exp", "cos")), "min(A[p], 3)", "N[p] % 3"]
    terms += [f"(A[p] {op} B[old, p])" for op in ("<", ">=", "==", "!=", "and", "or", "^ 0.1 *")]
    terms += ["(not A[p])", "-(A[p] > 99)", "(2 if A[p] > 4 else share[p]) - share[p]"]
    sections = {
        "axes": {"age": ["young", "old"], "node": 70},
        "species": {"A[node]": "node % 9", "B[age, node]": 2},
        "definitions": {
            "N[p in node]": "1 + sum(B[a, p] for a in age)",
            "share[node]": "A[node] / N[node]",
        },
        "reactions": {"r[a in age, p in node]": f"A[p] -> B[a, p] @ A[p] * ({' + '.join(terms)})"},
    }

    def path():
        return gd.simulate(gd.Model(**sections), t_end=0.1, seed=1, method="nodes").times

    with mock.patch.object(nodes_engine, "load_generated", wraps=load_generated) as loading:
        generated = path()
        monkeypatch.setattr(node_rates, "SMALLEST_FAMILY", 1000)
        np.testing.assert_array_equal(path(), generated)
    assert loading.call_count == 1


def test_nodes_run_a_sum_whose_definition_is_another_term_in_some_nodes():
    model = gd.Model(
        axes={"age": 2, "node": 70},
        species={"A[node]": 1, "B[age, node]": 3},
        definitions={"f[a in age, p in node]": "2 * B[a, p] if (a == 0) == (p < 30) else 0"},
        reactions={"r[p in node]": "A[p] -> 0 @ A[p] * sum(f[a, p] for a in age)"},
    )
    ds = run(model, ("compiled", "nodes"), times=[0.1], replicates=100)
    assert mean_agrees(ds.gillespie["A"], np.exp(-0.6))


def test_a_change_reaches_every_node_that_reads_a_sum_with_no_entries():
    model = gd.Model(
        axes={"node": 2},
        species={"A[node]": 0, "X[node]": 0, "Y[node]": 0},
        parameters={"M[node, node]": sparse.eye(2, k=1), "k": {"steps": {0: 0, 1: 5}}},
        definitions={"f[p in node]": "k + sum(M[p, q] * A[q] for q in node)"},
        reactions={"x[node]": "0 -> X[node] @ f[node]", "y[node]": "0 -> Y[node] @ f[node]"},
    )
    ds = run(model, ("compiled", "nodes"), times=[2], replicates=200)
    assert mean_agrees(ds.event_count, 20)
    assert not mean_agrees(ds.event_count, 15)


def agrees_with_direct(model, method, **changes):
    options = {"times": [3], "replicates": 1200}
    direct = gd.Ensemble(model, seed=0, method="direct", **options).run(workers=1)
    other = gd.Ensemble(model, seed=1, method=method, **options, **changes).run(workers=1)
    a, b = (np.c_[ds.counts[:, 0], ds.event_count, ds.end_time] for ds in (direct, other))
    return stats.ks_2samp(a, b, method="asymp").pvalue.min() > 1e-7


@pytest.mark.slow
@settings(max_examples=15)
@given(in_nodes)
def test_nodes_have_the_distribution_of_the_direct_method(model):
    assert agrees_with_direct(model, "nodes")


def test_the_comparison_sees_a_rate_that_is_10_percent_off():
    reactions = {"infection[farm]": "S[farm] -> I[farm] @ k * S[farm]"}
    model = farms([(1, "a", "b", 20)], parameters={"k": 0.3}, reactions=reactions)
    assert agrees_with_direct(model, "nodes")
    assert not agrees_with_direct(model, "nodes", parameters={"k": 0.33})


def test_nodes_refuse_a_smooth_rate():
    model = farms([], reactions={"r[farm]": "0 -> I[farm] @ 1 + sin(time)"})
    with pytest.raises(gd.Error, match="moves smoothly with time; use 'rejection'"):
        gd.Ensemble(model, times=[1], replicates=1, method="nodes")


@pytest.mark.skipif("GILLESPIE_DASK_DATA" not in os.environ, reason="needs GILLESPIE_DASK_DATA")
def test_the_herds_give_the_published_values():
    model = gd.load(Path(os.environ["GILLESPIE_DASK_DATA"]) / "herds/herds.yaml")
    ensemble = gd.Ensemble(model, times=[365, 730, 1095, 1460], t_start=-1, replicates=24, seed=1)
    ds = ensemble.run()
    assert ensemble.method == "nodes"
    assert (ds.counts.sum("species") == [196_259, 196_506, 196_562, 196_368]).all()
    infected = ds.gillespie["I"].sum("herd").T
    assert all(map(mean_agrees, infected, [55_760, 16_250, 8_857, 9_223]))


@every_way
def test_stays_start_afresh_at_a_node_with_another_number_of_them(way):
    stays = {
        "recovery[farm]": "I[farm] -> S[farm] after 3",
        "cull": 'I["b"] -> 0 after 100',
    }
    ds = run(farms([(2, "a", "b", 40)], reactions=stays), way, times=[4.9, 5], replicates=2)
    assert ds.gillespie["I"].sel(farm="b").values.tolist() == [[10, 0]] * 2


def test_enter_can_settle_the_axis():
    table = pd.DataFrame({"time": [1], "from": [None], "to": ["b"], "count": [2]})
    trade = {"table": table, "move": "S", "enter": 'S["calf", herd]'}
    herds = {"axes": {"age": ["calf", "cow"], "herd": [*"ab"]}, "species": {"S[age, herd]": 1}}
    named = gd.Model(events={"trade": trade | {"axis": "herd"}}, **herds)
    assert gd.Model(events={"trade": trade}, **herds) == named
    with pytest.raises(gd.Error, match="name the axis"):
        gd.Model(events={"trade": trade | {"enter": "S"}}, **herds)


def test_an_index_with_no_name_is_the_time_only_if_it_holds_dates():
    table, dated = (
        pd.DataFrame({"from": ["a"], "to": ["b"], "count": [2]}),
        {"calendar": "2021-01-13"},
    )
    by_date = {"table": table.set_axis(pd.to_datetime(["2021-01-15"]))}
    assert farms([], register=by_date, **dated) == farms([(2, "a", "b", 2)], **dated)
    with pytest.raises(gd.Error, match="no column, and no index, named 'time'"):
        farms([], register={"table": table}, **dated)


def test_without_counts_a_row_is_one_individual_unless_a_column_might_hold_them():
    table = pd.DataFrame({"time": [1, 2], "from": "a", "to": "b", "breed": "Angus"})
    singly = farms([(1, "a", "b", 1), (2, "a", "b", 1)])
    assert farms([], register={"table": table}) == singly
    tagged = table.assign(tag=[17, 18])
    assert farms([], register={"table": tagged, "count": 1}) == singly
    with pytest.raises(gd.Error, match=r"'tag' holds numbers.*count: 1"):
        farms([], register={"table": tagged})


def test_a_file_with_only_a_header_is_refused_but_an_empty_frame_is_not(tmp_path):
    (tmp_path / "moves.csv").write_text("time,from,to,count\n")
    with pytest.raises(gd.Error, match=r"moves\.csv: there are no rows"):
        farms([], register={"table": tmp_path / "moves.csv"})
    assert farms([]).to_dict()["events"]["trade"]["times"] == []
