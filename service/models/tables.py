import sqlalchemy as sa

from adesn.service.storage.tables import Json, metadata

models = sa.Table(
    "models",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("spec", Json, nullable=False),
    # The version that new sessions get.
    sa.Column("version", sa.Integer),
    # A counter rather than a maximum, so that a deleted version's number is never used again.
    sa.Column("last_version", sa.Integer, nullable=False),
)

versions = sa.Table(
    "versions",
    metadata,
    sa.Column("model", sa.Text, sa.ForeignKey("models.name"), primary_key=True),
    sa.Column("version", sa.Integer, primary_key=True),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("file", sa.Text, nullable=False),
    sa.Column("sha256", sa.Text, nullable=False),
    sa.Column("datasets", Json, nullable=False),
    sa.Column("report", Json, nullable=False),
    sa.Column("trained_on", Json, nullable=False, server_default="[]"),
)
