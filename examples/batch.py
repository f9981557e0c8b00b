"""Embeds 100,000 texts in one run, under a provider's limit on tokens.

Run it: python examples/batch.py [COUNT]
"""

import asyncio
import sys
import tempfile

import perdure

# A guess of four characters a token lets a call in. The provider's own count then replaces it.
TOKENS = perdure.Limit(rate=5_000_000, per=60, cost=lambda text: len(text) // 4)


@perdure.activity(limit=TOKENS)
async def embed(text: str) -> int:
    if text.endswith(" 13"):
        raise perdure.Fail("the provider refuses this text", retry=False)
    tokens = len(text.split())  # stands in for the provider's reply
    perdure.context().spend(tokens)
    return tokens


@perdure.workflow
async def embed_all(count: int) -> str:
    texts = (f"the text of document {number}" for number in range(count))
    results = await perdure.map(embed, texts, concurrency=200, return_exceptions=True)
    tokens = [one for one in results if isinstance(one, int)]
    return f"{len(tokens):,} embedded, {count - len(tokens)} failed, {sum(tokens):,} tokens"


async def main(folder: str, count: int) -> None:
    async with (
        perdure.connect(f"{folder}/perdure.db") as client,
        perdure.Worker(client, [embed, embed_all], concurrency=200),
    ):
        print(await client.run(embed_all, count))


with tempfile.TemporaryDirectory() as folder:
    asyncio.run(main(folder, int(sys.argv[1]) if sys.argv[1:] else 100_000))
