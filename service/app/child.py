"""A supervised worker's entry point. Its input brings its settings, and closes with its server."""

import os
import pickle
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue

GRACE_SECONDS = 3


def main() -> None:
    if hasattr(os, "nice"):
        os.nice(10)
    # When memory runs out, Linux should end the job that took it rather than the server.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("900")
    # These are for the server, which passes on what follows from them.
    for name in ("SIGINT", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    # Still packed, because unpacking imports for seconds, and the server may die meanwhile.
    settings: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_follow_server, args=[settings], daemon=True).start()

    from adesn.service.app.worker import work

    first = pickle.loads(settings.get())
    work(first, (partial(pickle.loads, each) for each in iter(settings.get, None)), sys.argv[1])


def _follow_server(settings: SimpleQueue[bytes]) -> None:
    # Not through `sys.stdin`, whose lock Python needs in order to exit.
    with (
        os.fdopen(sys.stdin.fileno(), "rb", closefd=False) as server,
        suppress(EOFError, pickle.UnpicklingError),
    ):
        while True:
            settings.put(pickle.load(server))
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    main()
