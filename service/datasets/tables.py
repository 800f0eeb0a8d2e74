import sqlalchemy as sa

from adesn.service.storage.tables import Json, metadata

datasets = sa.Table(
    "datasets",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("created_at", sa.Double, nullable=False, index=True),
    # The backtest that made this dataset, which goes when its job does. Null for an upload.
    sa.Column("job", sa.Text, index=True),
    sa.Column("description", Json, nullable=False),
)
