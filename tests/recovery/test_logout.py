"""systemd removes a user's names from /dev/shm at their last logout, while their jobs go on."""

import os
from pathlib import Path

import psutil
import pytest

from pipeline.callbacks import BaseCallback
from tests.support.running import summary_of, train_in_processes
from tests.support.toys import Paid


class LogsOutAndKills(BaseCallback):
    def __init__(self, role):
        self.role, self.victim, self.steps_left = role, None, 20

    def _on_step(self):
        if self.victim is None:
            maps = Path("/proc/self/maps").read_text().splitlines()
            own = {int(line.split()[4]) for line in maps if " /dev/shm/" in line}
            assert own
            for entry in os.scandir("/dev/shm"):
                if entry.inode() in own:
                    Path(entry.path).unlink()
            self.victim = next(child for child in psutil.Process().children() if self.role in child.cmdline())
            self.victim.kill()
        self.steps_left -= not self.victim.is_running()
        return self.steps_left > 0


@pytest.mark.parametrize("role", ["actor", "predictor"])
def test_a_worker_is_restarted_after_the_names_are_removed(role):
    settings = "total_steps=null", "recovery.max_restarts=1", "topology.actors=1"
    train_in_processes(Paid, *settings, callbacks=[LogsOutAndKills(role)], run_dir="run")
    assert (summary_of(Path("run"))["status"], summary_of(Path("run"))["restarts"]) == ("stopped", 1)
