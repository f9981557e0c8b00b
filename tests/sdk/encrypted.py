"""A codec, and work that passes a secret through every kind of value."""

import os

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadCodec

import perdure
from tests.sdk.support import AT_ONCE

SECRET = "hunter2-" + "classified"


class Cipher(PayloadCodec):
    def __init__(self, key=b"k" * 32):
        self.aes = AESGCM(key)

    async def encode(self, payloads):
        return [self._encrypt(payload) for payload in payloads]

    async def decode(self, payloads):
        return [self._decrypt(payload) for payload in payloads]

    def _encrypt(self, payload):
        nonce = os.urandom(12)
        data = nonce + self.aes.encrypt(nonce, payload.SerializeToString(), None)
        return Payload(metadata={"encoding": b"binary/encrypted"}, data=data)

    def _decrypt(self, payload):
        if payload.metadata.get("encoding") != b"binary/encrypted":
            return payload
        return Payload.FromString(self.aes.decrypt(payload.data[:12], payload.data[12:], None))


cipher = Cipher()
note, spare = perdure.Signal[str]("note"), perdure.Signal[str]("spare")
tell = perdure.Query[str]("tell")
swap = perdure.Update[str, str]("swap")


@perdure.activity(retry=AT_ONCE)
async def echo(text: str) -> str:
    return text


@perdure.activity(retry=AT_ONCE)
async def stumble(text: str) -> str:
    context = perdure.context()
    if (progress := context.heartbeat_details(str)) is None:
        context.heartbeat(text)
        raise ValueError(text)
    return progress


@perdure.activity
async def refuse(text: str) -> None:
    raise perdure.Fail(text, retry=False, details=[text]) from KeyError(text)


@perdure.activity(executor="process")
def hand_in(text: str) -> str:
    perdure.context().complete_later().complete(text)
    return ""


@perdure.workflow
async def child(text: str, is_last: bool = False) -> str:
    if not is_last:
        await perdure.until(spare.pending)
        perdure.continue_as_new(child, text, True)
    return await spare.receive()


@perdure.workflow
async def tour(text: str) -> list[str]:
    def answer(asked: str) -> str:
        if asked != text:
            raise ValueError(asked)
        return asked

    tell.handle(answer)
    swap.handle(answer, validate=answer)
    seen = [await perdure.run(stumble, text)]
    seen.append(await perdure.run(echo.options(local=True, summary=text), text))
    for failing in (refuse, refuse.options(local=True)):
        try:
            await perdure.run(failing, text)
        except perdure.Failed as error:
            seen += [error.message, *error.details]
    started = await perdure.start(child, text)
    await started.signal(spare, text)
    return [*seen, await started, await note.receive()]


@perdure.workflow
async def listen() -> str:
    return await note.receive()
