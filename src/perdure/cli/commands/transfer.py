from perdure.cli.commands.options import Database


def backup(file: str, /, *, db: Database = "perdure.db", force: bool = False) -> None:
    """Save the database, as it is at one moment, to a new SQLite file. Work goes on meanwhile.

    Parameters
    ----------
    file
        The backup. It is a Perdure database, which only its owner can read.
    db
        A SQLite file or a postgresql:// URL.
    force
        Replace the file if it exists.
    """
    from perdure.cli import copying

    copying.back_up(db, file, force)


def copy(source: str, target: str, /) -> None:
    """Copy a whole database, open work included, to a new one. Each is a file or PostgreSQL.

    To move, first stop all that uses the source: what it does after the copy begins is left behind.

    Parameters
    ----------
    source
        A SQLite file or a postgresql:// URL. It is only read.
    target
        A file or schema that does not exist yet, or has never been used.
    """
    from perdure.cli import copying

    copying.copy(source, target)


def migrate(*, db: Database = "perdure.db", check: bool = False, force: bool = False) -> None:
    """Move a database to this release's format. Earlier releases cannot open it afterwards.

    Parameters
    ----------
    db
        A SQLite file or a postgresql:// URL.
    check
        Change nothing, and exit with status 1 if it needs migrating.
    force
        Migrate even though another process has it open.
    """
    from perdure.cli import copying

    copying.migrate(db, check, force)
