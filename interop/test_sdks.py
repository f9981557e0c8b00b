"""Programs on Temporal's Java, Go and TypeScript SDKs. Each one checks its own results."""

import shlex
import subprocess
from pathlib import Path

import pytest

# The commands that build each program, and then the one that runs it.
PROGRAMS = {
    "java": [
        "mvn --batch-mode --quiet compiler:compile dependency:copy-dependencies",
        "java -XX:TieredStopAtLevel=1 -cp target/classes:target/dependency/* interop.Main",
    ],
    # Without optimisation or debug information, a cold build is much quicker.
    "go": [
        "go build -gcflags='all=-N -l -dwarf=false' -ldflags=-w -o target/order .",
        "target/order",
    ],
    "typescript": ["npm ci --ignore-scripts", "npx tsc", "node target/main.js"],
}


def run(command, folder, timeout):
    done = subprocess.run(
        shlex.split(command), cwd=folder, capture_output=True, text=True, timeout=timeout
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.timeout(900)
@pytest.mark.parametrize("language", PROGRAMS)
def test_program_passes(language, perdure):
    folder = Path(__file__).parent / "sdks" / language
    *build, program = PROGRAMS[language]
    for command in build:
        run(command, folder, timeout=600)

    assert "passed" in run(f"{program} {perdure}", folder, timeout=120).splitlines()
