"""The activities of the example flows. They pretend to work, so they need no network."""

import asyncio
from dataclasses import dataclass

import perdure


@dataclass
class Page:
    title: str
    text: str
    words: int


@dataclass
class User:
    name: str
    email: str
    phone: str


@perdure.activity
async def plan_searches(topic: str, count: int = 3) -> list[str]:
    """Turn a topic into search queries."""
    await asyncio.sleep(0.3)
    angles = ["history", "science", "economics", "future", "myths", "records"]
    return [f"{topic} {angle}" for angle in angles[:count]]


@perdure.activity(start_to_close=30)
async def read_source(query: str) -> Page:
    """Fetch the best page for a query. Some sites answer only at the second attempt."""
    await asyncio.sleep(0.6)
    if query.endswith("science") and perdure.context().info.attempt == 1:
        raise ConnectionError("the site did not answer")
    return Page(query.capitalize(), f"Notes on {query}.", 40 * len(query))


@perdure.activity
async def write_report(topic: str, notes: list[str]) -> str:
    """Write a report from notes."""
    await asyncio.sleep(0.5)
    return f"{topic.capitalize()}: {' '.join(notes)}"


@perdure.activity
async def find_user(name: str) -> User:
    """Look a user up. Only ada and grace exist."""
    if name not in ("ada", "grace"):
        raise LookupError(f"there is no user {name!r}")
    return User(name.capitalize(), f"{name}@example.org", "555-0100")


@perdure.activity
async def send_email(to: str, subject: str, body: str = "") -> str:
    """Send an email, and give the id of the message."""
    await asyncio.sleep(1.5)
    return f"message to {to}"


@perdure.activity
async def send_text(phone: str, text: str) -> None:
    """Send a text message."""
    await asyncio.sleep(0.3)


@perdure.activity
async def post_to_feed(user: str, text: str) -> int:
    """Add an entry to a user's feed, and give its number."""
    await asyncio.sleep(0.4)
    return len(user) + len(text)
