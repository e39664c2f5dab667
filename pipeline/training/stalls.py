"""Finding a deadlock between live workers, which the supervisor cannot see: their idle loops still turn."""

import time
from dataclasses import dataclass

from pipeline.data.ring_reader import RingReader
from pipeline.data.ring_source import RingSource
from pipeline.processes.pool import WorkerPool
from pipeline.processes.supervisor import LONGEST_COUNTED_GAP
from pipeline.training.launcher import WorkerLauncher

_CHECK_SECONDS = 0.25  # an idle worker's loop turns more often than this


@dataclass
class _Stall:
    """How long a ring has stayed at one position."""

    position: tuple[int, ...]
    beats: tuple[float, float]  # of its actor and its predictor, at the last check
    seconds: float = 0.0
    checks: int = 0


class StallDetector:
    """Finds rings that have room for a rollout, and stand still while their two workers' loops are turning.

    Time does not count while either worker is starting, in a forward pass or in an environment's call. The supervisor
    times those.
    """

    def __init__(self, source: RingSource, launcher: WorkerLauncher, pool: WorkerPool, timeout_seconds: float) -> None:
        self._source = source
        self._launcher = launcher
        self._pool = pool
        self._timeout = timeout_seconds
        self._stalls: dict[RingReader, _Stall] = {}
        self._checked_at = time.monotonic()

    def check(self) -> None:
        """Have the worker that a stalled ring waits for restarted. It is cheap to call often."""
        elapsed = time.monotonic() - self._checked_at
        if elapsed < _CHECK_SECONDS:
            return
        self._checked_at += elapsed
        self._source.collect()
        earlier = self._stalls if self._pool.ready else {}  # a worker that is restarted gets the whole time again
        self._stalls = {}
        workers = self._launcher.topology.workers_by_group()
        for place, reader in enumerate(self._source.readers):
            if reader.arrived < reader.granted:
                actor, predictor = workers[place]
                self._check_ring(reader, actor, predictor, earlier.get(reader), min(elapsed, LONGEST_COUNTED_GAP))

    def _check_ring(self, reader: RingReader, actor: int, predictor: int, stall: _Stall | None, elapsed: float) -> None:
        request, reply = reader.ring.sequence_numbers
        position = request, reply, reader.arrived
        beats = self._launcher.beats("actor", actor), self._launcher.beats("predictor", predictor)
        if stall is None or stall.position != position:
            stall = _Stall(position, beats)
        elif all(now != before for now, before in zip(beats, stall.beats, strict=True)):
            stall.seconds += elapsed
            stall.checks += 1
        stall.beats = beats
        # A busy predictor serves the oldest request first, so it reaches any within one turn for each ring.
        if stall.seconds <= self._timeout or stall.checks <= len(self._source.readers):
            self._stalls[reader] = stall
            return
        envs = reader.ring.columns.envs
        problem = (
            f"is in a deadlock: environments {envs[0]} to {envs[-1]} have waited for it for {self._timeout:g} s "
            "(recovery.timeout_seconds), although it is running."
        )
        if request != reply:
            self._pool.declare_hung("predictor", predictor, problem, self._timeout)
        else:
            self._pool.declare_hung("actor", actor, problem, self._timeout)
