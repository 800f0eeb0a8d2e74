"""Clients that feed watches, and that train and promote."""

import random
import time

import httpx
import numpy as np

from adesn.service.metrics.protocols import remote_write
from tests.harness import Api, daily_cycle, eventually
from tests.parts.watches import Watched, wave, write_body

SMALL = {"layers": 3, "units": 12}


class Client:
    """Sends each request to any replica, until one answers."""

    progress = 0

    def __init__(self, urls, seed):
        self._apis, self._random = [Api(url) for url in urls], random.Random(seed)

    def call(self, method, path, **options):
        deadline = time.monotonic() + 600
        while time.monotonic() < deadline:
            try:
                reply = self._random.choice(self._apis).request(method, path, **options)
                if reply.status_code != 503:
                    assert reply.is_success, reply.text
                    return reply.json() if reply.content else None
            except httpx.TransportError:
                pass
            time.sleep(0.05)
        raise TimeoutError("no server came back")

    def run(self, stop):
        try:
            while not stop.wait(0.02):
                self.once(stop)
                self.progress += 1
        finally:
            for api in self._apis:
                api.close()


class Scraper(Client):
    """Three hosts, in a watch that trains and retrains on each, and in one that adds them up."""

    HOSTS, MOST_ROWS = 3, 50_000

    def __init__(self, api, urls, seed):
        super().__init__(urls, seed)
        kept = {"history": self.MOST_ROWS, "step_seconds": 10, **SMALL}
        self._each = Watched(api, retrain_seconds=5, **kept)
        self._total = Watched(api, selector=self._each.metric, aggregate="sum", **kept)
        self._values = [[] for _ in range(self.HOSTS)]

    def once(self, _):
        first, samples = len(self._values[0]), []
        count = min(self._random.randint(1, 4), self.MOST_ROWS - first)
        for host, sent in enumerate(self._values):
            sent += wave(first, count, host)
            samples += self._each.samples(sent[first:], first, 10, host=str(host))
        self.call(
            "POST", "/api/v1/write", content=write_body(samples), headers=remote_write.HEADERS
        )

    def check(self, _, tally):
        totals = [sum(row) for row in zip(*self._values, strict=True)]
        eventually(lambda: self._total.one()["rows"])
        found = [(self._each, one) for one in self._each.series(order="labels")]
        for (watch, one), sent in zip(
            [*found, (self._total, self._total.one())], [*self._values, totals], strict=True
        ):
            kept = watch.about("history", one, limit=self.MOST_ROWS)["y"]
            tally.lost += max(len(sent) - len(kept), 0)
            tally.doubled += max(one["rows"] - len(sent), 0)
            # A sum's last bits depend on the order of its members.
            tally.answers_that_differ += len(kept) != len(sent) or not np.allclose(
                kept, sent, 1e-12, 0
            )
        tally.samples += self.HOSTS * len(totals)


class Promoter(Client):
    """Moves a model's sessions back and forth between two versions."""

    def __init__(self, api, urls, seed, sessions=60):
        super().__init__(urls, seed)
        self.model, self._split = api.trained_model(**SMALL), 0
        self.sessions = [api.session(self.model) for _ in range(sessions)]
        for session in self.sessions[1:]:
            api.steps(session, daily_cycle(20, first=600)[1])
        times, values = daily_cycle(600, seed=1)
        api.train(self.model, api.upload({"cpu": values}, times))
        self._promoted = 1

    def once(self, _):
        self._promoted = 3 - self._promoted
        self.call("POST", f"/v1/models/{self.model}/versions/{self._promoted}/promote")
        time.sleep(0.05)

    def audit(self, api):
        """At any moment, such as just after a restart."""
        sessions = api.ok("GET", f"/v1/sessions?model={self.model}")["items"]
        self._split += len({each["version"] for each in sessions}) != 1

    def check(self, api, tally):
        versions = {api.ok("GET", f"/v1/sessions/{each}")["version"] for each in self.sessions}
        tally.promotions += self.progress
        tally.split += self._split + (versions != {self._promoted})


class Trainer(Client):
    """Keeps one training under way. A request that is repeated may queue a second."""

    def __init__(self, api, urls, seed):
        super().__init__(urls, seed)
        self.model, self._jobs = api.model(**SMALL), []
        self._body = {"dataset": api.upload({"cpu": daily_cycle(20_000)[1]})}

    def once(self, stop):
        self._jobs.append(
            self.call("POST", f"/v1/models/{self.model}/train", json=self._body)["id"]
        )
        while not (stop.wait(0.2) or self.call("GET", f"/v1/jobs/{self._jobs[-1]}")["finished_at"]):
            pass

    def check(self, api, tally):
        listed = api.ok("GET", f"/v1/jobs?model={self.model}&limit=1000")["items"]
        jobs = {job["id"]: job for job in map(api.finished, listed)}
        made = [job["version"] for job in jobs.values() if job["state"] == "succeeded"]
        versions = api.ok("GET", f"/v1/models/{self.model}/versions")["total"]
        tally.trainings += len(made)
        tally.lost += len(set(self._jobs) - jobs.keys()) + len(jobs) - len(made)
        tally.doubled += versions - len(set(made))
        for version in made:
            api.ok("GET", f"/v1/models/{self.model}/versions/{version}/forecast")
