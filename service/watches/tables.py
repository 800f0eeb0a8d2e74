import sqlalchemy as sa

from adesn.service.storage.tables import Json, metadata


def _watch() -> sa.Column[int]:
    owner = sa.ForeignKey("watches.key", ondelete="CASCADE")
    return sa.Column("watch", sa.BigInteger, owner, primary_key=True, autoincrement=False)


def _by_chunk(name: str) -> sa.Table:
    return sa.Table(
        name,
        metadata,
        _watch(),
        sa.Column("chunk", sa.Integer, primary_key=True),
        sa.Column("seq", sa.BigInteger, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )


watches = sa.Table(
    "watches",
    metadata,
    # Random, so that a watch made again under its old name is not mistaken for the old one.
    sa.Column("key", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("spec", Json, nullable=False),
    # Drawn anew with each change to the spec.
    sa.Column("revision", sa.Integer, nullable=False),
    sa.Column("configured", sa.Boolean, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    # Counts log entries and snapshots. This row is the lock for writing either.
    sa.Column("seq", sa.BigInteger, nullable=False),
    sa.Column("polled_step", sa.BigInteger, nullable=False),
    sa.Column("problems", Json, nullable=False),
    # JSON: for each recent writer, the last seq that it wrote. See `state.lineage`.
    sa.Column("writers", sa.Text, nullable=False, server_default=""),
)

log = sa.Table(
    "watch_log",
    metadata,
    _watch(),
    sa.Column("seq", sa.BigInteger, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

snapshots = _by_chunk("watch_snapshots")
models = _by_chunk("watch_models")

history = sa.Table(
    "watch_history",
    metadata,
    _watch(),
    sa.Column("chunk", sa.Integer, primary_key=True),
    sa.Column("seq", sa.BigInteger, primary_key=True),
    sa.Column("last_index", sa.BigInteger, nullable=False),
    sa.Column("size", sa.Integer, nullable=False),
    sa.Column("stored_at", sa.Double, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

trainings = sa.Table(
    "watch_trainings",
    metadata,
    _watch(),
    sa.Column("chunk", sa.Integer, primary_key=True),
    sa.Column("job", sa.Text, nullable=False),
    sa.Column("slots", Json, nullable=False),
    sa.Column("result", sa.LargeBinary),
)

# One row: when a replica last took the turn to send the output by remote write.
pushes = sa.Table("pushes", metadata, sa.Column("pushed_at", sa.Double, nullable=False))
