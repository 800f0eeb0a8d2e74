import sqlalchemy as sa

from adesn.service.storage.tables import Json, Key, metadata, of_session

sessions = sa.Table(
    "sessions",
    metadata,
    sa.Column("key", Key, primary_key=True),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("pinned", sa.Boolean, nullable=False),
    sa.Column("start", sa.Text, nullable=False),
    sa.Column("options", Json, nullable=False),
    sa.Column("export", Json),
    sa.Column("created_at", sa.Double, nullable=False),
    # Drawn at random whenever the state changes other than by a step. Its low half then runs on as
    # the CRC-32 of the logged rows, so memory that has seen other rows, such as those that a
    # failover lost, never matches it.
    sa.Column("lineage", sa.BigInteger, nullable=False),
    sa.Column("seq", sa.BigInteger, nullable=False),
    sa.Column("stepped_at", sa.Double),
    sa.Column("anomaly_score", sa.Double),
    sa.Column("alert", sa.Boolean, nullable=False),
    # The newest rows of the log, up to `seq`, which have yet to move to `steps`.
    sa.Column("tail", sa.LargeBinary, nullable=False),
    # The version that the stored state belongs to, from a promotion until it is handed over.
    sa.Column("former_version", sa.Integer),
    sa.ForeignKeyConstraint(["model", "version"], ["versions.model", "versions.version"]),
    sa.Index("ix_sessions_version", "model", "version"),
)

steps = sa.Table(
    "steps",
    metadata,
    of_session(),
    # The last of the rows in this block of the log.
    sa.Column("seq", sa.BigInteger, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

snapshots = sa.Table(
    "snapshots",
    metadata,
    of_session(),
    sa.Column("seq", sa.BigInteger, nullable=False),
    sa.Column("state", sa.LargeBinary, nullable=False),
)


_exported = sessions.c.export.is_not(None)
sa.Index("ix_sessions_exported", sessions.c.key, sqlite_where=_exported, postgresql_where=_exported)
