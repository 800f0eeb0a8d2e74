"""A supervised worker's entry point. Its input brings its settings, and closes with its server."""

import os
import pickle
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

GRACE_SECONDS = 3


def main() -> None:
    if hasattr(os, "nice"):
        os.nice(10)
    # When memory runs out, Linux should end the job that took it rather than the server.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("900")
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Still packed, because unpacking imports for seconds, and the server may die meanwhile.
    settings, worker = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_follow_server, daemon=True).start()

    from adesn.service.app.worker import work

    work(pickle.loads(settings), worker)


def _follow_server() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    main()
