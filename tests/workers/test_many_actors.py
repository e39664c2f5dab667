import time

from tests.support.probes import Constant
from tests.support.running import train_in_processes

ACTORS = 6


class FirstOneSleeps(Constant):
    def judge(self, action):
        time.sleep(3600 * (self.index == 0))
        return super().judge(action)


def test_an_actor_that_never_finishes_a_step_holds_up_no_other():
    # With one environment for each actor, start-up does not step two of them side by side.
    settings = f"topology.actors={ACTORS}", "topology.envs_per_actor=1", "recovery.timeout_seconds=null"
    result = train_in_processes(FirstOneSleeps, *settings, "total_steps=2000", "callbacks=[]")
    rows = (result.run_dir / "episodes.csv").read_text().splitlines()[1:]
    assert result.status == "finished"
    assert {int(row.split(",")[2]) for row in rows} == set(range(1, ACTORS))
