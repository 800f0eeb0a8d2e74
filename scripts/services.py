"""Generated metrics of services, with faults whose rows are known.

Labelled public data marks short events. These add what it lacks: long outages, drifts, missed jobs,
stuck sensors, faults that come again, and healthy series that merely look odd.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.signal import lfilter

DAY = 86400
MONDAY = 1_700_438_400
DAYS, TRAINING_DAYS = 18, 3
FIRST_WEEKEND = (5, 7.5)  # days; it cannot be told from a fault
FAULT_DAYS = (3, 8, 10, 11, 14, 16)
STEPS = (60, 60, 60, 300)
YOUNG_STEPS, YOUNG_ROWS, YOUNG_NOISE_ROWS = (60, 300, 300, 3600), 1000, 6000
UNTIMED = 0.2  # the share of short series
PROMPT = 10  # rows within which a sudden fault is to be caught


@dataclass
class Service:
    """One generated series. A fault is (first row, row by which to catch it, end)."""

    random: np.random.Generator
    step: int
    time: np.ndarray
    split: int  # the first row that is streamed
    values: np.ndarray = field(init=False)  # [rows, targets]
    peers: np.ndarray | None = None  # the level of its siblings
    timed: bool = True  # whether a model is to be told the times
    faults: list[tuple[int, int, int]] = field(default_factory=list)

    @property
    def day(self) -> int:
        return DAY // self.step

    def between(self, low: float, high: float) -> float:
        """Log-uniform."""
        return float(np.exp(self.random.uniform(np.log(low), np.log(high))))

    def rows(self, low_minutes: float, high_minutes: float) -> int:
        return max(round(self.between(low_minutes, high_minutes) * 60 / self.step), 2)

    def wander(self, size: float, minutes: float) -> np.ndarray:
        """An AR(1) process with this standard deviation and memory."""
        kept = np.exp(-self.step / 60 / minutes)
        shocks = self.random.normal(0, size * np.sqrt(1 - kept**2), len(self.time))
        return lfilter([1], [1, -kept], shocks)

    def load(self) -> np.ndarray:
        """A day of two harmonics that peaks near 1, with quieter weekends."""
        angle = 2 * np.pi * (self.time / DAY - self.random.uniform(0.5, 0.7))
        wave = np.cos(angle) + self.random.uniform(0, 0.5) * np.cos(2 * angle + self.between(1, 6))
        wave = (wave - wave.min()) / np.ptp(wave)
        night = self.between(0.08, 0.7)
        weekend = lfilter(*self._smoothing(90), (self.time - MONDAY) // DAY % 7 >= 5)
        return (night + (1 - night) * wave) * (1 - self.random.uniform(0, 0.75) ** 2 * weekend)

    def _smoothing(self, minutes: float) -> tuple[list[float], list[float]]:
        rate = 1 - np.exp(-self.step / 60 / minutes)
        return [rate], [1, rate - 1]

    def job(self) -> np.ndarray:
        """A nightly job, whose start, length and height vary. Now and then it does not run."""
        running, length = np.zeros(len(self.time)), self.rows(25, 70)
        hour = self.random.integers(6) * self.day // 24
        missed = self.random.choice(FAULT_DAYS, 2)
        for day in range(DAYS):
            start = day * self.day + hour + self.random.integers(240) // self.step
            end = start + round(length * self.random.uniform(0.85, 1.15))
            if day in missed:
                self.faults.append((start, start + length * 3 // 5, start + length))
            else:
                running[start:end] = self.random.normal(1, 0.06)
        return running

    def restarts(self) -> np.ndarray:
        """A minute or two after each release, a few times a week."""
        flags = np.zeros(len(self.time))
        for row in self.random.integers(len(flags), size=self.random.poisson(DAYS / 3)):
            flags[row : row + max(self.random.integers(60, 200) // self.step, 1)] = 1
        return flags * min(120 / self.step, 1)

    def fault(self, sudden: float = 0.65, shortest: float = 8) -> np.ndarray:
        """From 0 to 1: up to four faults of one kind, some at the same time of day."""
        shape, same_time = np.zeros(len(self.time)), self.random.integers(self.day)
        at_once = self.random.random() < sudden
        for day in self.random.choice(FAULT_DAYS, self.random.choice([0, 1, 2, 4]), replace=False):
            within = same_time if self.random.random() < 0.25 else self.random.integers(self.day)
            start, rise = day * self.day + within, 1 if at_once else self.rows(120, 600)
            length = self.rows(shortest, 420) if at_once else rise + self.rows(60, 240)
            if all(
                start > end + 60 or start + length < first - 60 for first, _, end in self.faults
            ):
                shape[start : start + length] = np.minimum(np.arange(1, length + 1) / rise, 1)
                self.faults.append(
                    (start, start + (PROMPT if at_once else rise * 2 // 3), start + length)
                )
        return shape


def traffic(service: Service) -> np.ndarray:
    random, noise = service.random, service.between(0.015, 0.06)
    mean = service.load() * np.exp(service.wander(noise, 15) + service.wander(noise / 2, 400))
    if random.random() < 0.5:
        mean += service.between(0.5, 2) * service.job()
    count = service.between(300, 1e5)
    least = min(7 * np.hypot(noise, (0.3 * count) ** -0.5), 0.9)
    left = random.choice([0, 1 - least, 1 - random.uniform(least, 1), 2 + 2 * least])
    shape = service.fault(sudden=0.65 if left > 1 or left < 0.45 else 1)  # or it is like a weekend
    return random.poisson(count * mean * (1 + (left - 1) * shape)) / service.step


def error_ratio(service: Service) -> np.ndarray:
    requests = service.random.poisson(service.between(200, 5e4) * service.load()) + 1
    usual = service.between(1e-6, 1e-3 if service.random.random() < 0.3 else 5e-5)
    share = usual + service.between(5e-4, 4e-3) * service.restarts()
    share += service.between(0.03, 0.3) * service.fault(sudden=1)
    return service.random.binomial(requests, share) / requests


def latency(service: Service) -> np.ndarray:
    load, random = service.load(), service.random
    noise = service.wander(service.between(0.02, 0.06), 20)
    noise += service.between(0.005, 0.08) * random.standard_t(8, len(load)) / np.sqrt(load)
    values = (1 + 0.3 * load) * np.exp(noise) * (1 + service.between(0.1, 0.3) * service.restarts())
    service.peers = 1 + 0.3 * load if service.step > 60 else None
    return 0.1 * values * (1 + service.between(1.2, 4) * service.fault())


def utilisation(service: Service) -> np.ndarray:
    noise = service.between(0.5, 2)
    values = 8 + service.between(5, 45) * service.load() * np.exp(service.wander(0.03, 200))
    common = values.copy()
    values += service.wander(noise, 30) + service.wander(noise, 0.1)
    if service.random.random() < 0.5:
        values += 30 * service.job()
    else:
        service.peers = common
    return values + service.between(20, 40) * service.fault(sudden=0.5)


def storage(service: Service) -> np.ndarray:
    """Memory or a disk: it grows, may be cleaned each night, and may leak."""
    days, random = (service.time - MONDAY) / DAY, service.random
    values = 40 + service.between(0.01, 1.5) * days + service.wander(service.between(0.005, 0.2), 1)
    if random.random() < 0.5:
        values += service.between(0.3, 3) * ((days - random.random()) % 1)
    else:
        values += 3 * service.load() + service.wander(service.between(0.1, 0.7), 120)
    if random.random() < 0.4:
        start, length = random.integers(8, 13) * service.day, service.rows(2 * 1440, 5 * 1440)
        values[start : start + length] += service.between(4, 20) * (days - days[0])[:length]
        service.faults.append((start, start + service.day, start + length))
        return values
    return values + service.between(8, 40) * service.fault(sudden=0.2)


def plain_noise(service: Service) -> np.ndarray:
    random, rows = service.random, len(service.time)
    draws = (
        lambda: random.standard_t(3, rows),
        lambda: random.lognormal(0, service.between(0.4, 1), rows),
        lambda: random.poisson(service.between(0.02, 5), rows),
        lambda: random.exponential(1, rows),
        lambda: random.normal(0, 1, rows),
        lambda: service.wander(1, service.between(3, 100)),
    )
    return draws[random.integers(len(draws))]() + random.choice([0.0, 0.0, 20.0])


def sensor(service: Service) -> np.ndarray:
    """Gaussian noise that shifts a little, grows or sticks."""
    random = service.random
    noise = random.normal(0, 1, len(service.time))
    values = service.between(10, 300) + random.choice([0, 20]) * service.load() + noise
    kind, sign = random.integers(1, 4), random.choice([-1, 1])
    shape = service.fault(sudden=1, shortest=80 * service.step / 60)
    service.faults = [(first, first + 80, end) for first, _, end in service.faults]
    if kind == 1:
        return values + sign * service.between(2.2, 6) * shape
    if kind == 2:
        return values + service.between(3, 8) * shape * noise
    return values[np.maximum.accumulate(np.where(shape, 0, np.arange(len(values))))]


def pair(service: Service) -> np.ndarray:
    """Two sensors that follow one hidden cause, until one of them does not."""
    cause, other = (service.wander(1, service.between(5, 60)) for _ in range(2))
    noise = service.random.normal(0, service.between(0.03, 0.2), (len(cause), 2))
    broken = service.fault(sudden=1, shortest=80 * service.step / 60)
    service.faults = [(first, first + 40, end) for first, _, end in service.faults]
    broken = lfilter([0.1], [1, -0.9], broken)
    return 20 + np.column_stack([cause, cause + broken * (other - cause)]) + noise


def young_gauge(service: Service) -> np.ndarray:
    """Noise, on a cycle or not, with a drift or with spikes that may follow a far larger one."""
    random, rows = service.random, np.arange(len(service.time))
    period = random.choice([service.day, service.day, 24])
    values = service.between(20, 1000) + random.normal(0, 1, len(rows))
    values += random.choice([0, service.between(3, 20)]) * np.sin(2 * np.pi * rows / period)
    row, sign = service.split + int(service.between(1, 300)), random.choice([-1, 1])
    if service.split > 2 * min(service.day, 400) and service.day <= 288 and random.random() < 0.6:
        rise = int(service.between(20, 200))
        values[row : row + 2 * rise] += (
            sign * service.between(7, 20) * np.minimum(rows[: 2 * rise] / rise, 1)
        )
        service.faults.append((row, row + rise, row + 2 * rise))
        return values
    for size in (random.choice([service.between(10, 16), 1000]), service.between(10, 16)):
        values[row] += sign * size
        service.faults.append((row, row + 1, row + 1))
        row += int(service.between(15, 400))
    return values


def daily_sales(service: Service) -> np.ndarray:
    """A row a day, with a weekly pattern, growth that multiplies, and one bad day."""
    random, rows = service.random, np.arange(len(service.time))
    noise, week = service.between(0.01, 0.05), np.where(rows % 7 < 5, 1, random.uniform(0.5, 1.2))
    values = 100 * week * np.exp(random.uniform(-0.001, 0.005) * rows + service.wander(noise, 1))
    row = int(random.integers(service.split, len(rows) - PROMPT))
    values[row] *= random.choice([1 - 12 * noise, 1 + 15 * noise])
    service.faults.append((row, row + 1, row + 1))
    return values


Kind = Callable[[Service], np.ndarray]
KINDS: tuple[Kind, ...] = (
    *(traffic, error_ratio, latency, plain_noise) * 2,
    *(sensor, utilisation, storage, storage, pair),
)
YOUNG_KINDS: tuple[Kind, ...] = (*(young_gauge, plain_noise) * 3, young_gauge, daily_sales)


def generate(seed: int) -> Service:
    """Seeds take the kinds in turn. Two in three give a short series with little training."""
    random = np.random.default_rng(seed)
    if seed % 3:
        step, split = int(random.choice(YOUNG_STEPS)), int(np.exp(random.uniform(4.1, 7.8)))
        kind = YOUNG_KINDS[seed // 3 % len(YOUNG_KINDS)]
        if kind is daily_sales:
            step, split = DAY, split // 4 + 50
        rows = split + (YOUNG_NOISE_ROWS if kind is plain_noise else YOUNG_ROWS)
    else:
        step, kind = int(random.choice(STEPS)), KINDS[seed // 3 % len(KINDS)]
        split, rows = TRAINING_DAYS * DAY // step, DAYS * DAY // step
    service = Service(random, step, MONDAY + float(step) * np.arange(rows), split)
    service.values = kind(service).reshape(rows, -1).astype(float)
    service.timed = not seed % 3 or step == DAY or random.random() > UNTIMED
    return service
