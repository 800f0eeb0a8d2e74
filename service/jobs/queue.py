"""The DBOS queue that gives each job to one worker, and moves a dead worker's job to another.

The API only writes a job's record. Workers enqueue what they find there under the job's id, which
DBOS accepts once, so no crash can leave a record without a place in the queue.
"""

import sqlalchemy as sa
from dbos import DBOS, DBOSConfig, DBOSPortableJSONSerializer, SetWorkflowID

from adesn.service.jobs.execute import Handlers, execute
from adesn.service.jobs.store import Jobs
from adesn.service.storage.database import Database, checkpoint, open_engine

QUEUE = "jobs"
_ACTIVE = ("ENQUEUED", "PENDING")


class Queue:
    def __init__(self, database: Database, jobs: Jobs, handlers: Handlers, worker: str) -> None:
        self._jobs = jobs
        self._worker = worker
        self._enqueued: set[str] = set()
        self._engine = _open(database)
        DBOS(config=_config(self._engine, worker))

        # Attempts are counted in the job's record, which can tell a crash from an orderly stop.
        @DBOS.workflow(name="run_job", max_recovery_attempts=None)
        def run_job(job_id: str) -> None:
            DBOS.run_step({"name": "execute"}, execute, database, handlers, job_id, worker)

        self._workflow = run_job
        DBOS.launch()
        self._queue = DBOS.register_queue(QUEUE, worker_concurrency=1, polling_interval_sec=1)

    def dispatch(self) -> None:
        """Enqueue new jobs, and look for work at once if there may be some."""
        unfinished = self._jobs.unfinished()
        for job_id in unfinished:
            if job_id not in self._enqueued:
                with SetWorkflowID(job_id):
                    self._queue.enqueue(self._workflow, job_id)
        self._enqueued = set(unfinished)
        if unfinished:
            DBOS.wake_queue(QUEUE)

    def tidy(self) -> None:
        """Take jobs back from dead workers, and drop workflows that have ended."""
        workflows = DBOS.list_workflows(load_input=False, load_output=False)
        holders = {each.executor_id for each in workflows if each.status == "PENDING"}
        live = self._jobs.live_workers()
        # One whose own heartbeat is not getting through is no judge of the others'.
        if self._worker in live and (dead := holders - live):
            DBOS.recover_workflows([worker for worker in dead if worker])
        # Were one to end before its job did, dropping it lets `dispatch` enqueue the job afresh.
        ended = [each.workflow_id for each in workflows if each.status not in _ACTIVE]
        if ended:
            DBOS.delete_workflows(ended)
        self._enqueued &= {each.workflow_id for each in workflows if each.status in _ACTIVE}
        checkpoint(self._engine)


def _config(engine: sa.Engine, worker: str) -> DBOSConfig:
    return {
        "name": "adesn",
        # Fixed, or an upgrade would strand the jobs that were queued before it.
        "application_version": "1",
        "executor_id": worker,
        "serializer": DBOSPortableJSONSerializer(),
        "use_listen_notify": False,
        "log_level": "WARNING",
        "system_database_engine": engine,
    }


def _open(database: Database) -> sa.Engine:
    url = database.url
    if database.is_sqlite:
        # A file of its own, or the queue's polling would compete with steps for the write lock.
        url = url.set(database=f"{url.database}.queue")
    return open_engine(url)
