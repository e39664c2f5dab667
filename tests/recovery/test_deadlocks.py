"""Workers that are alive, and wait for each other."""

import time

import pytest

from pipeline import WorkerError
from pipeline.callbacks import BaseCallback
from pipeline.training.stalls import StallDetector
from tests.support.probes import Constant
from tests.support.running import summary_of, train_in_processes, train_inline

QUICK = "recovery.timeout_seconds=1", "callbacks=[]"


class LoseToken(BaseCallback):
    """Takes one token away from the first ring's actor or predictor, and stops once that ring has moved on."""

    def __init__(self, channel):
        self.channel, self.lost_at = channel, None

    def _on_step(self):
        (ring,) = self.agent._visit_rings(lambda rings: rings[0])
        if self.lost_at is None:
            if getattr(ring, self.channel).take():
                self.lost_at = ring.sequence_numbers[0]
            return True
        return ring.sequence_numbers[0] < self.lost_at + 50


@pytest.mark.parametrize(("channel", "role"), [("requests", "predictor"), ("replies", "actor")])
def test_one_stalled_group_is_found_while_the_others_go_on_and_a_restart_cures_it(channel, role):
    settings = "total_steps=null", "max_seconds=80", "recovery.max_restarts=1", "topology.envs_per_actor=8"
    result = train_in_processes(Constant, *QUICK, *settings, callbacks=[LoseToken(channel)])
    assert (result.status, result.restarts) == ("stopped", 1)
    assert f"The {role} 0 process is in a deadlock" in (result.run_dir / "train.log").read_text()


def test_a_run_in_which_nothing_moves_ends_with_the_cause_and_a_checkpoint(tmp_path):
    class NeverFree(BaseCallback):
        def _on_training_start(self):
            (self.rings,) = self.agent._visit_rings(list)

        def _on_rollout_start(self):
            for ring in self.rings if self.n_calls else ():
                ring.free.clear()

        def _on_step(self):
            return True

    with pytest.raises(WorkerError, match=r"actor 0 is in a deadlock.*recovery.timeout_seconds"):
        train_inline(Constant, *QUICK, "total_steps=1e9", callbacks=[NeverFree()], run_dir="run")
    assert list(tmp_path.glob(f"run/checkpoints/*_{summary_of(tmp_path / 'run')['steps']}_steps*"))


def test_a_rollout_that_takes_longer_than_the_timeout_is_no_deadlock(monkeypatch):
    class Slow(Constant):
        def judge(self, action):
            time.sleep(0.3)
            return super().judge(action)

    checks, check = [], StallDetector._check_ring
    monkeypatch.setattr(StallDetector, "_check_ring", lambda *arguments: (checks.append(1), check(*arguments)))
    sizes = "topology.envs_per_actor=1", "algo.batch_size=8", "total_steps=1"
    assert train_inline(Slow, *QUICK, *sizes).status == "finished"
    assert len(checks) > 4
