"""Blobs are now written in format 2, and those of format 1 are migrated as they are read.

No table changes. The revision keeps out a release that would take the new blobs for damaged ones.
"""

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    pass
