"""The features that docs/features.md says can be combined, in one run of each kind of algorithm."""

import numpy as np
import pytest

import pipeline
from pipeline.algorithms.r2d2 import R2D2
from pipeline.trajectories import Trajectory

pytest.importorskip("mpe2")

TOGETHER = {
    "env": "mpe",
    "env.factory": "mpe2.simple_world_comm_v3:parallel_env",  # it has three roles
    "env.kwargs": {"num_adversaries": 2, "num_good": 1, "max_cycles": 6},
    "env.scripts.leadadversary": "tests.roles.test_features:stand_still",
    "env.num_envs": 2,
    "model": "gru",
    "model.memory.widths": [8],
    "callbacks": ["selfplay"],
    "callbacks.selfplay.args.save_freq": 40,
    "deterministic": True,
    "snapshots": "every_100",
    "algo.rollout": 4,
    "algo.batch_size": 16,
    "total_steps": 120,
    "topology.inline": True,
}
REPLAY = {"algo.replay_start": 16, "algo.replay_size": 2000, "algo.replay_ratio": 1}


class OwnR2D2(R2D2):
    pass


def stand_still(observation, env, agent):
    space = env.action_space(agent)
    return np.zeros(space.shape, space.dtype)


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "appo", "model.critic": "central"},
        {"algo": "r2d2", **REPLAY},
        {"algo": "sac", "env.kwargs.continuous_actions": True, **REPLAY},
    ],
    ids=lambda settings: settings["algo"],
)
def test_a_core_roles_a_script_self_play_determinism_and_snapshots_go_together(settings):
    result = pipeline.train(None, TOGETHER | settings, run_dir="run")
    assert (result.status, set(result.roles)) == ("finished", {"adversary", "agent"})
    assert all(pipeline.load_policy("run", role=role).weights_version for role in result.roles)
    Trajectory.find("run")[0].verify()


def test_self_play_with_a_wholly_frozen_side_is_refused():
    with pytest.raises(pipeline.ConfigError, match="Every role of the side agent is frozen"):
        pipeline.train(None, TOGETHER | {"policies": {"agent": {"frozen": True}}}, run_dir="run")


def test_a_subclass_of_r2d2_refuses_a_central_critic():
    own = {"algo": "r2d2", "algo._target_": f"{__name__}.OwnR2D2", "model.critic": "central"}
    with pytest.raises(pipeline.ConfigError, match="which OwnR2D2 does not have"):
        pipeline.train(None, TOGETHER | own, run_dir="run")
