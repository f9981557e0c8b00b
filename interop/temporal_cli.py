"""Drives Temporal's own `temporal` command."""

import json
import shlex
import subprocess
import time
import uuid

import grpc
from temporalio.api.workflowservice import v1 as api


class Cli:
    """Runs commands on one server. `name` is a fresh id and task queue."""

    def __init__(self, address):
        self.address = address
        self.name = f"t{uuid.uuid4().hex[:12]}"
        self.job = f"-a {self.name} -t {self.name} --type resize --start-to-close-timeout 1m"

    def text(self, command, succeeds=True):
        words = ["temporal", *shlex.split(command), "--address", self.address]
        words += ["--disable-config-env", "--disable-config-file"]
        done = subprocess.run(words, input="y\n", capture_output=True, text=True, timeout=60)
        assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
        return done.stdout if succeeds else done.stdout + done.stderr

    def json(self, command):
        return json.loads(self.text(f"{command} -o json"))

    def describe(self, options=""):
        return self.json(f"activity describe -a {self.name} {options}")

    def listed(self, query, count, kind="activity"):
        """Lists executions, allowing for the lag that Temporal's API permits."""
        deadline = time.monotonic() + 10
        while True:
            found = self.json(f'{kind} list -q "{query}"')
            if len(found) == count or time.monotonic() > deadline:
                return found

    def pick_up(self):
        queue = {"name": self.name}
        return self.call("PollActivityTaskQueue", task_queue=queue, identity="the-worker")

    def call(self, method, **fields):
        """Plays the worker, which the CLI cannot."""
        request = getattr(api, f"{method}Request")(namespace="default", **fields)
        with grpc.insecure_channel(self.address) as channel:
            return getattr(api.WorkflowServiceStub(channel), method)(request, timeout=30)
