"""Why a row alerts."""

# The codes are stored: add to the end only.
REASONS: tuple[str | None, ...] = (
    None,
    "The value is outside the valid range.",
    "The value is far above its forecast.",
    "The value is far below its forecast.",
    "The value is at a new high.",
    "The value is at a new low.",
    "The series has stayed unusually high.",
    "The series has stayed unusually low.",
    "The series is unusually high for this point in its cycle.",
    "The series is unusually low for this point in its cycle.",
    "The series is unusually erratic.",
    "The series has almost stopped moving.",
)
