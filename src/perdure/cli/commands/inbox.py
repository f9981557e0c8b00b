from typing import Annotated

from cyclopts import App, Parameter

from perdure.cli.commands.common import USUAL, Common, Yes

app = App(name="inbox")

RequestId = Annotated[str, Parameter(help="The request id, as `perdure inbox list` shows it.")]


@app.command(name="list")
def list_(*, common: Common = USUAL) -> None:
    """List the latest 1,000, each with the reason why it could not start."""
    from perdure.cli import inbox

    inbox.list_(common)


@app.command
def retry(request_id: RequestId, /, *, common: Common = USUAL) -> None:
    """Try to start it again."""
    from perdure.cli import inbox

    inbox.retry(common, request_id)


@app.command
def discard(request_id: RequestId, /, *, yes: Yes = False, common: Common = USUAL) -> None:
    """Remove it, so that it never starts."""
    from perdure.cli import inbox

    inbox.discard(common, request_id, yes)
