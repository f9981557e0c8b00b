from typing import Annotated

from cyclopts import App, Parameter

from perdure.cli.commands.options import Database, Namespace

app = App(name="key", help="Create, list and revoke the API keys that a server asks for.")


@app.command
def create(
    name: str,
    /,
    *,
    namespace: Namespace = "default",
    all_namespaces: bool = False,
    read_only: bool = False,
    db: Database = "perdure.db",
) -> None:
    """Make a key and print it, once. From its first key on, a database's servers require one.

    Parameters
    ----------
    name
        Who or what the key is for.
    namespace
        The one namespace that the key works in.
    all_namespaces
        Work in every namespace. Unless read-only, such a key also manages namespaces and keys.
    read_only
        List, describe, query and wait for results, and nothing else.
    db
        The database, or a server.
    """
    from perdure.cli import keys

    keys.create(db, name, None if all_namespaces else namespace, read_only)


@app.command(name="list")
def list_(
    *,
    db: Database = "perdure.db",
    as_json: Annotated[bool, Parameter(name="--json", env_var="PERDURE_JSON")] = False,
) -> None:
    """Show each key, without its secret.

    Parameters
    ----------
    db
        The database, or a server.
    as_json
        Print JSON, for scripts.
    """
    from perdure.cli import keys

    keys.show(db, as_json)


@app.command
def revoke(id: str, /, *, db: Database = "perdure.db") -> None:
    """Stop a key from working, on running servers and open connections too.

    Parameters
    ----------
    id
        The key's id, as `perdure key list` shows it, or the key itself.
    db
        The database, or a server.
    """
    from perdure.cli import keys

    keys.revoke(db, id)
