"""Stores of binomial steps from release 0.2.0 keep the paths of that revision of the method.

Each zip is an unfinished store, and the JSON beside it has what that release made of it.
"""

import json
import shutil

import format_2
import pytest
from recorded_values import assert_gives_its_paths_again, assert_values

import gillespie_dask as gd

# It has all that revision 2 steps otherwise: cuts, recurring conditions, doses and a merger.
CLINIC = gd.Model(
    species={"S": 300, "I": 20, "A": 10},
    parameters={"gamma": 0.25},
    reactions={
        "infection": "S -> I @ S * I / 512 * (1 + (time % 1 > 0.625))",
        "dose": "S -> 0 @ 24 * (S > 0)",
        "recovery": "I -> 0 @ gamma * I",
        "merger": "2 A -> A @ mass_action(1)",
    },
    events={
        "visit": {"at": [1.25, 1.375], "set": {"I": "I + 5"}},
        "weekend": {"when": "time % 2 > 1.75", "set": {"S": "S + 7"}},
    },
    observations={"cases": "poisson(infection / 16 + 0.5)"},
)
STEPS = {"method": "binomial", "dt": 0.5, "seed": 5, "sweep": format_2.SWEEP, "replicates": 6}
LARGER = {
    "steps": lambda: gd.Ensemble(CLINIC, times=[3, 6], **STEPS),
    "steps_summary": lambda: gd.Ensemble(CLINIC, times=[3, 6], keep="summary", **STEPS),
    "steps_filter": lambda: gd.Filter(CLINIC, format_2.DATA, particles=4, **STEPS),
}


@pytest.mark.parametrize("name", LARGER)
def test_it_opens_resumes_verifies_and_extends(name, engine, tmp_path):
    shutil.unpack_archive(format_2.FOLDER / f"{name}.zip", store := tmp_path / "store")
    recorded = json.loads((format_2.FOLDER / f"{name}.json").read_text())
    assert_values(gd.open(store, partial=True), recorded["shown"])

    finished = gd.resume(store, engine=engine)
    assert_values(finished, recorded["finished"])
    assert_gives_its_paths_again(store, recorded)

    larger = LARGER[name]().run(store, engine=engine)
    assert larger.attrs["method_revision"] == 1
    assert gd.verify(store).faults == ()
