"""Error groups: `perdure activity errors` and `perdure workflow errors`."""

from perdure.cli import output, session
from perdure.cli.commands.common import Common, Kind
from perdure.protocol.insight import GetHealth


def list_(common: Common, kind: Kind) -> None:
    with session.connect(common, "read") as client:
        problems = session.call(client, GetHealth(common.namespace)).problems
    groups = [
        {
            "count": problem.count,
            "state": problem.kind,
            "type": problem.subject,
            "in_workflow": bool(problem.examples[0].workflow_id),
            "error": problem.error_group,
            "example": problem.text,
            "filter": problem.filter,
        }
        for problem in problems
        if problem.filter and problem.examples[0].kind == kind
    ]
    columns = ["count", "state", "type", "error"]
    if any(group["in_workflow"] for group in groups):
        columns.insert(3, "in_workflow")
    output.rows(groups, columns, common.json, f"No {kind} is in an error group.")
