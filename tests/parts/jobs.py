"""Worker processes, and shortcuts that spare a test the time of a worker or a second server."""

import functools
import json
import os
import subprocess
import sys

import numpy as np
import psutil

from adesn.core import Series, Spec, fit
from tests.harness import daily_cycle, eventually, unique

NO_WORKER = {"ADESN_WORKERS": "0"}


@functools.cache
def exported_model():
    times, values = daily_cycle(600)
    series = Series({"cpu": np.array(values)}, np.array(times, float))
    return fit(Spec(targets=["cpu"]), series).export()


def imported_model(api):
    name = unique("model")
    api.ok("POST", f"/v1/models/{name}/versions", content=exported_model())
    return name


def slow_job(api):
    """A training job that takes a few seconds."""
    dataset = api.upload({"cpu": daily_cycle(80_000)[1]})
    return api.ok("POST", f"/v1/models/{api.model()}/train", {"dataset": dataset})


def succeeds_once(api, job):
    finished = api.finished(job)
    assert (finished["state"], finished["version"]) == ("succeeded", 1), finished
    assert api.ok("GET", f"/v1/models/{job['model']}/versions")["total"] == 1


def records(log):
    """A log's whole lines, each of which must be JSON."""
    return [json.loads(line) for line in log.read_text().split("\n")[:-1]]


def logged(log, event, job):
    return sum(line["event"] == event and line.get("job") == job["id"] for line in records(log))


def starts(log, job):
    return logged(log, "job started", job)


def worker_of(server):
    (worker,) = eventually(psutil.Process(server.process.pid).children)
    return worker


def metric(api, name):
    lines = api.get("/metrics").text.splitlines()
    (value,) = [line.rpartition(" ")[2] for line in lines if line.startswith(f"{name} ")]
    return float(value)


def adesn(*args, env=None, **options):
    """Start the `adesn` command."""
    inherited = {name: text for name, text in os.environ.items() if not name.startswith("ADESN_")}
    command = [sys.executable, "-P", "-m", "adesn.service", *map(str, args)]
    return subprocess.Popen(command, env=inherited | (env or {}), text=True, **options)


class Worker:
    """`adesn worker`, with a data folder of its own as if on another machine."""

    def __init__(self, folder, env):
        folder.mkdir()
        self.log = folder / "worker.log"
        with self.log.open("w") as log:
            self.process = adesn("worker", "--data-dir", folder, env=env, stderr=log)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
