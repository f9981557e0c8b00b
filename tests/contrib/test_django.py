"""Django is set up once in a process, so its checks run in one of their own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from psycopg.conninfo import conninfo_to_dict

from tests.test_docs import new_database

SITE = Path(__file__).with_name("site")


def postgres_settings():
    given = conninfo_to_dict(new_database())
    names = {name.upper(): given.get(name, "") for name in ("host", "port", "user", "password")}
    return {"ENGINE": "django.db.backends.postgresql", "NAME": given["dbname"], **names}


@pytest.mark.parametrize("layout", ["sqlite", "postgres-shared", "postgres-apart"])
def test_the_backend_does_what_django_documents(layout, tmp_path):
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": str(tmp_path / "site.db")}
    urls = {"sqlite": lambda: str(tmp_path / "perdure.db"), "postgres-apart": new_database}
    variables = {
        "DATABASE": json.dumps(database if layout == "sqlite" else postgres_settings()),
        "DJANGO_SETTINGS_MODULE": "settings",
        "PERDURE_URL": urls.get(layout, str)(),
    }
    ran = subprocess.run(
        [sys.executable, "checks.py", layout.removeprefix("postgres-")],
        cwd=SITE,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr[-3000:]
