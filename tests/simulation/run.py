"""One seed, from an empty database to the last check."""

import logging
import math
import types
from contextlib import ExitStack, closing, contextmanager
from unittest import mock

from perdure.runtime import embedded
from perdure.store import schema
from perdure.store.postgres import change_feed
from perdure.store.postgres import database as postgres
from tests.simulation.activities import Activities
from tests.simulation.deploys import Deploys
from tests.simulation.inbox import Inbox
from tests.simulation.ledger import Ledger
from tests.simulation.limits import Limits
from tests.simulation.nexus import Nexus
from tests.simulation.node import Node, Violation
from tests.simulation.retention import Retention
from tests.simulation.schedules import Schedules
from tests.simulation.workers import Workers
from tests.simulation.workflows import Workflows
from tests.simulation.world import World

# Each seed runs one or two of these. Naming one twice has it run more often.
FEATURES = [Activities, Deploys, Inbox, Limits, Nexus, Retention, Schedules, Workflows, Workflows]
_MOST_SECONDS = 600


class SeedFailed(AssertionError):
    pass


def simulate(seed, database):
    """Gives the world as it ended. `database` is one of those in tests/databases.py."""
    world = World(seed)
    try:
        with _simulated_process(world), ExitStack() as stack, closing(world):
            count = world.chance.choice([2, 2, 3])
            _run(world, [stack.enter_context(closing(database.open())) for _ in range(count)])
    except (Exception, Violation) as error:
        kind = "postgresql" if database.url.startswith("postgres") else "sqlite"
        raise SeedFailed(
            f"seed {seed} failed after {world.elapsed:.3f} s: {error}\n"
            f"To repeat: python -m tests.simulation --first {seed} --seeds 1 --database {kind}"
        ) from error
    return world


def _run(world, connections):
    for connection in connections:
        if not connection.is_optimistic:  # engines crash here, but the machine does not
            connection.query("PRAGMA synchronous = OFF")
    _empty(connections[0])
    ledger = world.ledger = Ledger(world)
    world.nodes = [Node(world, connection) for connection in connections]
    trouble_until, world.trouble_until = world.trouble_until, 0
    for node in world.nodes:
        embedded.prepare(node.engine)
        node.tick()
    world.trouble_until = trouble_until

    chosen = dict.fromkeys(world.chance.sample(FEATURES, world.chance.choice([1, 1, 2])))
    world.workers = Workers(world)
    world.features = [world.workers, *(kind(world) for kind in chosen)]
    for feature in world.features:
        feature.begin()
    world.spawn(_oversee(world))
    _run_until_finished(world)
    for feature in world.features:
        world.spawn(feature.verify(), is_caller=True)
    _run_until_finished(world)
    ledger.check_tables(connections[0].query)


def _run_until_finished(world):
    ledger = world.ledger
    while world.callers or ledger.open or world.elapsed < world.trouble_until:
        world.step()
        if world.elapsed > _MOST_SECONDS:
            left = [ledger.records[key].id for key in ledger.open]
            raise AssertionError(f"{world.callers} callers still wait, and {left} never closed")


async def _oversee(world):
    while True:
        await world.dawdle(0.5 if world.elapsed < world.trouble_until else 3)
        if world.strikes("clock jump", 0.03):
            world.jump_clock(world.chance.uniform(-3, 15))
        if world.strikes("clock set back an hour", 0.01):
            world.jump_clock(-3600)
        world.ledger.check_wake_ups()
        if world.strikes("look at the tables", 0.05):
            idle = [node for node in world.nodes if not node.is_in_turn]
            for node in idle[:1]:
                world.ledger.check_tables(node.database.query)


def _empty(connection):
    if connection.is_optimistic:  # the last seed's sessions may not have let go of their locks yet
        lock = f"SELECT pg_advisory_xact_lock({connection._batch_lock})"
        connection._writer.begin(f"SET LOCAL lock_timeout = 0; {lock}")
    else:
        connection.begin(True)
    for table in schema.TABLE_NAMES:
        connection.query(f"DELETE FROM {table}")
    if connection.is_optimistic:
        connection.query(f"SELECT setval('{connection._schema}.keys', 1)")
    connection.commit()


@contextmanager
def _simulated_process(world):
    """Takes real time out of the store, and the expected complaints out of the log."""
    time = types.SimpleNamespace(
        monotonic=lambda: 1000 + world.elapsed, time_ns=lambda: world.now() * 1000
    )
    timeouts = {"lock_timeout": "1ms", "idle_in_transaction_session_timeout": "0"}
    with (
        mock.patch.object(postgres, "time", time),
        mock.patch.object(postgres, "_IDLE_AFTER_SECONDS", math.inf),  # a watch takes real time
        mock.patch.object(change_feed, "time", time),
        mock.patch.dict(postgres._WRITER_SETTINGS, timeouts),
        mock.patch.object(logging.getLogger("perdure.engine"), "filters", [_fail_on_traceback]),
    ):
        yield


def _fail_on_traceback(entry):
    if entry.exc_info:
        error = entry.exc_info[1]
        raise Violation(f"the engine logged: {entry.getMessage()}: {error!r}") from error
    return False
