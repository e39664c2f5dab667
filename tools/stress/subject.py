"""The run that the chaos tool mistreats: dealing it a fault, and seeing it get over one."""

import signal
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil
from benchmark.logs import whole_lines

from stress import audit
from stress.cartpole import SIMULATOR, SIMULATORS_PER_ACTOR
from stress.faults import Fault, Kind
from stress.launch import Failure, Launch, send, shared_mappings_of, words_of

WORKERS = {"actor": 2, "predictor": 1}
ENVS_PER_GROUP = 16  # an actor has two groups
_GROUPS = 2 * WORKERS["actor"]
_CLEAN_UP_S = 20.0
_BLOWS = {
    Kind.KILL_ACTOR: ("actor", signal.SIGKILL),
    Kind.KILL_PREDICTOR: ("predictor", signal.SIGKILL),
    Kind.FREEZE_ACTOR: ("actor", signal.SIGSTOP),
    Kind.FREEZE_PREDICTOR: ("predictor", signal.SIGSTOP),
}


class Subject:
    """Starts the same command again whenever it has killed the main process."""

    def __init__(self, overrides: Sequence[str], folder: Path) -> None:
        self.run_dir = folder / "run"
        self.launches: list[Launch] = []
        self.saves_hit = self.checkpoints_read = 0
        self._arguments = [*overrides, f"hydra.run.dir={self.run_dir.name}"]
        self._victims: set[psutil.Process] = set()
        self._proven: set[psutil.Process] = set()  # workers that were seen to work
        self._unchecked: list[Launch] = []  # killed, and perhaps still cleaning up
        self._must_resume = False
        self._start()

    @property
    def launch(self) -> Launch:
        return self.launches[-1]

    def deal(self, fault: Fault) -> None:
        if not fault.overlaps:
            self.await_health()
        time.sleep(fault.delay_s)
        if fault.kind in _BLOWS:
            self._strike_worker(*_BLOWS[fault.kind], fault.pick)
        else:
            self._kill_main(fault.kind)

    def await_health(self) -> None:
        """Every victim is replaced, every group of environments is trained on again, and the dead have left nothing."""
        launch = self.launch
        self._await_training()
        launch.run_until(lambda: not any(map(words_of, self._victims)), "end a frozen worker")
        self._victims.clear()
        launch.run_until(self._is_staffed, "restart its workers")
        workers = {worker for role in WORKERS for worker in launch.workers(role)}
        # By the group, since one whose request was lost would stall while the others went on.
        rows = len(self._episode_rows())
        launch.run_until(lambda: len(self._groups_since(rows)) == _GROUPS, "train on all of its environments", 0.1)
        self._proven = workers
        most = SIMULATORS_PER_ACTOR * WORKERS["actor"]
        _await_none("Simulators beyond those of the live actors", lambda: self._simulators()[most:])
        self._check_remains()

    def steps(self) -> int:
        rows = self._episode_rows()
        return int(rows[-1].partition(",")[0]) if rows else 0

    def finish(self) -> None:
        self.launch.main.terminate()
        self.launch.expect_exit(128 + signal.SIGTERM)
        self._unchecked = list(self.launches)
        self._check_remains()
        self.checkpoints_read += audit.check_checkpoints(self.run_dir)
        if left := audit.partial_files(self.run_dir):
            raise Failure(f"Half-written checkpoints were never removed: {sorted(map(str, left))}.")

    def close(self) -> None:
        for launch in self.launches:
            launch.close()

    def _start(self) -> None:
        self.launches.append(Launch(self._arguments, self.run_dir.parent / f"start{len(self.launches):03d}.log"))

    def _await_training(self) -> None:
        launch = self.launch
        launch.run_until(launch.has_begun, "begin to train")
        launch.note_shared_memory()
        if self._must_resume and not any("Resuming from" in line for line in launch.output()):
            raise launch.failure("The run started afresh, though it had a checkpoint")

    def _strike_worker(self, role: str, number: signal.Signals, pick: int) -> None:
        def targets() -> list[psutil.Process]:
            workers = [worker for worker in self.launch.workers(role) if worker not in self._victims]
            # One that is still building has a minute's grace, which a freeze would have to sit out.
            return [worker for worker in workers if number == signal.SIGKILL or worker in self._proven]

        self._await_training()  # before that, a lost worker rightly ends the run
        while not (found := targets()):
            self.await_health()
        victim = found[pick % len(found)]
        send(victim, number)
        self._victims.add(victim)

    def _kill_main(self, kind: Kind) -> None:
        launch = self.launch
        if kind is Kind.KILL_IN_SAVE:
            self._await_training()
            older = audit.partial_files(self.run_dir)
            launch.run_until(lambda: audit.partial_files(self.run_dir) - older, "save by the clock", poll_s=0.0001)
            send(launch.main, signal.SIGKILL)  # at once: a save takes milliseconds
            launch.main.wait()
            self.saves_hit += bool(audit.partial_files(self.run_dir) - older)
        else:
            launch.kill(everything=kind is Kind.KILL_ALL)
        launch.expect_exit(-signal.SIGKILL)
        self._unchecked.append(launch)
        saved = audit.check_checkpoints(self.run_dir)
        if self._must_resume and not saved:
            raise Failure("The run has lost all of its checkpoints.")
        self.checkpoints_read, self._must_resume = self.checkpoints_read + saved, bool(saved)
        self._start()

    def _is_staffed(self) -> bool:
        """A worker maps the shared memory once it has its job."""
        return all(
            sum(bool(shared_mappings_of(worker)) for worker in self.launch.workers(role)) == count
            for role, count in WORKERS.items()
        )

    def _episode_rows(self) -> list[str]:
        return whole_lines(self.run_dir / "episodes.csv")[1:]

    def _groups_since(self, row: int) -> set[int]:
        return {int(line.split(",")[2]) // ENVS_PER_GROUP for line in self._episode_rows()[row:]}

    def _simulators(self) -> list[int]:
        return [process.pid for process in self.launch.family() if words_of(process) == SIMULATOR]

    def _check_remains(self) -> None:
        launches, self._unchecked = self._unchecked, []
        _await_none("Orphans", lambda: [(each.pid, words_of(each)) for launch in launches for each in launch.family()])
        _await_none("Leaked segments", lambda: [str(path) for launch in launches for path in launch.segments()])


def _await_none(what: str, find: Callable[[], Sequence[object]]) -> None:
    deadline = time.monotonic() + _CLEAN_UP_S
    while found := find():
        if time.monotonic() > deadline:
            raise Failure(f"{what} are still there after {_CLEAN_UP_S:.0f} s: {found}.")
        time.sleep(0.05)
