"""Django's tasks: `django.tasks` from Django 6 on, and the package `django-tasks` before."""

import importlib
from typing import Any

import django

_IS_BUILT_IN = django.VERSION >= (6,)
_HOME = "django.tasks" if _IS_BUILT_IN else "django_tasks"

tasks: Any = importlib.import_module(_HOME)
base: Any = importlib.import_module(f"{_HOME}.base")
backends: Any = importlib.import_module(f"{_HOME}.backends.base")
exceptions: Any = importlib.import_module(f"{_HOME}.exceptions")
signals: Any = importlib.import_module(f"{_HOME}.signals")
normalize_json = importlib.import_module(
    "django.utils.json" if _IS_BUILT_IN else "django_tasks.utils"
).normalize_json
