"""Workers and servers that start in any order, and are probed."""

from contextlib import suppress
from subprocess import PIPE

import httpx

from benchmarks.processes import HOST, free_port
from tests.sdk.support import Place, eventually
from tests.serving import ServerProcess


async def test_a_worker_is_ready_only_while_it_has_its_server(programs, tmp_path):
    server, port = ServerProcess(tmp_path / "perdure.db"), free_port()
    place = Place(f"grpc://{server.address}")
    worker = programs.worker("tests.sdk.jobs", place, "--metrics-port", port)

    def answers(*expected):
        with suppress(httpx.TransportError), httpx.Client(trust_env=False) as http:
            paths = ("live", "health", "metrics")
            return expected == tuple(
                http.get(f"http://{HOST}:{port}/{p}").status_code for p in paths
            )

    await eventually(lambda: answers(200, 503, 200))
    with server:
        await eventually(lambda: answers(200, 200, 200))
        server.kill()
        await eventually(lambda: answers(200, 503, 200))
    assert worker.poll() is None


async def test_a_server_waits_for_its_database_and_can_be_stopped_meanwhile(programs):
    url = f"postgresql://{HOST}:{free_port()}/shop"
    words = "-m", "perdure", "serve", "--db", url, "--port", 0, "--http-port", "off"
    server = programs.start(*words, stderr=PIPE)
    assert "waiting for it" in server.stderr.readline()
    server.terminate()
    assert server.wait(30) == 0
