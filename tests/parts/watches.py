"""What the monitoring tests share: senders, a watch's client, an exporter and a real Prometheus."""

import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import numpy as np
import yaml
from prometheus_client.parser import text_string_to_metric_families

from adesn.service.metrics.protocols import remote_write
from tests.harness import eventually, free_port, program, unique
from tests.parts.messages import compressed, request

DEPLOY = Path(__file__).parents[2] / "deploy"
STEP = 60
# A whole hour, a month back, so that thousands of steps stay in the past.
BEGIN = (int(time.time()) // 3600 - 720) * 3600


def wave(first, count, seed=0, period=24):
    index = np.arange(first, first + count)
    noise = np.random.default_rng([seed, first]).normal(0, 0.5, count)
    return (50 + 20 * np.sin(index * 2 * np.pi / period) + noise).tolist()


def write_body(samples):
    """A remote write body from (labels, time, value) triples."""
    return compressed(request([(labels, [(at, value)]) for labels, at, value in samples]))


def write(api, samples):
    reply = api.post("/api/v1/write", content=write_body(samples), headers=remote_write.HEADERS)
    assert reply.status_code == 204, reply.text


def scraped(api, name, **labels):
    """The samples of one metric on /metrics that have these labels."""
    families = text_string_to_metric_families(api.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples if sample.name == name)
    return [each for each in samples if labels.items() <= each.labels.items()]


class Watched:
    """A watch on a metric of its own."""

    def __init__(self, api, suffix="", create=True, **spec):
        self.api = api
        self.name = spec.pop("name", None) or unique("watch")
        self.metric = self.name.replace("-", "_") + suffix
        self.path = f"/v1/watches/{self.name}"
        source = {} if "query" in spec else {"selector": self.metric}
        self.spec = {"name": self.name, "min_history": 100, **source, **spec}
        if create:
            api.ok("POST", "/v1/watches", self.spec)

    def samples(self, values, first=0, step=STEP, **labels):
        labels = {"__name__": self.metric, **labels}
        return [(labels, BEGIN + step * (first + i), value) for i, value in enumerate(values)]

    def send(self, values, first=0, **options):
        write(self.api, self.samples(values, first, **options))

    def change(self, **spec):
        self.spec |= spec
        return self.api.ok("PUT", self.path, self.spec)

    def get(self):
        return self.api.ok("GET", self.path)

    def series(self, **query):
        return self.api.ok("GET", f"{self.path}/series", params={"limit": 1000, **query})["items"]

    def one(self):
        [series] = self.series()
        return series

    def about(self, part, series=None, **query):
        path = f"{self.path}/series/{(series or self.one())['id']}/{part}"
        return self.api.ok("GET", path, params=query)

    def until_live(self, count=1):
        eventually(lambda: self.get()["series"]["live"] == count, 300)
        return self

    def trained(self, rows=200, **labels):
        self.send(wave(0, rows), **labels)
        return self.until_live()


@contextmanager
def http_server(answer):
    """A loopback server whose `answer(request)` gives a status, headers and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
            status, headers, body = answer(self)
            self.send_response(status)
            for name, value in {**headers, "content-length": len(body)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def shipped_config(exporter, server, key_file, alertmanager=None):
    """Prometheus's, with only addresses and intervals changed."""
    text = (DEPLOY / "prometheus/prometheus.yml").read_text()
    for shipped, ours in {
        "node-exporter:9100": exporter,
        "adesn:8000": f"127.0.0.1:{server.port}",
        "alertmanager:9093": alertmanager or "",
        "/run/secrets/adesn_key": str(key_file),
        "alerts.yml": str(DEPLOY / "prometheus/alerts.yml"),
    }.items():
        assert shipped in text
        text = text.replace(shipped, ours)
    config = yaml.safe_load(text)
    config["global"] = {"scrape_interval": "200ms", "evaluation_interval": "500ms"}
    config["scrape_configs"][1]["scrape_interval"] = "1s"
    config["remote_write"][0]["queue_config"] = {"batch_send_deadline": "200ms"}
    return config


class Prometheus:
    """Debian's Prometheus on a free loopback port. It also takes remote write."""

    def __init__(self, folder):
        self.program = program("prometheus")
        self.folder = folder
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        self.api = httpx.Client(base_url=self.url, trust_env=False, timeout=60)

    @contextmanager
    def running(self, config):
        self.folder.mkdir(exist_ok=True)
        (self.folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        command = [
            self.program,
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={self.address}",
            "--web.enable-remote-write-receiver",
        ]
        with (
            (self.folder / "log").open("wb") as log,
            subprocess.Popen(command, cwd=self.folder, stderr=log) as process,
            self.api,
        ):
            try:
                eventually(lambda: self._ready(process))
                yield self
            finally:
                process.kill()

    def query(self, expression):
        reply = self.api.get("/api/v1/query", params={"query": expression})
        assert reply.is_success, reply.text
        return reply.json()["data"]["result"]

    def _ready(self, process):
        assert process.poll() is None, (self.folder / "log").read_text()
        with suppress(httpx.TransportError):
            return self.api.get("/-/ready").is_success
