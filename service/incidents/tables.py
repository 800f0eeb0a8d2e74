import sqlalchemy as sa

from adesn.service.storage.tables import metadata, of_session

incidents = sa.Table(
    "incidents",
    metadata,
    of_session(),
    sa.Column("first_seq", sa.BigInteger, primary_key=True),
    sa.Column("last_seq", sa.BigInteger, nullable=False),
    sa.Column("first_time", sa.Double),
    sa.Column("last_time", sa.Double),
    sa.Column("peak_score", sa.Double, nullable=False),
    sa.Column("reason", sa.Text),
)
