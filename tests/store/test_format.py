"""What a release has stored must open later. `format.json` is what the released formats rely on.

A record is an array of its fields, so they keep their order, and a new one needs a default.
After adding one, or a migration, renew the file: python -m tests.store.test_format
"""

import hashlib
import json
import re
from pathlib import Path

import perdure.service  # noqa: F401 (it imports every kind of record)
from perdure.core.record import Labelled, Value
from perdure.store import schema

FILE = Path(__file__).with_name("format.json")


def kinds_of(base):
    for kind in base.__subclasses__():
        if kind.__module__.startswith("perdure."):
            yield kind
            yield from kinds_of(kind)


def current():
    records = {
        getattr(kind, "LABEL", f"{kind.__module__.split('.')[-1]}.{kind.__name__}"): kind
        for kind in kinds_of(Value)
        if kind is not Labelled
    }
    scripts = [re.sub(r"--.*|\s", "", script) for script in schema.MIGRATIONS]
    return records, [hashlib.sha256(script.encode()).hexdigest() for script in scripts]


def released():
    return json.loads(FILE.read_text("utf-8"))


def test_no_released_migration_has_changed():
    hashes = released()["migrations"]
    assert current()[1][: len(hashes)] == hashes


def test_every_released_record_still_decodes():
    records, _ = current()
    for name, stored in released()["records"].items():
        fields, kind = stored.split(), records[name]
        assert list(kind.__struct_fields__[: len(fields)]) == fields, name
        assert len(kind.__struct_fields__) - len(kind.__struct_defaults__) <= len(fields), name


if __name__ == "__main__":
    records, hashes = current()
    fields = {name: " ".join(kind.__struct_fields__) for name, kind in sorted(records.items())}
    FILE.write_text(json.dumps({"migrations": hashes, "records": fields}, indent=2) + "\n", "utf-8")
