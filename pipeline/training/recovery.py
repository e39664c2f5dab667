"""Replacing a worker that has died or hung, within a budget."""

import logging
import time
from collections import deque

from pipeline.actor.actor import ActorJob
from pipeline.config.schema import RecoveryConfig
from pipeline.data.ring_source import RingSource
from pipeline.errors import WorkerError
from pipeline.modes.interface import FailedEpisode, RunMode
from pipeline.processes.pool import WorkerPool
from pipeline.processes.protocol import WorkerFailure
from pipeline.training.crash_records import CrashRecords
from pipeline.training.env_calls import EnvCalls
from pipeline.training.launcher import WorkerLauncher
from pipeline.transport.gauges import CURSOR, open_gauge

log = logging.getLogger(__name__)

_WINDOW_SECONDS = 3600.0


class Recovery:
    """Decides whether a failed worker is restarted, and restarts it."""

    def __init__(
        self,
        *,
        config: RecoveryConfig,
        mode: RunMode,
        pool: WorkerPool,
        launcher: WorkerLauncher,
        source: RingSource,
        calls: EnvCalls,
        records: CrashRecords,
    ) -> None:
        self._config = config
        self._mode = mode
        self._pool = pool
        self._launcher = launcher
        self._source = source
        self._calls = calls
        self._records = records
        self.restarts = 0
        self._recent: deque[float] = deque()  # the times of the restarts that count against the budget
        self._hung_seconds = 0.0
        self._have_worked: set[tuple[str, int]] = set()

    def on_failure(self, failure: WorkerFailure) -> None:
        """Record the failure, and restart the worker or raise its error."""
        job = failure.job
        failed = None
        if isinstance(job, ActorJob):
            self._source.collect()
            if failure.was_ready:
                failed = self._failed_episode(job)
        record = self._records.write(failure, failed, self._calls.made_on(failure.number) if failed else [])
        if failure.was_ready:
            self._have_worked.add((failure.role, failure.number))
        # An environment that breaks the rules, refuses a call or has never started would only do the same again.
        may_be_chance = failure.was_killed or (failure.role, failure.number) in self._have_worked
        if job is None or not may_be_chance or type(failure.error) is not WorkerError:
            raise failure.error
        self._spend_restart(failure, record)
        log.warning("Restarting %s %d. %s%s", failure.role, failure.number, failure.error, record)
        if isinstance(job, ActorJob):
            self._restart_actor(failure.number, job, failed)
        elif failure.role == "predictor":
            self._launcher.start_predictor(failure.number)
        else:
            self._pool.assign(failure.role, failure.number, job)

    def _spend_restart(self, failure: WorkerFailure, record: str) -> None:
        # Hangs do not age the earlier restarts, or a worker that always hangs would never use up the budget.
        self._hung_seconds += failure.hung_seconds
        now = time.monotonic() - self._hung_seconds
        budget = self._config.max_restarts
        while self._recent and now - self._recent[0] > _WINDOW_SECONDS:
            self._recent.popleft()
        if len(self._recent) >= budget:
            raise WorkerError(
                f"{failure.error}{record}\nThe run ends, as recovery.max_restarts={budget} allows no "
                f"{'more restarts within an hour' if budget else 'restart'}. The same command resumes it."
            )
        self._recent.append(now)
        self.restarts += 1

    def _failed_episode(self, job: ActorJob) -> FailedEpisode | None:
        env = int(open_gauge(job.gauge)[CURSOR]) - 1
        for reader in self._source.readers:
            if env in reader.ring.columns.envs:
                return FailedEpisode(env, reader.live_episode(env), reader.arrived)
        return None

    def _restart_actor(self, number: int, job: ActorJob, failed: FailedEpisode | None) -> None:
        open_gauge(job.gauge)[CURSOR] = 0
        readers = [self._source.readers[group] for group in self._launcher.groups_of(number)]
        for reader in readers:
            reader.reopen()
        seed = self._mode.prepare_restart(job.seed, readers, failed)
        calls = self._calls.made_on(number)
        self._launcher.start_actor(number, seed, [self._mode.start_of(reader, calls) for reader in readers])
