"""VictoriaMetrics in Prometheus's place, at its default settings."""

import subprocess
import time
from contextlib import suppress

import httpx
import numpy as np
import pytest

from adesn.service.base.settings import Settings
from adesn.service.metrics import prometheus
from adesn.service.metrics.protocols import remote_write
from tests.harness import eventually, free_port, program
from tests.parts.service import Service
from tests.parts.watches import Watched, write_body

LABELS = {"__name__": "clock", "job": "a"}


@pytest.fixture(scope="module")
def victoria(tmp_path_factory):
    """Its URL and the times at which it holds `clock`, whose value is its time."""
    address, folder = f"127.0.0.1:{free_port()}", tmp_path_factory.mktemp("victoria")
    command = [program("victoria-metrics"), f"-httpListenAddr={address}", "-storageDataPath=data"]
    times = time.time() // 1 + np.arange(-300, 60)
    with (
        subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as process,
        httpx.Client(base_url=f"http://{address}", trust_env=False) as api,
    ):

        def ready():
            with suppress(httpx.TransportError):
                return api.get("/health").is_success

        try:
            eventually(ready, 30)
            body = write_body([(LABELS, at, at) for at in times])
            assert api.post("/api/v1/write", content=body, headers=remote_write.HEADERS).is_success
            assert api.get("/internal/force_flush").is_success
            yield f"http://{address}", times
        finally:
            process.kill()


def test_a_query_with_a_short_step_gets_true_values(victoria, tmp_path):
    with Service(tmp_path, {"ADESN_PROMETHEUS_URL": victoria[0], "ADESN_WORKERS": "0"}) as service:
        watch = Watched(service.api, query="clock", step_seconds=1)
        eventually(lambda: [each for each in watch.series() if each["rows"] >= 3], 20)
        history = watch.about("history")
    assert history["y"] == [np.datetime64(at[:-1], "s").astype(int) for at in history["time"]]


def test_its_raw_samples_are_read(victoria):
    url, times = victoria
    with prometheus.client() as http:
        source = prometheus.Prometheus(Settings(prometheus_url=url), http)
        expected = [[at, at] for at in times[10:300]]
        assert source.samples(LABELS, times[10], times[299]).tolist() == expected
        [(labels, points)] = source.matching('{job=~"a|b"}', times[10], times[299])
    assert (labels, points.tolist()) == (LABELS, expected)
