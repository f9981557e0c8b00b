from typing import Annotated, Literal

from cyclopts import App, Parameter

from perdure.cli.commands.common import (
    HERE,
    Place,
    Yes,
)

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
    from perdure.cli import namespaces

    namespaces.list_(place)


@app.command
def show(name: Name = "default", /, *, place: Place = HERE) -> None:
    """Show its settings and search attributes."""
    from perdure.cli import namespaces

    namespaces.show(place, name)


@app.command
def create(
    name: Name, /, *, retention: Retention = None, description: About = "", place: Place = HERE
) -> None:
    """Create one."""
    from perdure.cli import namespaces

    namespaces.create(place, name, retention, description)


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
    from perdure.cli import namespaces

    namespaces.edit(place, name, retention, description, yes)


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
    from perdure.cli import namespaces

    namespaces.add_attribute(place, name, attribute, type)


@app.command
def remove_attribute(
    name: Name, attribute: Attribute, /, *, yes: Yes = False, place: Place = HERE
) -> None:
    """Remove a search attribute. Starts that carry it are then refused."""
    from perdure.cli import namespaces

    namespaces.remove_attribute(place, name, attribute, yes)
