"""Which files are opened as Perdure's, and how."""

import os
import stat

import pytest

from perdure.core.errors import BadDatabase
from perdure.store import SqliteDatabase
from perdure.store.schema import FORMAT_VERSION
from tests.databases import SqliteFile
from tests.harness import Driver


@pytest.fixture
def file(tmp_path):
    return SqliteFile(tmp_path / "perdure.db")


def assert_refused_untouched(path, message):
    def contents():
        return {entry.name: entry.is_file() and entry.read_bytes() for entry in path.iterdir()}

    before = contents()
    with pytest.raises(BadDatabase, match=message) as refusal:
        SqliteDatabase(str(path / "perdure.db"))
    assert "perdure.db" in str(refusal.value)
    assert contents().items() >= before.items()


@pytest.mark.parametrize(
    "script",
    [
        "CREATE TABLE orders (id)",
        "PRAGMA journal_mode = WAL; CREATE TABLE orders (id)",
        "PRAGMA application_id = 7",
        "PRAGMA user_version = 1",
    ],
)
def test_another_programs_database_is_refused(file, tmp_path, script):
    file.sql(script)
    assert_refused_untouched(tmp_path, "another program's")


def test_a_newer_format_is_refused(file, tmp_path):
    file.open().close()
    file.sql(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    assert_refused_untouched(tmp_path, "newer Perdure")


@pytest.mark.parametrize("text", ["id,name\r\n" * 1000, "hello"], ids=["long", "short"])
def test_a_file_that_is_not_sqlite_is_refused(tmp_path, text):
    (tmp_path / "perdure.db").write_text(text)
    assert_refused_untouched(tmp_path, "not a SQLite file")


def test_a_truncated_database_is_refused(file, tmp_path):
    file.open().close()
    os.truncate(file.path, 5000)
    assert_refused_untouched(tmp_path, "malformed")


def test_a_directory_is_refused(tmp_path):
    (tmp_path / "perdure.db").mkdir()
    assert_refused_untouched(tmp_path, "is a directory")


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(BadDatabase, match=r"cannot create .*missing.*No such file"):
        SqliteDatabase(str(tmp_path / "missing" / "perdure.db"))


def test_an_empty_file_becomes_a_database(file, tmp_path):
    (tmp_path / "perdure.db").touch()
    file.open().close()
    assert file.sql("PRAGMA user_version") == [(FORMAT_VERSION,)]


def test_every_file_is_private_and_commits_are_synced(file, clock, tmp_path):
    engine = Driver(file.open(), clock, 0)
    engine.start()
    modes = {entry.name: stat.S_IMODE(entry.stat().st_mode) for entry in tmp_path.iterdir()}
    settings = engine.database.query("PRAGMA journal_mode; PRAGMA synchronous; PRAGMA fullfsync")
    engine.close()
    assert modes == {f"perdure.db{end}": 0o600 for end in ("", "-wal", "-shm", "-lock")}
    assert settings == [("wal",), (2,), (1,)]


def test_a_refused_file_is_not_held_open(file, tmp_path):
    file.sql("PRAGMA journal_mode = WAL; CREATE TABLE orders (id)")
    with pytest.raises(BadDatabase) as refusal:
        file.open()
    assert os.listdir(tmp_path) == ["perdure.db"], refusal  # which keeps its traceback alive
