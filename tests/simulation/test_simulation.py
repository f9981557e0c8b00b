"""A quick batch of seeds, and proof that the checks can fail."""

import re

import pytest

from perdure.core.activity import attempts
from perdure.core.activity.state import RUNNING
from perdure.engine import leases
from perdure.engine.committer import Committer
from perdure.store import News
from perdure.store.postgres.database import PostgresDatabase
from perdure.store.sqlite.database import SqliteDatabase
from tests.databases import SqliteFile, only_postgres, only_sqlite
from tests.simulation.run import SeedFailed, simulate


@pytest.mark.parametrize("first", [0, 1000, 2000])
def test_nothing_acknowledged_is_lost(database, first):
    for seed in range(first, first + (30 if isinstance(database, SqliteFile) else 7)):
        simulate(seed, database)


def test_a_seed_gives_the_same_run_each_time(database):
    for seed in range(3):
        first, second = simulate(seed, database), simulate(seed, database)
        assert (first.elapsed, first.counts) == (second.elapsed, second.counts)
        assert first.ledger.records == second.ledger.records


def catch(database, symptom):
    """A bug has several symptoms, and which comes first changes with the load."""
    for seed in range(300):
        try:
            simulate(seed, database)
        except SeedFailed as failure:
            if re.match(rf"seed {seed} failed .*({symptom})", str(failure)):
                return
    pytest.fail(f"no seed showed: {symptom}")


@only_sqlite
def test_it_catches_a_reply_to_a_commit_that_failed(database, monkeypatch):
    commit = Committer._commit

    def commit_hopefully(self, batch, operations, with_duties, replies):
        try:
            return commit(self, batch, operations, with_duties, replies)
        except Exception:
            self._store.rollback()
            self._forget()
            batch.loaded, batch.changed = set(), {}
            return len(operations)

    monkeypatch.setattr(Committer, "_commit", commit_hopefully)
    catch(database, "lost|NotFound|two attempts|rewritten")


@only_sqlite
def test_it_catches_a_stale_attempt_that_wins(database, monkeypatch):
    monkeypatch.setattr(attempts, "is_current", lambda activity, _: activity.phase in RUNNING)
    catch(database, "a stale attempt completed")


@only_sqlite
def test_it_catches_a_cache_that_misses_another_engines_writes(database, monkeypatch):
    monkeypatch.setattr(SqliteDatabase, "_news_at", lambda *_: None)
    catch(database, "overwrote a change|wake-up was lost")


@only_sqlite
def test_it_catches_attempts_that_outlive_their_lease(database, monkeypatch):
    monkeypatch.setattr(leases, "end", lambda batch, lease, begun=None: batch.remove(lease))
    catch(database, "on a lease that has ended")


@only_postgres
def test_it_catches_news_that_leaves_records_out(database, monkeypatch):
    monkeypatch.setattr(News, "add", lambda *_: None)
    catch(database, "wake-up was lost")


@only_postgres
def test_it_catches_a_commit_that_does_not_check_what_it_read(database, monkeypatch):
    statement = PostgresDatabase._statement

    def trusting(self):
        made = statement(self)
        sql = made.sql
        made.sql = lambda first: sql(first).replace("byteaeq(t.state, v.old)", "TRUE")
        return made

    monkeypatch.setattr(PostgresDatabase, "_statement", trusting)
    catch(database, "overwrote a change")
