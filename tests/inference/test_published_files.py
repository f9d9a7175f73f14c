"""Files that are read just as they were published, if GILLESPIE_DASK_DATA is set."""

import os
from pathlib import Path

import pytest

import gillespie_dask as gd

FOLDER = Path(os.environ.get("GILLESPIE_DASK_DATA", ""))
pytestmark = pytest.mark.skipif(not FOLDER.name, reason="needs GILLESPIE_DASK_DATA")


def test_weekly_admissions_of_one_state():
    data = gd.Data(
        FOLDER / "flusight/as_of_2023-12-23.csv.gz",
        columns={"admissions": "value"},
        where={"location": "01", "date": {"from": "2023-09-09"}},
        period="mmwr_week",
    )
    model = gd.load(FOLDER / "flusight/admissions.yaml")
    filters = gd.Filter(model, data)
    line = "admissions: 2023-09-10 to 2023-12-24, every 7 days, each over 7 days, none missing"
    assert line in repr(filters)


def test_the_nation_is_a_total_among_the_states():
    def model(**where):
        table = {"table": FOLDER / "flusight/locations.csv", **where}
        return gd.Model(
            calendar="2022-01-29",
            axes={"state": table | {"value": "location_name"}},
            species={"H[state]": 1},
            observations={"admissions[state]": "poisson(H[state])"},
        )

    def population(**where):
        table = {"table": FOLDER / "flusight/locations.csv", **where}
        counts = {"N[location]": table | {"value": "population"}}
        return sum(gd.Model(axes={"location": table}, species=counts).species.values())

    states = {"location": {"not": "US"}}
    with pytest.raises(gd.Error, match="row 2: 'US' in column 'location' looks like a total"):
        population()
    assert population(where=states) == 343_314_283

    path = FOLDER / "flusight/latest.csv.gz"
    columns = {"admissions": "value", "state": "location_name"}
    with pytest.raises(gd.Error, match="'US' in column 'location_name' looks like a total"):
        gd.Filter(model(), gd.Data(path, columns=columns))
    filters = gd.Filter(model(where=states), gd.Data(path, columns=columns, where=states))
    assert "36 missing, 11,924 values" in repr(filters)


def test_cells_that_were_each_seen_once():
    data = gd.Data(FOLDER / "dusp1/cells.csv")
    assert "RNA_nuc: time 0 to time 180, every 10 to 30, none missing, 9,639 values" in repr(data)
    with pytest.raises(gd.Error, match="separate individuals"):
        gd.Filter(gd.load(FOLDER / "dusp1/dusp1.yaml"), data)
