"""What every feature's tables share."""

import secrets

import sqlalchemy as sa

metadata = sa.MetaData()

# SQLite makes a column its row id only if the type is spelled INTEGER.
Key = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
Json = sa.JSON(none_as_null=True)

# One row, which tells this database from any other that shares its file store.
installation = sa.Table("installation", metadata, sa.Column("id", sa.Text, nullable=False))


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(10)}"


def of_session() -> sa.Column[int]:
    """The first column of a table whose records go when their session does."""
    owner = sa.ForeignKey("sessions.key", ondelete="CASCADE")
    return sa.Column("session", Key, owner, primary_key=True, autoincrement=False)
