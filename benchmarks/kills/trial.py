"""One run: start the clients, kill and restart, and have each client check its work."""

import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import psutil

from benchmarks.kills.others import Promoter, Scraper, Trainer
from benchmarks.kills.steps import TRANSPORTS, Sender
from tests.harness import Server, eventually

# A worker is slow to start, so only some kills wait until it is at work.
KILLS_A_TRAINING = 5


@dataclass
class Tally:
    rows: int = 0
    samples: int = 0
    trainings: int = 0
    promotions: int = 0
    stored_but_unanswered: int = 0
    lost: int = 0
    doubled: int = 0
    split: int = 0
    answers_that_differ: int = 0

    @property
    def faults(self):
        return self.lost + self.doubled + self.split + self.answers_that_differ


def trial(folder, env, replicas, kills, seed=0):
    chance = random.Random(seed)
    env = {**env, "ADESN_FILES_URL": str(folder / "files"), "ADESN_WORKER_TIMEOUT_SECONDS": "4"}
    with ExitStack() as stack:
        servers = [stack.enter_context(Server(folder / f"{n}", env)) for n in range(replicas)]
        api, urls = servers[0].api, [server.url for server in servers]
        model = api.trained_model()
        senders = [Sender(urls, api.session(model), each, chance.random()) for each in TRANSPORTS]
        scraper, promoter, trainer = (
            kind(api, urls, chance.random()) for kind in (Scraper, Promoter, Trainer)
        )
        moving = Sender(urls, promoter.sessions[0], TRANSPORTS[1], chance.random())
        others, stop = [moving, scraper, promoter, trainer], threading.Event()
        with ThreadPoolExecutor(len(senders + others)) as pool:
            runs = {client: pool.submit(client.run, stop) for client in senders + others}
            try:
                for number in range(kills):
                    trains = number % KILLS_A_TRAINING == KILLS_A_TRAINING - 1
                    _await_progress(
                        {c: run for c, run in runs.items() if trains or c is not trainer}
                    )
                    time.sleep(chance.uniform(0, 0.5))
                    server = chance.choice(servers)
                    _kill_and_restart(server, with_worker=trains)
                    promoter.audit(server.api)
            finally:
                stop.set()
        for run in runs.values():
            run.result()
        tally = Tally()
        for sender in senders:
            sender.check(api, tally, model)
        for client in others:
            client.check(api, tally)
        return tally


def _await_progress(runs):
    before = {client: client.progress for client in runs}
    eventually(lambda: all(c.progress > before[c] or run.done() for c, run in runs.items()), 300)
    for run in runs.values():
        if run.done():
            run.result()


def _kill_and_restart(server, with_worker):
    workers = psutil.Process(server.process.pid).children()
    for worker in workers if with_worker else ():
        with suppress(psutil.NoSuchProcess):
            worker.kill()
    server.stop(signal.SIGKILL)
    server.start()
    eventually(lambda: not any(map(is_alive, workers)), seconds=30)


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
