import json
import socket

import pytest

from orchestrator.model.errors import SweepError, UsageError
from orchestrator.store.backends import open_storage, s3_lock
from orchestrator.store.backends.base import Locked
from orchestrator.store.backends.bucket import Bucket


@pytest.fixture(autouse=True)
def _quick_locks(monkeypatch):
    monkeypatch.setattr(s3_lock, "RENEW_EVERY_S", 0.2)


@pytest.fixture(params=["folder", "s3"])
def location(request, tmp_path):
    return request.getfixturevalue("s3") if request.param == "s3" else tmp_path / "store"


def read_log(storage):
    with storage.fetch_log("run/log") as log:
        return log.read()


def test_files_are_listed_read_in_part_and_removed(location):
    storage = open_storage(location)
    assert storage.names() == []
    for name in ("run/b", "run/deep/a", "run2/c"):
        storage.put(name, b"0123456789")
    assert (storage.names(), storage.names("run")) == (["run", "run2"], ["b", "deep"])
    with storage.open("run/b") as file:
        file.seek(7)
        assert file.read() == b"789"
    storage.remove("run")
    assert (storage.names(), storage.exists("run/b")) == (["run2"], False)
    for read in (storage.read, storage.open, storage.fetch, storage.fetch_log):
        with pytest.raises(FileNotFoundError):
            read("run/b")


def test_a_write_that_fails_midway_leaves_the_earlier_file(location):
    storage = open_storage(location)
    storage.put("run/file", b"earlier")

    def write():
        with storage.write("run/file") as file:
            file.write(b"half")
            assert storage.read("run/file") == b"earlier"
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write()
    assert (storage.names("run"), storage.read("run/file")) == (["file"], b"earlier")


def test_a_log_grows_and_is_replaced_by_its_next_writer(location):
    first, second = open_storage(location), open_storage(location)
    with first.write_log("run/log"):
        pass
    for number in range(12):
        first.append_to_log("run/log", b"%x" % number)
    assert read_log(second) == b"0123456789ab"
    with second.write_log("run/log") as log:
        log.write(b"new")
    second.append_to_log("run/log", b"er")
    assert read_log(first) == b"newer"


def test_a_lock_has_one_holder_at_a_time(location):
    first, second = open_storage(location), open_storage(location)
    with first.lock("run/.lock"):
        assert second.is_locked("run/.lock")
        with pytest.raises(Locked), second.lock("run/.lock"):
            pass
    assert not second.is_locked("run/.lock")
    with second.lock("run/.lock"):
        assert first.is_locked("run/.lock")


def test_on_s3_a_frozen_writer_is_replaced_and_can_write_no_more(s3, monkeypatch):
    monkeypatch.setattr(s3_lock, "EXPIRES_AFTER_S", 0.5)
    monkeypatch.setattr(s3_lock.S3Lock, "_keep", lambda _: None)
    frozen, successor = open_storage(s3), open_storage(s3)
    with frozen.lock("run/.lock"):
        with frozen.write_log("run/log"):
            pass
        with successor.lock("run/.lock"):
            successor.put("run/record", b"new")
            for write in (frozen.put, frozen.append_to_log):
                with pytest.raises(SweepError, match="taken over"):
                    write("run/record" if write == frozen.put else "run/log", b"old")
    assert (successor.read("run/record"), read_log(successor)) == (b"new", b"")


def test_on_s3_a_write_that_froze_on_its_way_does_not_undo_a_later_one(s3, monkeypatch):
    monkeypatch.setattr(s3_lock, "EXPIRES_AFTER_S", 0.5)
    monkeypatch.setattr(s3_lock.S3Lock, "_keep", lambda _: None)
    frozen, successor, put_if = open_storage(s3), open_storage(s3), Bucket.put_if

    def overtaken(bucket, key, content, etag):
        if content == b"stale":
            with successor.lock("run/.lock"):
                successor.put("run/record", b"finished")
        return put_if(bucket, key, content, etag)

    monkeypatch.setattr(Bucket, "put_if", overtaken)
    with frozen.lock("run/.lock"):
        frozen.put("run/record", b"running")
        with pytest.raises(SweepError, match="taken over"):
            frozen.put("run/record", b"stale")
    assert successor.read("run/record") == b"finished"


def test_on_s3_a_writer_that_is_interrupted_in_a_request_can_still_save(s3, monkeypatch):
    monkeypatch.setattr(s3_lock.S3Lock, "_keep", lambda _: None)
    storage, put_if = open_storage(s3), Bucket.put_if

    def interrupted(*arguments):
        put_if(*arguments)
        raise KeyboardInterrupt

    with storage.lock("run/.lock"):
        with monkeypatch.context() as patch:
            patch.setattr(Bucket, "put_if", interrupted)
            with pytest.raises(KeyboardInterrupt):
                storage.put("run/record", b"running")
        storage.put("run/record", b"interrupted")
    assert (storage.read("run/record"), storage.is_locked("run/.lock")) == (b"interrupted", False)


def test_on_s3_a_dead_holder_is_known_at_once_only_where_its_pid_has_meaning(s3):
    storage = open_storage(s3)
    for host, is_held in ((s3_lock.pid_space(), False), (socket.gethostname(), True)):
        storage.put("run/.lock", json.dumps({"host": host, "pid": 2**22 + 1}).encode())
        assert storage.is_locked("run/.lock") == is_held


@pytest.mark.parametrize(
    ("uri", "cause"),
    [
        ("s3://absent/results", "no bucket `absent`"),
        ("s3://key:secret@sweeps", "AWS_ACCESS_KEY_ID"),
        ("ftp://host/results", "not a folder"),
        ("~nobody-at-all/results", "unknown user"),
    ],
)
def test_a_store_that_cannot_be_is_refused_by_its_cause(s3, uri, cause):
    with pytest.raises(UsageError, match=cause):
        open_storage(uri)
