"""What a host, or an operator, does to a SQLite file that is open."""

import os
import shutil
from contextlib import closing

import pytest

import perdure
from perdure.core.errors import BadDatabase, ShutOut
from perdure.runtime import transfer
from perdure.store import SqliteDatabase
from perdure.store.sqlite import location
from tests.sdk.support import Programs

job = perdure.remote("job")


def count(path):
    return Programs().run("-m", "perdure", "activity", "count", "--db", str(path))


def test_work_survives_a_host_that_copies_its_folder(tmp_path):
    (tmp_path / "data").mkdir()
    with perdure.connect_sync(path := tmp_path / "data" / "perdure.db") as client:
        for number in range(1, 4):
            client.start(job)
            shutil.copytree(path.parent, tmp_path / f"copy{number}")
            assert count(path) == (0, f"{number}\n")
            assert os.path.exists(f"{path}-wal")
    assert not os.path.exists(f"{path}-wal")


def test_a_copy_in_the_middle_of_a_batch_lets_no_other_writer_in(tmp_path):
    (tmp_path / "data").mkdir()
    with closing(SqliteDatabase(path := str(tmp_path / "data" / "perdure.db"))) as database:
        database.begin()
        shutil.copytree(tmp_path / "data", tmp_path / "copy")
        script = f"from perdure.store import *; SqliteDatabase({path!r}).begin()"
        status, output = Programs().run("-c", script)
        database.rollback()
    assert status and f"{ShutOut.__name__}: process {os.getpid()} " in output


def test_a_second_path_to_a_live_file_is_refused_and_nothing_is_lost(tmp_path):
    first, second = tmp_path / "first.db", tmp_path / "second.db"
    with perdure.connect_sync(first) as client:
        client.start(job)
        os.link(first, second)
        status, output = count(second)
        assert status == 1 and ("hard link" in output)
        client.start(job)
    assert count(first) == (0, "2\n")


@pytest.mark.parametrize("what", ["file", "wal"])
def test_an_engine_whose_file_is_taken_away_saves_its_work_and_stops(tmp_path, what):
    first, second = tmp_path / "first.db", tmp_path / "second.db"
    with perdure.connect_sync(first) as client:
        client.start(job.options(id="before"))
        first.rename(second) if what == "file" else os.unlink(f"{first}-wal")
        with pytest.raises(perdure.Unavailable, match="moved, replaced or deleted"):
            client.start(job)
        with perdure.connect_sync(second if what == "file" else first) as other:
            assert other.count("ActivityId = 'before'") == 1


def test_a_new_client_lists_while_another_process_holds_the_write_lock(tmp_path):
    with perdure.connect_sync(path := tmp_path / "perdure.db") as client:
        client.start(job)
    with closing(SqliteDatabase(str(path))) as holder:
        holder.begin()
        assert count(path)[1].splitlines()[0] == "1"
        holder.rollback()


@pytest.mark.parametrize(
    ("point", "kind", "cause"),
    [("/my\\040data", "nfs4", "network file system"), ("/my\\040data/a.db", "ext4", "on its own")],
)
def test_a_place_that_would_lose_work_is_refused(tmp_path, point, kind, cause):
    mounts = tmp_path / "mountinfo"
    mounts.write_text(f"1 0 8:1 / / rw - ext4 /dev/a rw\n2 1 0:9 / {point} rw - {kind} b rw\n")
    location.check("/my data 2/a.db", mounts)
    with pytest.raises(BadDatabase, match=cause):
        location.check("/my data/a.db", mounts)


def test_a_backup_clears_away_the_drafts_of_killed_ones(tmp_path):
    SqliteDatabase(path := str(tmp_path / "perdure.db")).close()
    (left := tmp_path / ".monday.db.x1.perdure.partial").write_bytes(b"half")
    transfer.back_up(path, str(tmp_path / "tuesday.db"))
    assert not left.exists()
