"""Every limit that an operator can change, as `ADESN_LIMITS__<NAME>`."""

from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt

MIB = 2**20


class Limits(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    # Requests
    body_bytes: PositiveInt = 16 * MIB
    nesting: PositiveInt = 32
    batch_rows: PositiveInt = 100_000
    waiting_requests: PositiveInt = 10_000
    stall_seconds: PositiveFloat = 10
    clock_skew_seconds: PositiveFloat = 3600

    # Datasets
    upload_bytes: PositiveInt = 256 * MIB
    expanded_bytes: PositiveInt = 256 * MIB
    rows: PositiveInt = 10_000_000
    columns: PositiveInt = 1_000
    cells: PositiveInt = 40_000_000

    # Models and jobs
    cached_model_bytes: PositiveInt = 256 * MIB
    queued_jobs: PositiveInt = 1_000
    job_retention_seconds: PositiveFloat = 7 * 86_400

    # Sessions
    sessions: PositiveInt = 1_000_000
    cached_sessions: PositiveInt = 20_000
    idle_seconds: PositiveFloat = 900
    history_rows: PositiveInt = 2_000
    incidents: PositiveInt = 1_000

    # Incidents
    incident_retention_seconds: PositiveFloat = 90 * 86_400
    mutes: PositiveInt = 1_000

    # Watches
    watches: PositiveInt = 200
    watched_series: PositiveInt = 200_000
