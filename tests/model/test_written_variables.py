"""How a variable is written, and what a slip in it is told."""

import pandas as pd
import pytest

import gillespie_dask as gd

DECAY = {"initial": 1, "rate": "-V"}


def test_initial_values_come_from_a_table(tmp_path):
    (tmp_path / "herds.csv").write_text("herd,load\nb,-2.5\na,0.25\n")
    (tmp_path / "herds.yaml").write_text(
        "axes: {herd: [a, b]}\n"
        "variables:\n"
        "  W[herd]: {initial: {table: herds.csv, value: load}, rate: 1}\n"
    )
    model = gd.load(tmp_path / "herds.yaml")
    assert model.variables == {"W[a]": 0.25, "W[b]": -2.5}
    (tmp_path / "herds.csv").unlink()
    model.save(tmp_path / "saved.yaml")
    assert gd.load(tmp_path / "saved.yaml") == model


def test_an_initial_value_is_no_time_series():
    table = {"table": pd.DataFrame({"day": [0, 1], "V": [1, 2]}), "time": "day"}
    with pytest.raises(gd.Error, match="variables.V: an initial value cannot change with time"):
        gd.Model(variables={"V": {"initial": table, "rate": 1}})


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"variables": {"dV/dt": "-V"}}, "write V: {initial: ..., rate: '-V'}"),
        ({"variables": {"V'": "-V"}}, "write V: {initial: ..., rate: '-V'}"),
        ({"species": {"V": DECAY}}, "belongs under variables"),
        ({"parameters": {"V": DECAY}}, "belongs under variables"),
        ({"variables": {"V": DECAY}, "reactions": {"r": "V -> 0 @ V"}}, "V is a variable"),
        ({"variables": {"V": DECAY}, "reactions": {"r": "0 -> V @ 1"}}, "V is a variable"),
    ],
)
def test_a_slip_is_told_its_remedy(sections, message):
    with pytest.raises(gd.Error) as caught:
        gd.Model(**sections)
    assert message in str(caught.value)
