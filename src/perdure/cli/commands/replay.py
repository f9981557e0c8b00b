from typing import Annotated

from cyclopts import Parameter

from perdure.cli.commands.common import EVERYTHING, USUAL, Common, Selection


def replay(
    *modules: Annotated[str, Parameter(required=True, env_var="PERDURE_MODULES")],
    chosen: Selection = EVERYTHING,
    common: Common = USUAL,
) -> None:
    """Replay open workflows against new code, and name each one that would break.

    No activity runs, and no run is changed. The exit status is 1 if any would break.

    Parameters
    ----------
    modules
        The new code, as `perdure worker` takes it.
    """
    from perdure.cli import replaying

    replaying.check(modules, chosen, common)
