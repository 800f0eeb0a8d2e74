"""Watches of steady series, in which a test makes faults."""

import numpy as np

from tests.parts.watches import BEGIN, STEP, Watched, write

SMALL = {"layers": 2, "units": 8, "retrain_seconds": None}
TRAINED = 600


def steady(count, seed, level=100.0):
    return level + np.random.default_rng(seed).normal(0, 1, count)


class Shop(Watched):
    """Its series differ in one label, and all move on together."""

    def __init__(self, api, names="a", label="service", **spec):
        super().__init__(api, **SMALL | spec)
        self.names, self._label, self.row = list(names), label, 0
        self.go(TRAINED).until_live(len(self.names))

    def go(self, rows, **faults):
        """Each fault is added to the series of that name, and `all` to every one."""
        samples = []
        for seed, name in enumerate(self.names):
            values = steady(rows, [seed, self.row]) + faults.get(name, 0) + faults.get("all", 0)
            samples += self.samples(values.tolist(), self.row, **{self._label: name})
        write(self.api, samples)
        self.row += rows
        return self

    def time(self, rows_ahead=0):
        return BEGIN + STEP * (self.row + rows_ahead)

    def incidents(self, **query):
        query = {"watch": self.name, "order": "earliest", "limit": 1000, **query}
        return self.api.ok("GET", "/v1/incidents", params=query)["items"]

    def feedback(self, incident, verdict):
        return self.api.ok("POST", f"/v1/incidents/{incident['id']}/feedback", {"verdict": verdict})
