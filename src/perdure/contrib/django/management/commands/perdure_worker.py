"""`manage.py perdure_worker`, which is `perdure worker` with the site's tasks and database."""

import argparse
import os
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.utils.module_loading import autodiscover_modules

import perdure
from perdure.cli import app
from perdure.contrib.django import Backend
from perdure.contrib.django.framework import tasks
from perdure.contrib.django.running import Tasks

served: Tasks  # where the worker finds them


class Command(BaseCommand):  # type: ignore[misc]
    help = "Runs the tasks in each app's tasks.py, and in any module that the site's URLs import."

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--backend", default="default", help="Its name in TASKS.")
        parser.add_argument(
            "--queue", action="append", default=[], help="Only this queue. Can be repeated."
        )
        parser.add_argument(
            "more", nargs="*", help="After --: more modules, and options of `perdure worker`."
        )

    def handle(self, *, backend: str, queue: list[str], more: list[str], **_: Any) -> None:
        global served
        if not isinstance(found := tasks.task_backends[backend], Backend):
            raise CommandError(f"TASKS[{backend!r}] is not a perdure.contrib.django.Backend")
        for name in set(queue) - found.queues if found.queues else ():
            raise CommandError(f"TASKS[{backend!r}] has no queue {name!r}")
        autodiscover_modules("tasks")
        served = Tasks(found, queue)
        os.environ["PERDURE_URL"] = found.url  # not an argument, since it may have a password
        try:
            app(["worker", __name__, "--namespace", found.namespace, *more])
        except perdure.Error as error:
            raise CommandError(error) from None
