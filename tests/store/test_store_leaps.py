"""A store of leaps from release 0.2.0 keeps the paths of that revision of the method."""

import shutil

import format_2

import gillespie_dask as gd

MODEL = gd.Model(
    species={"C": 990_099},
    reactions={"bind": "0 -> C @ 100 * (1000000 - C)", "part": "C -> 0 @ C"},
)
RELEASED = [[990247, 990259], [990589, 990025], [989785, 990148]]


def test_it_resumes_verifies_extends_and_replays(tmp_path):
    shutil.unpack_archive(format_2.FOLDER / "leaps.zip", tmp_path)
    assert not gd.status(tmp_path).complete
    assert gd.resume(tmp_path).counts.values[..., 0].tolist() == RELEASED[:2]
    assert gd.verify(tmp_path).faults == ()

    def larger():
        return gd.Ensemble(MODEL, times=[0.5, 1], replicates=3, seed=1, method="tau")

    assert larger().run(tmp_path).counts.values[..., 0].tolist() == RELEASED
    assert gd.replay(tmp_path, replicate=2).states[-1, 0] == RELEASED[2][1]
    assert larger().run().counts.values[..., 0].tolist() != RELEASED
