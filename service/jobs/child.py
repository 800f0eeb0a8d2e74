"""A supervised worker's entry point. Its input brings its settings, and closes with its server."""

import os
import pickle
import signal
import sys
import threading
import time

GRACE_SECONDS = 3


def main() -> None:
    if hasattr(os, "nice"):
        os.nice(10)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    settings, worker = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_follow_server, daemon=True).start()

    from adesn.service.jobs.worker import work

    work(settings, worker)


def _follow_server() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    main()
