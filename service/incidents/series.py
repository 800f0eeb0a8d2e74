"""A watched series' incidents. They are read off its history."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from adesn.core import REASONS
from adesn.core.engine.replies import true_runs
from adesn.service.incidents.schemas import SeriesIncident


def find_incidents(rows: NDArray[Any], step: float, silent: bool) -> list[SeriesIncident]:
    """Each run of alerting rows, newest first."""
    edges = true_runs(rows["alert"])
    return [
        SeriesIncident(
            first_time=rows["index"][start] * step,
            last_time=rows["index"][end - 1] * step,
            ongoing=end == len(rows) and not silent,
            peak_score=np.nan_to_num(rows["score"][start:end]).max(),
            reason=REASONS[rows["reason"][start]],
        )
        for start, end in edges[::-1].tolist()
    ]
