"""Environments that are hard to close, and terminals that close."""

import multiprocessing
import os
import pty
import signal
import subprocess
import time
from pathlib import Path

from tests.support.running import DEADLINE_SECONDS, PIPELINE, SMALL, environ, summary_of, train_in_processes
from tests.support.toys import Paid


def test_an_environment_can_terminate_the_simulator_that_it_forked():
    class Forking(Paid):
        def __init__(self):
            super().__init__()
            self.simulator = multiprocessing.get_context("fork").Process(target=time.sleep, args=(30,))
            self.simulator.start()

        def close(self):
            self.simulator.terminate()
            self.simulator.join()
            with Path("exits").open("a") as file:
                print(self.simulator.exitcode, file=file)

    train_in_processes(Forking)
    assert Path("exits").read_text().split() == [str(-signal.SIGTERM)] * 7  # the probe's three, and the four


def test_slow_environments_are_all_closed_though_together_they_take_longer_than_one_may():
    class Slow(Paid):
        def __init__(self, env_index):
            super().__init__()
            self.index = env_index

        def close(self):
            time.sleep(0.5)
            Path(f"closed {self.index}").touch()

    train_in_processes(Slow, "topology.envs_per_actor=9")
    assert len(list(Path().glob("closed *"))) == 9


def test_a_closed_terminal_is_an_interruption_and_not_a_failure():
    ours, theirs = pty.openpty()
    # The tests themselves may be running under nohup, which a run respects.
    arguments = ["env", "--default-signal=HUP", *PIPELINE, "train", *SMALL, "total_steps=null", "hydra.run.dir=run"]
    with subprocess.Popen(arguments, stdout=theirs, stderr=theirs, env={**environ(), "TERM": "xterm"}) as process:
        os.close(theirs)
        shown = b""
        while b"steps/s" not in shown:
            shown += os.read(ours, 4096)
        os.close(ours)
        process.send_signal(signal.SIGHUP)
        assert process.wait(DEADLINE_SECONDS) == 128 + signal.SIGHUP
    assert summary_of(Path("run"))["status"] == "interrupted"
