"""`perdure inbox`."""

import psycopg
import pytest

import perdure
from tests.cli.support import eventually
from tests.databases import PostgresSchema


def test_refused_starts_are_listed_retried_and_discarded(cli, monkeypatch):
    database, job = PostgresSchema(), perdure.remote("job").options(id="taken")
    monkeypatch.setenv("PERDURE_URL", database.url)
    with perdure.connect_sync() as client:
        first = client.start(job, 1)
        with psycopg.connect(database.server) as connection:
            handles = [client.within(connection).start(job, number) for number in (2, 3)]
        with pytest.raises(perdure.WrongState, match="perdure inbox list"):
            handles[1].describe()
        unwanted, wanted = [entry["request_id"] for entry in cli.json("inbox list")]
        assert "already" in cli("inbox list")

        first.terminate()
        assert "--yes" in cli.error("inbox discard", unwanted)
        cli("inbox discard --yes", unwanted)
        cli("inbox retry", wanted)

        eventually(lambda: client.count() == 2)
        assert database.count("inbox") == 0
        assert "no refused start" in cli.error("inbox retry", wanted)
