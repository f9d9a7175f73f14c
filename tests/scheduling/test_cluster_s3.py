"""Stores on a real S3 server process."""

import logging
import socket
import traceback
import uuid
from dataclasses import dataclass
from pathlib import Path

import dask.config
import fsspec
import pytest
import xarray as xr
from loopback import Loopback, wait_until
from store_checks import assert_equal, assert_identical, outbreaks

import gillespie_dask as gd
from gillespie_dask.scheduling import pacing
from gillespie_dask.scheduling.reducing import Gathering
from gillespie_dask.storage import remote
from gillespie_dask.storage.locations import files_at

pytestmark = pytest.mark.slow

SECRETS = {"key": "dummy-key-1234", "secret": "dummy/secret+5678", "token": "dummy-token-9012"}


@dataclass
class Server:
    folder: Path
    options: dict

    def __post_init__(self):
        self.files = fsspec.filesystem("s3", use_listings_cache=False, **self.options)

    def fail(self, mode, after_markers=0):
        (self.folder / "fault").write_text(f"{mode} {after_markers}")

    def recover(self):
        (self.folder / "fault").unlink(missing_ok=True)

    def requests(self):
        return (self.folder / "requests").read_text().splitlines()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s3")
    with Loopback(folder) as processes, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        process = processes.python(Path(__file__).with_name("s3_server.py"), folder)
        endpoint = wait_until(lambda: processes.output(process)).strip()
        assert endpoint.startswith("http://127.0.0.1:"), endpoint
        server = Server(folder, SECRETS | {"endpoint_url": endpoint})
        server.files.mkdir("bucket")
        yield server


@pytest.fixture
def s3(server):
    (server.folder / "requests").write_text("")
    yield server
    server.recover()


@pytest.fixture
def url():
    return f"s3://bucket/{uuid.uuid4().hex}/seir.zarr"


def test_a_cluster_fills_and_extends_a_store_and_no_secret_is_kept(seir, s3, url, cluster):
    cluster.worker(env={"DASK_LOGGING__DISTRIBUTED": "debug"})
    for size in (6, 10):
        ensemble = outbreaks(seir, size)
        done = ensemble.run(url, client=cluster.address, shard_size=4, storage_options=s3.options)
        assert_equal(done, ensemble.run())
    assert_equal(xr.open_zarr(url, storage_options=s3.options), ensemble.run())
    status = gd.status(url, storage_options=s3.options)
    assert status.complete
    shown = f"{cluster.output()} {status} {status!r} {done!r} {done.encoding} {done.counts.data!r}"
    written = b"".join(s3.files.cat(url, recursive=True, on_error="omit").values())
    assert b"format_version" in written
    for secret in SECRETS.values():
        assert secret not in shown
        assert secret.encode() not in written


def test_status_and_resume_make_no_request_for_each_shard(seir, s3, url):
    counts = []
    for size in (1, 12):
        outbreaks(seir, size).run(url, shard_size=1, storage_options=s3.options)
        before = len(s3.requests())
        assert gd.status(url, storage_options=s3.options).finished_shards == size
        gd.resume(url, storage_options=s3.options)
        counts.append(len(s3.requests()) - before)
    assert counts[0] == counts[1]


def test_a_lost_object_is_found_and_repaired(seir, s3, url):
    outbreaks(seir, 8).run(url, shard_size=4, storage_options=s3.options)
    s3.files.rm_file(f"{url}/counts/c.1.0.0")
    with pytest.raises(gd.Error, match="counts/c.1.0.0 is missing"):
        gd.open(url, storage_options=s3.options).load()
    assert gd.verify(url, repair=True, storage_options=s3.options).damaged_shards == ((1,),)
    assert_equal(gd.open(url, storage_options=s3.options), outbreaks(seir, 8).run())


@pytest.mark.parametrize("mode", ["down", "mute", "400:RequestTimeout"])
def test_a_passing_outage_is_waited_out(seir, s3, url, in_background, mode):
    s3.fail(mode, after_markers=1)
    outcome = in_background(outbreaks(seir).run, url, shard_size=4, storage_options=s3.options)
    wait_until(lambda: sum(line.startswith(mode) for line in s3.requests()) >= 5)
    s3.recover()
    assert_equal(outcome(), outbreaks(seir).run())


def test_a_lasting_outage_is_a_clear_error_and_the_work_goes_on(seir, s3, url):
    s3.fail("down", after_markers=2)
    impatient = dask.config.set({"gillespie.storage-patience": 0.5})
    with impatient, pytest.raises(gd.Error, match=f"cannot .* the store {url}: .*tried"):
        outbreaks(seir).run(url, shard_size=4, workers=1, storage_options=s3.options)
    s3.recover()
    before = len(s3.requests())
    assert_equal(gd.resume(url, storage_options=s3.options), outbreaks(seir).run())
    (written,) = (line for line in s3.requests()[before:] if "PUT" in line and "/counts/c." in line)
    assert "counts/c.2.0.0" in written


def test_refused_credentials_fail_at_once_and_are_not_quoted(seir, s3, url, caplog):
    s3.fail("denied")
    with caplog.at_level(logging.INFO), pytest.raises(gd.Error, match=r"Permission.*\*\*\*") as e:
        outbreaks(seir).run(url, storage_options=s3.options)
    assert len(s3.requests()) == 1
    said = "".join(traceback.format_exception(e.value)) + caplog.text
    assert not [secret for secret in SECRETS.values() if secret in said]


@pytest.mark.parametrize(
    "answer",
    ["400:InvalidToken", "400:ExpiredToken", "400:InvalidBucketName", "501:NotImplemented"],
)
def test_a_refusal_is_not_tried_again(s3, url, answer):
    files = files_at(url, s3.options)
    s3.fail(answer)
    for call in (lambda: files.read("key"), lambda: files.write("key", b"new")):
        with pytest.raises(gd.Error, match=f"It is {answer[4:]}$"):
            call()
    assert len(s3.requests()) == 2


def test_a_botocore_that_would_drop_the_condition_writes_no_store(seir, s3, url, monkeypatch):
    monkeypatch.setattr(remote, "version", lambda _: "1.35.68")
    remote._require_conditional_writes.cache_clear()
    with pytest.raises(gd.Error, match="needs botocore 1.35.69 or later, and this is 1.35.68"):
        outbreaks(seir).run(url, shard_size=4, storage_options=s3.options)
    assert not s3.files.exists(f"{url}/gillespie/zarr.json")


def test_a_missing_bucket_is_not_made(seir, s3):
    with pytest.raises(gd.Error, match="bucket does not exist"):
        outbreaks(seir).run("s3://no-such-bucket/x", storage_options=s3.options)
    assert not s3.files.exists("no-such-bucket")


def test_a_foreign_prefix_is_never_written_to(seir, s3, url):
    s3.files.pipe_file(f"{url}/data/notes.txt", b"mine")
    with pytest.raises(gd.Error, match="is no gillespie_dask store"):
        outbreaks(seir).run(url, storage_options=s3.options)
    assert len(s3.files.find(url)) == 1


def test_an_endpoint_that_refuses_connections_is_a_clear_error(s3, url):
    with socket.socket() as closed, dask.config.set({"gillespie.storage-patience": 0}):
        closed.bind(("127.0.0.1", 0))
        options = s3.options | {"endpoint_url": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        with pytest.raises(gd.Error, match="Could not connect to the endpoint"):
            gd.status(url, storage_options=options)


@pytest.mark.parametrize(("present", "size"), [(None, 1), (b"old", 1), (b"old", 101 * 2**20)])
def test_an_update_never_overwrites_a_write_that_it_did_not_see(s3, url, present, size):
    """What keeps a second creator, or a short chunk, from winning a race."""
    files, seen = files_at(url, s3.options), []
    if present:
        files.write("key", present)

    def revise(content):
        seen.append(content)
        if len(seen) == 1:
            files.write("key", b"rival")
        return None if content == b"rival" else bytes(size)

    files.update("key", revise)
    assert seen == [present, b"rival"]
    assert files.read("key") == b"rival"


def test_a_cluster_fills_a_summary_although_a_worker_is_killed(seir, s3, url, cluster, monkeypatch):
    def summary(replicates):
        return outbreaks(seir, replicates, keep="summary", sweep={"beta": [0.2, 0.3]})

    def kill_and_add(gathering, span, part):
        monkeypatch.undo()
        cluster.kill(worker)
        cluster.worker()
        gathering.add(span, part)

    worker, where = cluster.worker(), {"client": cluster.address, "storage_options": s3.options}
    summary(6).run(url, shard_size=20, storage_options=s3.options)
    clean = summary(200).run(workers=1)
    # The kill comes with the first of 20 shards, and the last ones cannot have been sent by then.
    monkeypatch.setattr(pacing, "_LEAST_IN_FLIGHT", 8)
    monkeypatch.setattr(Gathering, "add", kill_and_add)
    assert_identical(summary(200).run(url, **where), clean)
    assert worker.poll() is not None
    assert_equal(xr.open_zarr(url, storage_options=s3.options).load(), clean)
    assert gd.verify(url, sample=400, **where).faults == ()  # which recomputes it on the cluster
    assert_identical(summary(200).run(client=cluster.address), clean)
