"""Watches, and what is published about them and about sessions."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _watches()
    op.create_table("pushes", sa.Column("pushed_at", sa.Double, nullable=False))
    op.execute("INSERT INTO pushes VALUES (0)")
    op.execute("CREATE INDEX ix_sessions_exported ON sessions (key) WHERE export IS NOT NULL")


def _watches() -> None:
    op.create_table(
        "watches",
        sa.Column("key", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        sa.Column("spec", sa.JSON, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("configured", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("seq", sa.BigInteger, nullable=False),
        sa.Column("polled_step", sa.BigInteger, nullable=False),
        sa.Column("problems", sa.JSON, nullable=False),
    )
    op.create_table(
        "watch_log", _watch(), sa.Column("seq", sa.BigInteger, primary_key=True), _data()
    )
    for name in ("watch_snapshots", "watch_models"):
        op.create_table(
            name, _watch(), _chunk(), sa.Column("seq", sa.BigInteger, nullable=False), _data()
        )
    op.create_table(
        "watch_history",
        _watch(),
        _chunk(),
        sa.Column("seq", sa.BigInteger, primary_key=True),
        sa.Column("last_index", sa.BigInteger, nullable=False),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("stored_at", sa.Double, nullable=False),
        _data(),
    )
    op.create_table(
        "watch_trainings",
        _watch(),
        _chunk(),
        sa.Column("job", sa.Text, nullable=False),
        sa.Column("slots", sa.JSON, nullable=False),
        sa.Column("result", sa.LargeBinary),
    )


def _watch() -> sa.Column[int]:
    owner = sa.ForeignKey("watches.key", ondelete="CASCADE")
    return sa.Column("watch", sa.BigInteger, owner, primary_key=True, autoincrement=False)


def _chunk() -> sa.Column[int]:
    return sa.Column("chunk", sa.Integer, primary_key=True)


def _data() -> sa.Column[bytes]:
    return sa.Column("data", sa.LargeBinary, nullable=False)
