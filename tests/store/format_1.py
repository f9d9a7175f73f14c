"""The ensemble in `format-1.zarr`. That store was written once, and is never made again."""

from pathlib import Path

import gillespie_dask as gd

STORE = Path(__file__).with_name("format-1.zarr")


def ensemble(replicates=5):
    model = gd.Model(
        species={"S": 30, "I": 3, "R": 0},
        parameters={"beta": 0.5, "gamma": 0.1},
        definitions={"N": "S + I + R", "share": "I / N"},
        reactions={"infection": "S -> I @ beta * S * share", "recovery": "I -> R @ gamma * I"},
    )
    return gd.Ensemble(
        model,
        times=[0, 4, 8, 16],
        replicates=replicates,
        seed=2**70 + 1,
        sweep={"beta": [0.25, 0.5]},
        parameters={"gamma": [n / 16 for n in range(1, replicates + 1)]},
        record=["S", "I", "recovery", "share"],
        peaks=["I"],
        stop_when="I >= 15",
        method="direct",
    )
