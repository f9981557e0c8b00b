"""The files in examples/deploy agree with each other, and their command answers their probes."""

import json
import os
import re

import httpx
import yaml

import perdure
from benchmarks.processes import HOST, free_port
from tests.sdk.support import ROOT, Programs, eventually

FOLDER = ROOT / "examples/deploy"
JOBS = "import perdure\n\n@perdure.activity\nasync def greet() -> str:\n    return 'hello'\n"


async def test_the_images_command_works_and_answers_the_probes(tmp_path):
    dockerfile = (FOLDER / "Dockerfile").read_text()
    program, *words = json.loads(re.search(r"^CMD (.*)", dockerfile, re.MULTILINE)[1])
    pod = yaml.safe_load((FOLDER / "kubernetes.yaml").read_text())["spec"]["template"]["spec"]
    [container], port = pod["containers"], str(free_port())
    probes = [container[name]["httpGet"] for name in ("readinessProbe", "livenessProbe")]
    [stated] = {str(probe["port"]) for probe in probes}
    words = [{stated: port, "0.0.0.0": HOST}.get(word, word) for word in words]
    (tmp_path / "app").mkdir()
    (tmp_path / "app/jobs.py").write_text(JOBS)
    label, url = re.search(r"^ENV (\w+)=\$BUILD", dockerfile, re.MULTILINE)[1], tmp_path / "a.db"
    env = os.environ | {container["env"][0]["name"]: str(url), label: "4f2a91c"}

    with Programs() as programs:
        worker = programs.start("-m", program, *words, cwd=tmp_path, env=env)
        async with perdure.connect(url) as client, httpx.AsyncClient(trust_env=False) as http:
            assert await client.run(perdure.remote("greet")) == "hello"
            assert [build.name for build in await client.builds()] == ["4f2a91c"]

            async def all_answer():
                replies = [await http.get(f"http://{HOST}:{port}{one['path']}") for one in probes]
                return all(reply.status_code == 200 for reply in replies)

            await eventually(all_answer)
        worker.terminate()
        assert worker.wait(pod["terminationGracePeriodSeconds"]) == 0


def test_both_colours_of_the_compose_file_share_its_database():
    services = yaml.safe_load((FOLDER / "compose.yaml").read_text())["services"]
    [url] = {services[name]["environment"]["PERDURE_URL"] for name in ("blue", "green")}
    assert url.partition("@")[2].partition("/")[0] in services
