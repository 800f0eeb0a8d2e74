"""`adesn serve` as a child process on a free loopback port, for the demo, tests and benchmarks."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import httpx

from adesn.service.base.errors import StartupError

# A first start compiles the kernel.
START_SECONDS = 600


class LocalServer:
    """Keeps its data and its log in `folder`, and ignores the caller's `ADESN_*` variables."""

    def __init__(
        self, folder: Path, env: Mapping[str, str] | None = None, args: Sequence[str] = ()
    ) -> None:
        self.data_dir = folder / "data"
        self.log = folder / "server.log"
        self.env = dict(env or {})
        self.args = list(args)
        self.port = 0

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def start(self) -> Self:
        """Start it, on the same port as before if it has run, and wait until it is ready."""
        self.log.parent.mkdir(parents=True, exist_ok=True)
        env = {name: text for name, text in os.environ.items() if not name.startswith("ADESN_")}
        command = [sys.executable, "-P", "-m", "adesn.service", "serve", *self.args]
        command += ["--port", str(self.port), "--data-dir", str(self.data_dir)]
        with self.log.open("ab") as log:
            logged = log.tell()
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=env | self.env)
        try:
            self._wait_until_ready(logged)
        except BaseException:
            self.stop(signal.SIGKILL)
            raise
        return self

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        """Stop it, and return its exit status."""
        self.process.send_signal(how)
        return self.process.wait()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _wait_until_ready(self, logged: int) -> None:
        deadline = time.monotonic() + START_SECONDS
        with httpx.Client(trust_env=False, timeout=START_SECONDS) as client:
            while self.process.poll() is None and time.monotonic() < deadline:
                self.port = self.port or _announced_port(self.log.read_bytes()[logged:])
                with suppress(httpx.TransportError):
                    if self.port and client.get(f"{self.url}/readyz").is_success:
                        return
                time.sleep(0.05)
        output = self.log.read_bytes()[logged:].decode(errors="replace")
        raise StartupError(f"The server did not start:\n{output[-4000:]}")


def _announced_port(log: bytes) -> int:
    for line in log.split(b"\n")[:-1]:
        if b'"listening"' in line:
            return httpx.URL(json.loads(line)["url"]).port or 0
    return 0
