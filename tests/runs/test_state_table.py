"""The layout that stores have of a state, which follows from the order of its table."""

import numpy as np

from gillespie_dask.problem.state.continuation import Handover, Labels


def test_the_stored_columns_are_those_of_earlier_releases():
    labels = Labels(("X", "Y"), ("a", "b"), ("event",), ())
    blocks = {"counts": np.array([[8, 9]]), "values": np.arange(7.0)[None]}
    handover = Handover.of_blocks(labels, blocks)
    expected = {
        "counts": [8, 9],
        "time": 0,
        "last_active": 1,
        "changed": [2, 3],
        "changed_at": [4, 5],
        "triggered": [6],
    }
    assert {name: handover[name][0].tolist() for name in expected} == expected
    empty = Handover.empty(labels, (1,)).blocks
    assert {name: block.shape for name, block in empty.items()} == {
        name: block.shape for name, block in blocks.items()
    }
