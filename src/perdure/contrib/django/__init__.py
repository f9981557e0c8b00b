"""A backend for Django's tasks, and the app that has `manage.py perdure_worker`.

Each task is a standalone activity, named by its module path. `backend` starts it and reads its
result, and `running` runs it in a worker.
"""

from perdure.contrib.django.backend import Backend
from perdure.contrib.django.running import Tasks

__all__ = ["Backend", "Tasks"]
