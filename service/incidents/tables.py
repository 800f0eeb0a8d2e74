import sqlalchemy as sa

from adesn.service.incidents.runs import MOMENTS
from adesn.service.storage.tables import Json, Key, metadata


def _of_incident() -> sa.Column[str]:
    owner = sa.ForeignKey("incidents.id", ondelete="CASCADE")
    return sa.Column("incident", sa.Text, owner, primary_key=True)


_MOMENT = {
    "seq": sa.BigInteger,
    "time": sa.Double,
    "value": sa.Double,
    "expected": sa.Double,
    "target": sa.Text,
    "reason": sa.Integer,
}

# Written only by whoever holds the lock of the incident's session or watch.
incidents = sa.Table(
    "incidents",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("session", Key, sa.ForeignKey("sessions.key", ondelete="CASCADE")),
    sa.Column("watch", sa.BigInteger, sa.ForeignKey("watches.key", ondelete="CASCADE")),
    sa.Column("source", sa.Text, nullable=False),  # The session's id, or the watch's name.
    sa.Column("series", sa.Text),
    sa.Column("chunk", sa.Integer),
    sa.Column("serial", sa.BigInteger),
    sa.Column("siblings", sa.Integer, nullable=False),
    # As JSON text: all that a selector sees, with `watch` or `session` among them.
    sa.Column("labels", sa.Text, nullable=False),
    sa.Column("open", sa.Boolean, nullable=False),
    sa.Column("muted", sa.Boolean, nullable=False),
    sa.Column("severity", sa.Integer, nullable=False),
    sa.Column("peak_score", sa.Double, nullable=False),
    sa.Column("abnormal_time", sa.Double),
    # The first row's time or, if it had none, when it came.
    sa.Column("began", sa.Double, nullable=False),
    sa.Column("updated_at", sa.Double, nullable=False),
    *(sa.Column(f"{when}_{name}", kind) for when in MOMENTS for name, kind in _MOMENT.items()),
    sa.Index("ix_incidents_worst", "open", "severity", "peak_score", "id"),
    sa.Index("ix_incidents_began", "began", "id"),
    sa.Index("ix_incidents_session", "session", "last_seq"),
    sa.Index("ix_incidents_watch", "watch", "chunk", "serial"),
    sa.Index("ix_incidents_state", "open", "began", "id"),
    sa.Index("ix_incidents_source", "source", "began", "id", "watch", "open"),
)

# What others add to an incident. It is apart, so that they never hold up its rows.
notes = sa.Table(
    "incident_notes",
    metadata,
    _of_incident(),
    sa.Column("group", sa.Text, index=True),  # Null until it has been given one.
    sa.Column("kin", sa.Text, nullable=False),  # Equal for siblings that went the same way.
    sa.Column("feedback", sa.Text),
)

# The rows around an incident, taken from a history as that is trimmed.
kept_rows = sa.Table(
    "incident_rows",
    metadata,
    _of_incident(),
    sa.Column("first_seq", sa.BigInteger, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

groups = sa.Table(
    "incident_groups",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("first_start", sa.Double, nullable=False),
    sa.Column("last_start", sa.Double, nullable=False, index=True),
    sa.Column("size", sa.Integer, nullable=False),
    sa.Column("labels", Json, nullable=False),  # Those that all its incidents share.
    sa.Column("links", Json, nullable=False),  # Any one of these relates an incident to it.
)

mutes = sa.Table(
    "mutes",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("selector", sa.Text, nullable=False),
    sa.Column("start", sa.Double, nullable=False),
    sa.Column("end", sa.Double, nullable=False),
    sa.Column("repeat", sa.Text),
    sa.Column("until", sa.Double),
    sa.Column("timezone", sa.Text, nullable=False),
    sa.Column("comment", sa.Text),
    sa.Column("created_at", sa.Double, nullable=False),
)
