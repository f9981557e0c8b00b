import asyncio

from tests.sdk import support


def eventually(check):
    return asyncio.run(support.eventually(check))
