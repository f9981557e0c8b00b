"""An engine that cannot do its work says so, and leaves no call waiting."""

import pytest

from perdure.core.errors import DiskFull, EngineStopped, Unavailable
from tests.databases import only_sqlite
from tests.engine.test_trouble import LARGE, allow_pages, lose_the_commit, on_next_commit
from tests.harness import poll_request, start_request


@pytest.mark.parametrize("error", [SystemExit(), EngineStopped("the format has changed")])
def test_when_the_thread_ends_every_call_gets_an_error(engine, open_engine, clock, error):
    def fail(_commit):
        raise error

    calls = [engine.send(poll_request()), engine.enqueue(start_request())]
    on_next_commit(engine, fail)
    clock.engines.remove(engine)
    engine.engine.start()
    assert all(call.answered.wait(10) for call in calls)

    calls.append(engine.enqueue(start_request()))
    assert open_engine().start().state == "SCHEDULED"  # it has let go of its locks
    assert type(engine.engine.trouble()) is EngineStopped
    engine.engine.close()
    for call in calls:
        with pytest.raises(EngineStopped, match="the engine has stopped"):
            _ = call.reply


def test_a_lost_database_is_reported_until_it_is_back(engine, clock):
    assert engine.engine.trouble() is None
    on_next_commit(engine, lose_the_commit)
    engine.send(start_request())
    assert type(engine.engine.trouble()) is Unavailable
    clock.advance(1)
    assert engine.engine.trouble() is None


@only_sqlite
def test_a_full_disk_is_reported_until_there_is_room(engine, clock):
    allow_pages(engine, 1)
    engine.send(start_request(input=LARGE))
    engine.list()
    assert type(engine.engine.trouble()) is DiskFull
    allow_pages(engine, 10**6)
    clock.advance(10)
    engine.start()
    assert engine.engine.trouble() is None
