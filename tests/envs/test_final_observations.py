import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete
from gymnasium.vector import AutoresetMode

from pipeline import EnvError
from pipeline.trajectories import Trajectory
from tests.support.running import train_inline
from tests.support.toys import UNIT, Paid, Strict, vectorised

NAN = np.full(2, np.nan, np.float32)


class Ending(Paid):
    def __init__(self, last=NAN, truncates=False):
        super().__init__()
        self.last = last
        self.truncates = truncates

    def step(self, action):
        observation, reward, over, _, info = super().step(action)
        return self.last if over else observation, reward, over and not self.truncates, over and self.truncates, info


class NestedEnding(Strict):
    def __init__(self):
        super().__init__(Dict(seen=UNIT, room=Discrete(3, start=4)))

    def step(self, action):
        observation, reward, terminated, *rest = super().step(action)
        return None if terminated else observation, reward, terminated, *rest


@pytest.mark.parametrize(
    "env",
    [lambda: Ending(None), lambda: Ending(np.zeros(1)), Ending, *(vectorised(Ending, mode) for mode in AutoresetMode)],
)
def test_the_observation_of_a_terminating_step_may_be_anything(env):
    assert train_inline(env, "total_steps=32").episodes


def test_such_an_episode_is_recorded_and_repeats():
    result = train_inline(NestedEnding, "total_steps=32", "deterministic=true", "snapshots.interval=5")
    assert {episode.verify() for episode in Trajectory.find(result.run_dir)} == {None}


@pytest.mark.parametrize("mode", [None, AutoresetMode.NEXT_STEP])
def test_the_observation_of_a_truncation_is_needed(mode):
    def make():
        return Ending(truncates=True)

    with pytest.raises(EnvError, match=r"step 5 .*observation\[0\] is nan"):
        train_inline(vectorised(make, mode) if mode else make)
