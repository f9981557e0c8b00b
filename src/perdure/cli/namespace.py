"""`perdure namespace`."""

from datetime import timedelta
from typing import Annotated, Any, Literal, cast

from cyclopts import App, Parameter
from temporalio.api.operatorservice import v1 as operator
from temporalio.api.workflowservice import v1 as api

from perdure.cli.support import inputs, output, session
from perdure.cli.support.options import HERE, Common, Place, Yes
from perdure.core.errors import InvalidArgument
from perdure.core.search_attributes import TYPE_NAMES
from perdure.sdk.definitions.labels import AttributeType

app = App(name="namespace")

Name = Annotated[str, Parameter(help="The namespace's name.")]
Retention = Annotated[
    str | None,
    Parameter(help="How long closed executions are kept: such as 30d, or none for ever."),
]
About = Annotated[str, Parameter(help="What it is for.", show_default=False)]
Attribute = Annotated[str, Parameter(help="The search attribute's name.")]


@app.command(name="list")
def list_(*, place: Place = HERE) -> None:
    """List them."""
    request, found = api.ListNamespacesRequest(), list[Any]()
    with session.connect(Common(db=place.db), "read") as client:
        while not found or request.next_page_token:
            page = session.call(client, request)
            found += map(_row, page.namespaces)
            request.next_page_token = page.next_page_token
    output.rows(found, ("name", "retention", "description"), place.json, "There are none.")


@app.command
def show(name: Name = "default", /, *, place: Place = HERE) -> None:
    """Show its settings and search attributes."""
    row = _row(_call(place, name, api.DescribeNamespaceRequest(), "read"))
    custom = _call(place, name, operator.ListSearchAttributesRequest(), "read").custom_attributes
    attributes = [{"name": key, "type": TYPE_NAMES[custom[key]]} for key in sorted(custom)]
    if place.json:
        output.print_json(row | {"search_attributes": attributes})
        return
    output.fields(row | {"retention": row["retention"] or "for ever"})
    if attributes:
        output.section("Search attributes")
        output.table(attributes, ("name", "type"))


@app.command
def create(
    name: Name, /, *, retention: Retention = None, description: About = "", place: Place = HERE
) -> None:
    """Create one."""
    request = api.RegisterNamespaceRequest(description=description)
    if kept := inputs.duration(retention):
        request.workflow_execution_retention_period.FromTimedelta(kept)
    _call(place, name, request, "create")
    _report(place, name, f"Created the namespace {name}.")


@app.command
def edit(
    name: Name,
    /,
    *,
    retention: Retention = None,
    description: About = "",
    yes: Yes = False,
    place: Place = HERE,
) -> None:
    """Change its settings."""
    if retention is None and not description:
        raise InvalidArgument("give --retention or --description")
    request = api.UpdateNamespaceRequest()
    request.update_info.description = description
    if retention is not None:
        kept = inputs.duration(retention) or timedelta()
        request.config.workflow_execution_retention_ttl.FromTimedelta(kept)
        before = _row(_call(place, name, api.DescribeNamespaceRequest()))["retention"]
        if kept and kept < (before or timedelta.max) and not yes:
            output.confirm(f"Delete what closed in {name} more than {output.cell(kept)} ago?")
    _call(place, name, request)
    _report(place, name, f"Changed the namespace {name}.")


@app.command
def delete(name: Name, /, *, yes: Yes = False, place: Place = HERE) -> None:
    """Delete one with all that it holds, open work included, and revoke its keys."""
    _call(place, name, api.DescribeNamespaceRequest())
    if not yes:
        output.confirm(f"Delete {name}, with all its executions and schedules?")
    _call(place, name, operator.DeleteNamespaceRequest())
    said = f"Deleted {name}. A server or worker on this database removes what it held."
    output.done(place.json, said, {"name": name})


@app.command
def add_attribute(
    name: Name,
    attribute: Attribute,
    type: Literal["keyword", "text", "int", "double", "bool", "datetime", "keyword-list"],
    /,
    *,
    place: Place = HERE,
) -> None:
    """Define a search attribute, which executions can carry and filters can test."""
    with session.connect(Common(db=place.db, namespace=name)) as client:
        client.add_search_attribute(attribute, cast(AttributeType, type.replace("-", "_")))
    _report(place, name, f"Defined {attribute} in {name}.")


@app.command
def remove_attribute(
    name: Name, attribute: Attribute, /, *, yes: Yes = False, place: Place = HERE
) -> None:
    """Remove a search attribute. Starts that carry it are then refused."""
    if not yes:
        output.confirm(f"Remove {attribute} from {name}?")
    _call(place, name, operator.RemoveSearchAttributesRequest(search_attributes=[attribute]))
    _report(place, name, f"Removed {attribute} from {name}.")


def _report(place: Place, name: str, said: str) -> None:
    if place.json:
        show(name, place=place)
    else:
        output.note(said)


def _call(place: Place, name: str, request: Any, use: session.Use = "change") -> Any:
    with session.connect(Common(db=place.db, namespace=name), use) as client:
        return session.call(client, request)


def _row(reply: api.DescribeNamespaceResponse) -> dict[str, Any]:
    return {
        "name": reply.namespace_info.name,
        "retention": reply.config.workflow_execution_retention_ttl.ToTimedelta() or None,
        "description": reply.namespace_info.description,
    }
