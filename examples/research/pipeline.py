"""A research pipeline over an LLM and the web, neither of which can be relied on."""

from dataclasses import dataclass, field
from pathlib import Path
from string import Template
from urllib.error import HTTPError
from urllib.request import urlopen

import perdure


@dataclass
class Job:
    topic: str
    api: str  # the address of the mock
    folder: Path


@dataclass
class Notes:
    lines: list[str] = field(default_factory=list)
    resumed_at: int = 0


@dataclass
class Report:
    path: Path
    model: str
    crawl_resumed_at: int
    skipped: list[str]


@perdure.activity(local=True)
def load_template(name: str) -> str:
    """Quick, so it needs no queue. Its result is recorded, so an edit cannot upset a replay."""
    return Path(__file__).with_name(name).read_text("utf-8")


@perdure.activity(start_to_close=60, retry=perdure.Retry(initial=0.1, max_attempts=4))
def ask(api: str, model: str, prompt: str) -> str:
    try:
        with urlopen(f"{api}/models/{model}", prompt.encode(), timeout=30) as reply:
            return str(reply.read().decode())
    except HTTPError as error:
        if error.code == 400:
            raise perdure.Fail(error.reason, retry=False, type="BadRequest") from None
        if error.code == 429:
            wait = float(error.headers["Retry-After"])
            raise perdure.Fail(error.reason, retry_after=wait) from None
        raise


@perdure.activity(start_to_close=600, heartbeat=60, retry=perdure.Retry(initial=0.1))
def crawl(api: str, sources: list[str]) -> Notes:
    context = perdure.context()
    notes = context.heartbeat_details(Notes) or Notes()
    notes.resumed_at = len(notes.lines)
    for source in sources[notes.resumed_at :]:
        with urlopen(f"{api}/pages/{source}", timeout=50) as reply:
            notes.lines.append(reply.read().decode())
        context.heartbeat(notes)
    return notes


@perdure.activity
def save(folder: Path, key: str, text: str) -> Path:
    """A second attempt overwrites the first, since the name comes from the key alone."""
    draft, path = folder / f"{key}.tmp", folder / f"{key}.md"
    draft.write_text(text, "utf-8")
    return draft.replace(path)


@perdure.workflow
async def research(job: Job) -> Report:
    sources = await perdure.run(ask, job.api, "planner", f"List sources on {job.topic}")
    crawling = await perdure.start(crawl, job.api, sources.split())
    template = Template(await perdure.run(load_template, "prompt.txt"))

    skipped = []
    try:
        await perdure.run(ask, job.api, "illustrator", f"Draw {job.topic}")
    except perdure.Failed as error:
        skipped.append(f"illustration ({error.type}, attempt {error.attempts})")

    notes = await crawling
    prompt = template.substitute(topic=job.topic, notes="; ".join(notes.lines))
    try:
        model, text = "large", await perdure.run(ask, job.api, "large", prompt)
    except (perdure.Failed, perdure.TimedOut):
        model, text = "small", await perdure.run(ask, job.api, "small", prompt)

    path = await perdure.run(save, job.folder, perdure.workflow_info().id, text)
    return Report(path, model, notes.resumed_at, skipped)
