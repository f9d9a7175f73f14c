"""Damage is found, never read as numbers, and mended shard by shard."""

import shutil

import pytest
from click.testing import CliRunner
from store_checks import assert_finished, outbreaks, rewritten, snapshot

import gillespie_dask as gd
from gillespie_dask.cli.main import main


def _flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 4
    path.write_bytes(content)


DAMAGE = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "flipped": _flip_a_bit,
}


@pytest.fixture(params=DAMAGE)
def damage(request):
    return DAMAGE[request.param]


@pytest.fixture
def store(seir, tmp_path):
    outbreaks(seir).run(tmp_path / "seir.zarr", shard_size=4)
    return tmp_path / "seir.zarr"


@pytest.fixture(scope="module")
def clean(seir):
    return outbreaks(seir).run()


def test_a_sound_store_has_no_fault_and_is_not_written_to(store):
    before = snapshot(store)
    report = gd.verify(store, repair=True)
    assert (report.checked_shards, report.faults, report.repaired) == (3, (), False)
    assert snapshot(store) == before


def test_repair_recomputes_exactly_the_damaged_shards(store, clean, damage):
    damage(store / "counts/c.0.0.0")
    damage(store / "end_time/c.2")
    before = snapshot(store, "counts/c.*")
    report = gd.verify(store)
    assert not report
    assert report.damaged_shards == ((0,), (2,))
    assert "counts/c.0.0.0" in report.faults[0]
    assert not rewritten(store, before)
    assert gd.verify(store, repair=True).repaired
    assert rewritten(store, before) - {"counts/c.0.0.0"} == {"counts/c.2.0.0"}
    assert gd.verify(store).faults == ()
    assert_finished(store, clean)


@pytest.mark.parametrize("key", ["counts/c.1.0.0", "termination/c.2", "replicate/c.0", "time/c.0"])
def test_a_lost_chunk_is_never_read_as_numbers(store, damage, key):
    damage(store / key)
    with pytest.raises(gd.Error, match=f"chunk {key} is .*verify --repair"):
        gd.open(store).load()


def test_a_sound_chunk_in_the_wrong_place_is_found_by_recomputing(store, clean):
    shutil.copy(store / "counts/c.0.0.0", store / "counts/c.1.0.0")
    assert gd.verify(store, sample=0)
    report = gd.verify(store, repair=True)
    assert report.faults == ("the stored counts of replicate 4 are not what it recomputes to",)
    assert_finished(store, clean)


def test_a_chunk_from_before_an_extension_is_found(seir, store):
    short = (store / "counts/c.2.0.0").read_bytes()
    outbreaks(seir, 12).run(store)
    (store / "counts/c.2.0.0").write_bytes(short)
    with pytest.raises(gd.Error, match="counts in the store .* lacks replicates"):
        gd.open(store).load()
    assert gd.verify(store, repair=True).faults == ("chunk counts/c.2.0.0 lacks replicates",)
    assert_finished(store, outbreaks(seir, 12).run())


def test_a_shown_shard_is_checked_even_if_its_marker_is_lost(store, clean):
    (store / "gillespie/done/1-4").unlink()
    (store / "counts/c.1.0.0").unlink()
    assert gd.verify(store, repair=True).damaged_shards == ((1,),)
    assert_finished(store, clean)


@pytest.mark.parametrize("key", ["zarr.json", "counts/zarr.json", "species/c.0", "replicate/c.0"])
@pytest.mark.parametrize("how", ["missing", "truncated"])
def test_metadata_and_coordinates_are_mended_without_computing(store, clean, key, how):
    DAMAGE[how](store / key)
    before = snapshot(store, "counts/c.*")
    assert key in gd.verify(store).faults[0]
    assert gd.verify(store, repair=True).damaged_shards == ()
    assert not rewritten(store, before)
    assert gd.verify(store).faults == ()
    assert_finished(store, clean)


@pytest.mark.parametrize("key", ["zarr.json", "counts/zarr.json"])
def test_metadata_that_claims_too_many_replicates_is_mended(store, clean, key):
    (store / key).write_text((store / key).read_text().replace(" 10", " 90"))
    assert gd.verify(store, repair=True).faults == (f"{key} is missing or damaged",)
    assert gd.verify(store).faults == ()
    assert_finished(store, clean)


@pytest.mark.parametrize("pattern", ["gillespie/zarr.json", "gillespie/inputs/*.json"])
def test_a_damaged_definition_is_an_error(store, pattern):
    _flip_a_bit(next(store.glob(pattern)))
    with pytest.raises(gd.Error, match="damaged"):
        gd.verify(store, repair=True)


def test_the_command_exits_non_zero_until_the_fault_is_mended(store):
    def verify(*options):
        result = CliRunner().invoke(main, ["verify", str(store), *options])
        return result.exit_code, result.output

    (store / "counts/c.1.0.0").unlink()
    code, said = verify()
    assert code == 1
    assert "chunk counts/c.1.0.0 is missing" in said
    assert verify("--repair")[0] == 0
    assert verify() == (0, "Checked 3 shards: no fault found.\n")
