"""Bring the database to this release's schema."""

from pathlib import Path

import sqlalchemy as sa

from adesn.service.base.errors import StartupError
from adesn.service.storage.database import Database

MIGRATIONS = Path(__file__).parent / "migrations"
LOCK = int.from_bytes(b"adesn")


def migrate(database: Database) -> None:
    """Run the migrations in one locked transaction, so that replicas may start together."""
    # Revisions are numbered, and each file's name starts with its number.
    known = sorted(path.name.split("_")[0] for path in MIGRATIONS.glob("versions/[0-9]*.py"))
    with database.write() as connection:
        if not database.is_sqlite:
            connection.execute(sa.text("SET LOCAL lock_timeout = 0"))
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(LOCK)))
        current = _revision(connection)
        if current is not None and current not in known:
            raise StartupError(
                f"The database was written by a newer ADESN (schema {current}; this release knows "
                f"up to {known[-1]}). Upgrade ADESN, or restore a backup made by this release."
            )
        if current != known[-1]:
            _upgrade(connection)


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    return revision


def _upgrade(connection: sa.Connection) -> None:
    # Imported here because most starts have nothing to migrate.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
