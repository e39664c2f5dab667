"""Injecting faults into the chaos tool's run, and checking that it recovers."""

import signal
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil
from benchmark.logs import whole_lines

from stress import audit
from stress.cartpole import SIMULATOR, SIMULATORS_PER_ACTOR
from stress.faults import Fault, Kind
from stress.launch import Failure, Launch, command_line_of, send, shared_mappings_of

WORKERS = {"actor": 2, "predictor": 1}
ENVS_PER_GROUP = 16  # an actor has two groups
_GROUPS = 2 * WORKERS["actor"]
_CLEAN_UP_S = 20.0
_FULL_DISK_S = 0.7  # long enough for several saves by the clock
_SMALLEST_CHECKPOINT_BYTES = 20_000
_REFUSED = 1  # the exit status
_WORKER_SIGNALS = {
    Kind.KILL_ACTOR: ("actor", signal.SIGKILL),
    Kind.KILL_PREDICTOR: ("predictor", signal.SIGKILL),
    Kind.FREEZE_ACTOR: ("actor", signal.SIGSTOP),
    Kind.FREEZE_PREDICTOR: ("predictor", signal.SIGSTOP),
}


class RunUnderTest:
    """A training run under faults. The same command is started again whenever a fault kills its main process."""

    def __init__(self, overrides: Sequence[str], folder: Path) -> None:
        self.run_dir = folder / "run"
        self.launches: list[Launch] = []
        self.interrupted_saves = 0
        self.checkpoints_read = 0
        self.unlogged_steps: list[range] = []  # in which the disk was full
        self._arguments = [*overrides, f"hydra.run.dir={self.run_dir.name}"]
        self._signalled: set[psutil.Process] = set()
        self._healthy: set[psutil.Process] = set()  # workers that were seen to work
        self._unchecked: list[Launch] = []  # launches that were killed, and may still be cleaning up
        self._must_resume = False
        self._start()

    @property
    def launch(self) -> Launch:
        return self.launches[-1]

    def inject(self, fault: Fault) -> None:
        if not fault.overlaps:
            self.await_recovery()
        time.sleep(fault.delay_s)
        if fault.kind in _WORKER_SIGNALS:
            role, number = _WORKER_SIGNALS[fault.kind]
            self._signal_worker(role, number, fault.pick)
        elif fault.kind is Kind.REMOVED_NAMES:
            self._remove_names(fault.pick)
        elif fault.kind in (Kind.FULL_DISK, Kind.KILL_ON_FULL_DISK):
            self._fill_disk(fault)
        elif fault.kind is Kind.DAMAGED_CHECKPOINT:
            self._damage_checkpoint(fault.pick)
        elif fault.kind is Kind.UNREADABLE_CHECKPOINT:
            self._make_checkpoint_unreadable()
        else:
            self._kill_main(fault.kind)
            self._start()

    def await_recovery(self) -> None:
        """Wait until every signalled worker is replaced, every group trains again, and nothing is left over."""
        launch = self.launch
        self._await_training()
        launch.run_until(lambda: not any(map(command_line_of, self._signalled)), "end a frozen worker")
        self._signalled.clear()
        launch.run_until(self._has_all_workers, "restart its workers")
        workers = {worker for role in WORKERS for worker in launch.workers(role)}
        # Each group is checked, because one whose request was lost would stall while the others went on.
        rows = len(self._episode_rows())
        launch.run_until(lambda: len(self._groups_since(rows)) == _GROUPS, "train on all of its environments", 0.1)
        self._healthy = workers
        most = SIMULATORS_PER_ACTOR * WORKERS["actor"]
        _await_none("Simulators beyond those of the live actors", lambda: self._simulators()[most:])
        self._check_leftovers()

    def steps(self) -> int:
        rows = self._episode_rows()
        return int(rows[-1].partition(",")[0]) if rows else 0

    def finish(self) -> None:
        """Stop the run with SIGTERM, and check what all its launches have left."""
        self.launch.main.terminate()
        self.launch.expect_exit(128 + signal.SIGTERM)
        self._unchecked = list(self.launches)
        self._check_leftovers()
        self.checkpoints_read += audit.check_checkpoints(self.run_dir)
        left = audit.partial_files(self.run_dir)
        if left:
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

    def _signal_worker(self, role: str, number: signal.Signals, pick: int) -> None:
        def targets() -> list[psutil.Process]:
            workers = [worker for worker in self.launch.workers(role) if worker not in self._signalled]
            # A worker that is still starting has a minute's grace, so freezing it would delay the test by that long.
            return [worker for worker in workers if number == signal.SIGKILL or worker in self._healthy]

        self._await_training()  # before that, a lost worker rightly ends the run
        candidates = targets()
        while not candidates:
            self.await_recovery()
            candidates = targets()
        target = candidates[pick % len(candidates)]
        send(target, number)
        self._signalled.add(target)

    def _kill_main(self, kind: Kind) -> None:
        launch = self.launch
        if kind is Kind.KILL_IN_SAVE:
            self._await_training()
            older = audit.partial_files(self.run_dir)
            launch.run_until(lambda: audit.partial_files(self.run_dir) - older, "save by the clock", poll_s=0.0001)
            send(launch.main, signal.SIGKILL)  # without `launch.kill`'s look-ups, as a save takes milliseconds
            launch.main.wait()
            if audit.partial_files(self.run_dir) - older:
                self.interrupted_saves += 1
        else:
            launch.kill(everything=kind is Kind.KILL_ALL)
        launch.expect_exit(-signal.SIGKILL)
        self._unchecked.append(launch)
        saved = audit.check_checkpoints(self.run_dir)
        if self._must_resume and not saved:
            raise Failure("The run has lost all of its checkpoints.")
        self.checkpoints_read += saved
        self._must_resume = saved > 0

    def _remove_names(self, pick: int) -> None:
        """Do to the run's names what systemd does at a logout, and then make it restart a worker."""
        self._await_training()
        for path in self.launch.segments():
            path.unlink()
        self._signal_worker(list(WORKERS)[pick % len(WORKERS)], signal.SIGKILL, pick // len(WORKERS))

    def _fill_disk(self, fault: Fault) -> None:
        self.await_recovery()  # the limit holds for shared memory too, which a new predictor needs
        launch = self.launch
        self._await_checkpoints(1)
        before = self.steps()
        launch.limit_files(fault.pick % _SMALLEST_CHECKPOINT_BYTES)
        time.sleep(_FULL_DISK_S)
        last_saved = audit.checkpoints_of(self.run_dir)[-1:]
        if fault.kind is Kind.KILL_ON_FULL_DISK:
            self._kill_main(fault.kind)
            self._start()
            self._await_training()
        else:
            launch.limit_files(psutil.RLIM_INFINITY)
        rows = len(self._episode_rows())
        self.launch.run_until(lambda: len(self._episode_rows()) > rows, "log episodes again")
        self.launch.run_until(lambda: audit.checkpoints_of(self.run_dir)[-1:] != last_saved, "save again")
        self.unlogged_steps.append(range(before, self.steps() + 1))

    def _damage_checkpoint(self, pick: int) -> None:
        newest = self._kill_after_two_checkpoints()
        content = newest.read_bytes()
        damaged = content[: pick * len(content) // 2**16]
        newest.write_bytes(damaged)
        self._start()
        self._await_training()
        set_aside = newest.with_name(f"{newest.name}.damaged")
        if not set_aside.exists() or set_aside.read_bytes() != damaged:
            raise self.launch.failure(f"The damaged {newest.name} was not set aside")
        set_aside.unlink()  # so that the audit finds any other

    def _make_checkpoint_unreadable(self) -> None:
        """Have one start meet an error that passes, as a stale NFS handle does."""
        newest = self._kill_after_two_checkpoints()
        moved = newest.rename(self.run_dir.parent / newest.name)
        newest.symlink_to(newest.name)  # every open fails, even for root
        before = audit.stored_files(self.run_dir)
        self._start()
        self.launch.expect_exit(_REFUSED)
        self._unchecked.append(self.launch)
        if not any("cannot be read" in line for line in self.launch.output()):
            raise self.launch.failure("The run did not say that a checkpoint cannot be read")
        if not newest.is_symlink() or audit.stored_files(self.run_dir) != before:
            raise self.launch.failure("A start that could not read its checkpoint changed the run's folder")
        moved.replace(newest)
        self._start()

    def _kill_after_two_checkpoints(self) -> Path:
        """Kill the main process, and return its newest checkpoint."""
        self._await_training()
        self._await_checkpoints(2)
        self._kill_main(Kind.KILL_MAIN)
        return audit.checkpoints_of(self.run_dir)[-1]

    def _await_checkpoints(self, count: int) -> None:
        self.launch.run_until(lambda: len(audit.checkpoints_of(self.run_dir)) >= count, "save by the clock")

    def _has_all_workers(self) -> bool:
        """Return whether every worker has started, which it shows by mapping the shared memory."""
        for role, count in WORKERS.items():
            started = [worker for worker in self.launch.workers(role) if shared_mappings_of(worker)]
            if len(started) != count:
                return False
        return True

    def _episode_rows(self) -> list[str]:
        return whole_lines(self.run_dir / "episodes.csv")[1:]

    def _groups_since(self, row: int) -> set[int]:
        return {int(line.split(",")[2]) // ENVS_PER_GROUP for line in self._episode_rows()[row:]}

    def _simulators(self) -> list[int]:
        return [process.pid for process in self.launch.processes() if command_line_of(process) == SIMULATOR]

    def _check_leftovers(self) -> None:
        launches = self._unchecked
        self._unchecked = []
        _await_none(
            "Orphans", lambda: [(each.pid, command_line_of(each)) for launch in launches for each in launch.processes()]
        )
        _await_none("Leaked segments", lambda: [str(path) for launch in launches for path in launch.segments()])


def _await_none(what: str, find: Callable[[], Sequence[object]]) -> None:
    """Wait until `find` returns nothing, and raise Failure if that takes too long."""
    deadline = time.monotonic() + _CLEAN_UP_S
    found = find()
    while found:
        if time.monotonic() > deadline:
            raise Failure(f"{what} are still there after {_CLEAN_UP_S:.0f} s: {found}.")
        time.sleep(0.05)
        found = find()
