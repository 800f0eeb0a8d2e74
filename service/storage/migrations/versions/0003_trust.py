"""Records for atomic promotions, forked histories and reused names.

Blobs are now written in format 2, and those of format 1 are migrated as they are read.
"""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("sessions", sa.Column("former_version", sa.Integer))
    op.add_column("watches", sa.Column("writers", sa.Text, nullable=False, server_default=""))
    installation = op.create_table("installation", sa.Column("id", sa.Text, nullable=False))
    op.bulk_insert(installation, [{"id": secrets.token_hex(10)}])

    deleted = sa.Column("model_deleted", sa.Boolean, nullable=False, server_default=sa.false())
    op.add_column("jobs", deleted)
    op.execute(
        "UPDATE jobs SET model_deleted = TRUE WHERE model IS NOT NULL AND NOT EXISTS"
        " (SELECT 1 FROM models WHERE name = jobs.model AND models.created_at <= jobs.created_at)"
    )

    op.add_column("versions", sa.Column("trained_on", sa.JSON, nullable=False, server_default="[]"))
    _describe_sources(op.get_bind())


def _describe_sources(connection: sa.Connection) -> None:
    columns = (sa.column(name, sa.JSON) for name in ("datasets", "trained_on"))
    versions = sa.table("versions", sa.column("file"), *columns)
    datasets = sa.table("datasets", sa.column("id"), sa.column("description", sa.JSON))
    for file, ids in connection.execute(sa.select(versions.c.file, versions.c.datasets)).all():
        found = connection.execute(sa.select(datasets).where(datasets.c.id.in_(ids)))
        kept = {row.id: row.description for row in found}
        sources = [
            {"id": each, **{name: kept.get(each, {}).get(name) for name in ("name", "rows")}}
            for each in ids
        ]
        change = versions.update().where(versions.c.file == file)
        connection.execute(change.values(trained_on=sources))
