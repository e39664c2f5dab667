"""Sample Factory's APPO, with the fastest settings found for each workload."""

import sys
from typing import Any

import gymnasium as gym
import numpy as np
from sample_factory.cfg.arguments import parse_full_cfg, parse_sf_args
from sample_factory.envs.env_utils import register_env
from sample_factory.train import run_rl

from benchmark.drivers.environments import make_environment, make_pongs
from benchmark.drivers.events import report_updates
from benchmark.workloads import BATCH_SIZE, PEER_ENVS, ROLLOUT, WORKLOADS

# This runs at import, because the learner is a spawned process that imports this module but does not run main().
report_updates()

SPEED = (
    f"--rollout={ROLLOUT} --batch_size={BATCH_SIZE} --num_epochs=1 --normalize_input=False --normalize_returns=False"
)
# Batched sampling is almost three times as fast on CartPole as the default path, which works per agent.
TWO_GROUPS = "--batched_sampling=True --num_workers=1 --num_envs_per_worker=2"
# One synchronous process solves CartPole about four times as soon as the settings of the library's example.
TUNED = (
    "--batched_sampling=True --num_workers=1 --num_envs_per_worker=1 --worker_num_splits=1 "
    "--serial_mode=True --async_rl=False --batch_size=512 --num_batches_per_epoch=2 --num_epochs=4 "
    "--learning_rate=0.001 --gamma=0.98 --reward_scale=0.1 --exploration_loss_coeff=0 --ppo_clip_ratio=0.2"
)
NO_MEMORY = "--use_rnn=False --recurrence=1"
LSTM = f"--use_rnn=True --rnn_type=lstm --recurrence={ROLLOUT}"
NATURE_CNN = "--encoder_conv_architecture=convnet_atari --encoder_conv_mlp_layers 512 --nonlinearity=relu"
W4 = WORKLOADS["W4"]
LONG_GRU = (
    f"--rollout={W4.rollout} --recurrence={W4.rollout} --batch_size={W4.batch_size} --use_rnn=True --rnn_type=gru"
)
FLAGS = {
    "W1": f"{SPEED} {TWO_GROUPS} {NO_MEMORY} --encoder_mlp_layers 64 64 --nonlinearity=tanh",
    "W2": f"{SPEED} {TWO_GROUPS} {LSTM} --rnn_size=256 --encoder_mlp_layers 64 --nonlinearity=tanh",
    "W3": f"{SPEED} {TWO_GROUPS} {NATURE_CNN} {LSTM} --rnn_size=256 --obs_scale=255",
    "W4": f"{SPEED} {TWO_GROUPS} {LONG_GRU} --rnn_size=256 --encoder_mlp_layers 32 --nonlinearity=tanh",
    "L1": f"{TUNED} {NO_MEMORY} --with_vtrace=False --encoder_mlp_layers 64 64",
    "L2": f"{TUNED} {LSTM} --rnn_size=64 --encoder_mlp_layers 64",
}
GROUP_SIZES = {name: PEER_ENVS[name] // 2 for name in ("W1", "W2", "W3", "W4")} | {"L1": 32, "L2": 32}


class Group(gym.Env):
    """Separate environments presented as the agents of one, which is what batched sampling takes."""

    is_multiagent = True

    def __init__(self, workload: str, size: int) -> None:
        self._members = [make_environment(workload) for _ in range(size)]
        self.num_agents = size
        self.observation_space = self._members[0].observation_space
        self.action_space = self._members[0].action_space

    def reset(self, **_: Any) -> Any:
        return np.array([member.reset()[0] for member in self._members]), {}

    def step(self, actions: Any) -> Any:
        # Python ints step CartPole faster than numpy's do.
        results = [member.step(action) for member, action in zip(self._members, actions.tolist(), strict=True)]
        columns = list(zip(*results, strict=True))
        observations = np.array(columns[0])
        rewards = np.array(columns[1])
        terminated = np.array(columns[2])
        truncated = np.array(columns[3])
        for index in np.flatnonzero(terminated | truncated).tolist():
            observations[index] = self._members[index].reset()[0]
        return observations, rewards.astype(np.float32), terminated, truncated, {}


class PongGroup(gym.Env):
    """ALE's vector environment, presented in the same way."""

    is_multiagent = True

    def __init__(self, size: int, seed: int) -> None:
        self._games = make_pongs(size, 1, seed)
        self.num_agents = size
        self.observation_space = self._games.observation_space
        self.action_space = self._games.action_space

    def reset(self, **_: Any) -> Any:
        return self._games.reset(), {}

    def step(self, actions: Any) -> Any:
        return *self._games.step(actions), {}


def build(workload: str, cfg: Any, env_config: Any, *_: Any, **__: Any) -> gym.Env:
    size = GROUP_SIZES[workload]
    if workload != "W3":
        return Group(workload, size)
    if env_config is None:  # the library builds one more environment, only to read its spaces and size
        probe = PongGroup(1, cfg.seed)
        probe.num_agents = size
        return probe
    return PongGroup(size, cfg.seed + size * env_config.env_id)


def main(workload: str, device: str, seed: str) -> int:
    register_env(workload, build)
    flags = (
        f"--algo=APPO --env={workload} --seed={seed} --device={'gpu' if device == 'cuda' else 'cpu'} "
        f"--train_dir=run --experiment=bench --decorrelate_envs_on_one_worker=False {FLAGS[workload]}"
    ).split()
    parser, _ = parse_sf_args(flags)
    return run_rl(parse_full_cfg(parser, flags))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
