"""What Django does around a request, for activities. Other applications never load Django."""

import importlib.util
import os
import sys


def set_up() -> None:
    """Models can be imported only after this."""
    is_wanted = os.environ.get("DJANGO_SETTINGS_MODULE") and importlib.util.find_spec("django")
    if is_wanted and not importlib.import_module("django.apps").apps.ready:
        importlib.import_module("django").setup()


def close_old_connections() -> None:
    """Or each thread would keep its connection for ever, even a broken one."""
    close = getattr(sys.modules.get("django.db"), "close_old_connections", None)
    if close is not None and sys.modules["django.conf"].settings.configured:
        close()
