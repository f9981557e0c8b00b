import asyncio
import json

import perdure
from tests.sdk.support import Programs
from tests.sdk.worker.test_builds import resting, worker


async def test_builds_are_listed_promoted_and_waited_for(tmp_path):
    async def run(command, status=0):
        words = ["-m", "perdure", *command.split(), "--db", tmp_path / "a.db"]
        found, output = await asyncio.to_thread(Programs().run, *words)
        assert found == status, output
        return output

    async with perdure.connect(tmp_path / "a.db") as client, worker(client, "v1"):
        await resting(client, "held")
        async with worker(client, "v2", "check"):
            assert "open runs are on it" in await run("build wait v1 --timeout 1s", 124)
            assert "runs activity charge()" in await run("build show v1 --json")
            assert "v1 is current" in await run("build promote v1")
            listed = json.loads(await run("build list --json"))
            assert [one["state"] for one in listed] == ["not needed", "current, promoted"]
            assert {one["build"] for one in json.loads(await run("workers --json"))} == {"v1", "v2"}
            assert "Paused 1 workflow" in await run("workflow pause --filter OnBuild='v1'")
            assert "Asked to move 1" in await run("workflow move held --to v1")
            assert "no longer needed" in await run("build wait v2")
