"""A value that one version of the code sent, as another version reads it."""

import dataclasses
import enum
import functools
import uuid

import pydantic
import pytest
from temporalio.api.common.v1 import Payloads

import perdure
from perdure.sdk.converter.values import Converter
from perdure.sdk.definitions.signature import Signature
from tests.sdk.support import run


def across(value, reader, is_result=False):
    [payload] = Converter(type(value), "it", "function").encode(value).payloads
    return Converter(reader, "it", "function", is_result).decode(payload)


def record(*fields, **methods):
    return dataclasses.make_dataclass("Order", fields, namespace=methods)


@pytest.mark.parametrize("base", [enum.Enum, enum.IntEnum, enum.Flag])
def test_a_member_is_found_by_name_when_its_number_has_changed(base):
    old, new = base("Role", "reader editor"), base("Role", "admin reader")
    assert across(old.reader, new) is new.reader
    with pytest.raises(perdure.BadValue, match="Role has no member editor"):
        across(old.editor, new)


@pytest.mark.parametrize("is_model", [False, True])
def test_older_code_takes_an_argument_only_if_its_new_field_was_left_alone(is_model):
    old, new = record(("id", int)), record(("id", int), ("dry_run", bool, False))
    if is_model:
        old = pydantic.create_model("Order", id=int)
        new = pydantic.create_model("Order", id=int, dry_run=(bool, False))
    assert across(new(id=1), old) == old(id=1)
    assert across(new(id=1, dry_run=True), old, is_result=True) == old(id=1)
    with pytest.raises(perdure.BadValue, match="a value for dry_run"):
        across(new(id=1, dry_run=True), old)


def test_a_new_field_is_filled_in_by_its_hook():
    def fill(self):
        self.gross = 2 * self.net

    new = record(("net", int), ("gross", int, 0), __post_init__=fill)
    assert across(record(("net", int))(100), new).gross == 200


def test_replay_tells_records_of_one_shape_apart():
    charge, refund = (dataclasses.make_dataclass(name, ["cents"]) for name in ("Charge", "Refund"))
    signature, then, now = Signature("book", lambda entry: None), Payloads(), Payloads()
    signature.encode(then, [charge(5)], {})
    signature.encode(now, [refund(5)], {})
    assert not signature.is_same_call(then, now)


class Upload(pydantic.BaseModel):
    blob: bytes
    key: uuid.UUID = pydantic.Field(default_factory=uuid.uuid4)


async def test_a_dict_for_a_record_becomes_one_record_for_all_attempts(embedded):
    seen = []

    @perdure.activity(retry=perdure.Retry(initial=0.001))
    async def save(upload: Upload) -> bytes:
        seen.append(upload.key)
        return upload.blob[: 10 // (len(seen) - 1)]

    assert await run(embedded, save, {"blob": b"hello"}) == b"hello"
    assert seen[0] == seen[1]


async def test_a_decorator_sees_the_callers_keywords(embedded):
    def shown(function):
        @functools.wraps(function)
        async def wrapper(*args, **kwargs):
            return [list(args), kwargs]

        return wrapper

    @perdure.activity
    @shown
    async def wipe(table: str, limit: int = 9, dry_run: bool = False) -> list: ...

    async with perdure.Worker(embedded, [wipe]):
        assert await embedded.run(wipe, "users", dry_run=True) == [["users"], {"dry_run": True}]
