"""Reads that a scrape sends for, and does not wait for beyond its deadline."""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import structlog

from adesn.service.base.errors import Unavailable

log = structlog.get_logger(__name__)

# A busy moment must not end every series, and with them their alerts. A longer one must show.
OLDEST_ANSWER_SECONDS = 90

Answer = TypeVar("Answer")


@dataclass
class _Errand:
    answer: Any = None
    answered_at: float = -math.inf
    # Of a read that has outlasted a deadline. It is set when that read ends.
    overdue: threading.Event | None = None


class Errands:
    def __init__(self) -> None:
        self._errands: defaultdict[str, _Errand] = defaultdict(_Errand)

    def start(self, name: str, read: Callable[[], Answer]) -> Callable[[float], Answer | None]:
        """Start a read, and return a function that waits for it until a monotonic time.

        That gives the latest answer of this name if it is recent, and None after a failure.
        """
        errand = self._errands[name]
        done = errand.overdue
        # Reads do not pile up behind one that is stuck.
        if done is None or done.is_set():
            done = threading.Event()
            threading.Thread(target=_run, args=(errand, read, done), daemon=True).start()

        def wait(deadline: float) -> Answer | None:
            if not done.wait(deadline - time.monotonic()):
                errand.overdue = done
            recent = time.monotonic() - errand.answered_at < OLDEST_ANSWER_SECONDS
            return errand.answer if recent else None

        return wait


def _run(errand: _Errand, read: Callable[[], object], done: threading.Event) -> None:
    answer = None
    try:
        answer = read()
    except Unavailable:
        pass
    except Exception:
        log.exception("cannot read for a scrape")
    errand.answer, errand.answered_at = answer, time.monotonic()
    done.set()
