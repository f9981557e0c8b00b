"""Three servers on one PostgreSQL lose nothing that they acknowledged, whatever is done to them.

This runs each fault once. `make faults` runs PERDURE_FAULTS of them, and prints what it saw.
"""

import asyncio
import itertools
import os
import random
import signal
import statistics
import subprocess
import sys
import threading
import time
import warnings
from collections import defaultdict
from contextlib import AsyncExitStack, ExitStack, suppress

import pytest

import perdure
from benchmarks.processes import HOST
from tests.faults.orders import Load
from tests.faults.postgres import CrashablePostgres
from tests.faults.relay import Relay
from tests.sdk.support import Place, Programs, eventually
from tests.serving import ServerProcess

FAULTS = int(os.environ.get("PERDURE_FAULTS", "0"))
# In seconds. The longest outlasts a lease, and a stopped server's hold on its locks.
LENGTHS = [0.2, 0.5, 1, 1, 2, 4, 12] if FAULTS else [0.3]
NO_FAULT = "(no fault)"
_PATIENCE_SECONDS = 120


class Site:
    """A server, the connections on both sides of it, and a worker."""

    def __init__(self, stack, postgres, programs):
        self.to_database = stack.enter_context(Relay(postgres.port))
        self.server = ServerProcess(postgres.url(self.to_database.port))
        self.to_server = stack.enter_context(Relay(int(self.server.address.partition(":")[2])))
        self.url = f"grpc://{HOST}:{self.to_server.port}"
        self._programs = programs

    def start_worker(self):
        place, self.has_connected = Place(self.url), threading.Event()
        self.worker = self._programs.worker("tests.faults.orders", place, stderr=subprocess.PIPE)
        log = (self.worker.stderr, self.has_connected)
        threading.Thread(target=_pass_on, args=log, daemon=True).start()


def _pass_on(log, has_connected):
    with suppress(ValueError):  # the pipe is closed when the test ends
        for line in log:
            sys.stderr.write(line)
            if " on queue " in line:
                has_connected.set()


class Cluster(ExitStack):
    """Each fault returns when it is over: the process is back, or the way is clear."""

    def open(self):
        self.postgres = self.enter_context(CrashablePostgres())
        programs = self.enter_context(Programs())
        self.sites = [Site(self, self.postgres, programs) for _ in range(3)]
        for site in self.sites:
            site.server.start()
            self.callback(site.server.kill)
            site.start_worker()

    def faults(self):
        faults = [self.kill_server, self.stop_server, self.kill_worker, self.stop_worker]
        faults += [self.crash_postgres, self.cut_database_link, self.cut_client_link]
        return faults + [self.fill_disk] * self.postgres.has_own_disk

    def kill_server(self, site, seconds):
        site.server.kill()
        time.sleep(seconds)
        site.server.start()

    def stop_server(self, site, seconds):
        _freeze(site.server.pid, seconds)

    def kill_worker(self, site, _seconds):
        assert site.worker.poll() is None, "a worker has exited by itself"
        site.worker.kill()
        site.worker.wait()
        site.start_worker()

    def stop_worker(self, site, seconds):
        _freeze(site.worker.pid, seconds)

    def crash_postgres(self, _site, seconds):
        self.postgres.crash()
        time.sleep(seconds)
        self.postgres.start()

    def cut_database_link(self, site, seconds):
        _cut(site.to_database, seconds)

    def cut_client_link(self, site, seconds):
        _cut(site.to_server, seconds)

    def fill_disk(self, _site, seconds):
        self.postgres.fill_disk()
        time.sleep(seconds)
        self.postgres.free_disk()


def _freeze(pid, seconds):
    os.kill(pid, signal.SIGSTOP)
    time.sleep(seconds)
    os.kill(pid, signal.SIGCONT)


def _cut(relay, seconds):
    relay.is_down = True
    relay.cut()
    time.sleep(seconds)
    relay.is_down = False


@pytest.mark.timeout(240 + 60 * FAULTS)
async def test_nothing_acknowledged_is_lost():
    async with AsyncExitStack() as stack:
        cluster = stack.enter_context(Cluster())
        cluster.open()
        if not cluster.postgres.has_own_disk:
            warnings.warn("no disk is filled, since mounting one takes root", stacklevel=1)
        clients = [perdure.connect(site.url, retry_for=300) for site in cluster.sites]
        for client in clients:
            await stack.enter_async_context(client)
        load = Load(clients)
        async with asyncio.TaskGroup() as group:
            running = group.create_task(load.run())
            delays = await inflict(cluster, load)
            load.end()
            await asyncio.wait_for(running, _PATIENCE_SECONDS)
        await eventually(lambda: all_closed(clients[0]))
        lost = await load.lost(clients[0])
        exited = [site.url for site in cluster.sites if site.worker.poll() is not None]
    report(load, delays, lost)
    assert load.results.keys() == load.runs.keys()
    assert (lost, exited) == ([], [])


async def all_closed(client):
    return not await client.count("ExecutionStatus = 'Running'")


async def inflict(cluster, load):
    """For each kind of fault, how long work took to flow after each one's end."""
    chance, delays, faults = random.Random(1), defaultdict(list), cluster.faults()
    rounds = (chance.sample(faults, len(faults)) for _ in itertools.count())
    await flowing(load)
    schedule = itertools.islice(itertools.chain.from_iterable(rounds), FAULTS or len(faults))
    for number, fault in enumerate(schedule):
        # A worker whose server has never answered takes it for a wrong address, and exits.
        await eventually(lambda: all(site.has_connected.is_set() for site in cluster.sites))
        if FAULTS and number % 4 == 0:  # what the machine's own load adds to each figure
            delays[NO_FAULT].append(await flowing(load))
        await asyncio.sleep(chance.uniform(0, 0.3))
        site, seconds = chance.choice(cluster.sites), chance.choice(LENGTHS)
        await asyncio.to_thread(fault, site, seconds)
        delays[fault.__name__].append(delay := await flowing(load))
        print(f"{fault.__name__} for {seconds} s; then {delay[0]:.2f} s and {delay[1]:.2f} s")
    return delays


async def flowing(load):
    """Seconds until new work has run from start to result through every server, for each kind."""
    since = time.monotonic()
    load.begin_anew()  # work that waits out a dead worker's lease is no measure of new work

    async def wait(lanes):
        while min(lanes.values()) < since:
            assert time.monotonic() < since + _PATIENCE_SECONDS, "work does not flow"
            await asyncio.sleep(0.02)
        return time.monotonic() - since

    return await asyncio.gather(*map(wait, load.flowed.values()))


def report(load, delays, lost):
    print(
        "\nSeconds from a fault's end until every server has seen new work through (median, most)"
    )
    print(f"{'':<20}{'count':>6}{'an activity':>16}{'a workflow':>16}")
    for name, pairs in sorted(delays.items()):
        cells = (f"{statistics.median(t):>9.2f}{max(t):>7.2f}" for t in zip(*pairs, strict=True))
        print(f"{name:<20}{len(pairs):>6}{''.join(cells)}")
    pairs = [pair for name, pairs in delays.items() if name != NO_FAULT for pair in pairs]
    for kind, times in zip(load.flowed, zip(*pairs, strict=True), strict=True):
        deciles = statistics.quantiles(times, n=10, method="inclusive")
        print(
            f"{kind}: within 2 s after {sum(t <= 2 for t in times)} of {len(times)} faults; ",
            end="",
        )
        print(f"p50 {deciles[4]:.2f} s, p90 {deciles[8]:.2f} s, most {max(times):.2f} s")
    print(f"acknowledged: {len(load.runs)} starts, {len(load.results)} results, ", end="")
    print(f"{len(load.updates)} updates, {len(load.signalled)} signals; lost: {len(lost)}")
    print(f"refused, and so not acknowledged: {dict(load.refusals)}")
