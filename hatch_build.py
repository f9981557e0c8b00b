"""Builds the console into the wheel. Without Node.js the wheel has all but the console."""

import shutil
import subprocess
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ConsoleHook(BuildHookInterface):
    def initialize(self, version, build_data):
        if version == "editable":
            return  # a checkout has `make console`
        if (npm := shutil.which("npm")) is None:
            self.app.display_warning("npm was not found, so the console is not built")
            return
        try:
            for step in (["ci", "--include=dev", "--ignore-scripts"], ["run", "build"]):
                subprocess.run([npm, *step], cwd=Path(self.root, "console"), check=True)
        except subprocess.CalledProcessError:
            self.app.display_warning("the console is not built: it needs Node.js 20.19 or later")
