"""Stable-Baselines3's SAC: its defaults for speed, and RL Zoo's settings for solving Pendulum."""

import sys
from functools import partial

import torch
from stable_baselines3 import SAC
from stable_baselines3.common.vec_env import DummyVecEnv

from benchmark.drivers.environments import make_environment
from benchmark.drivers.events import report_steps_of
from benchmark.workloads import SAC_ENVS, WORKLOADS

ENDLESS = 10**9  # steps; the benchmark ends the run


def main(workload: str, device: str, seed: str) -> None:
    torch.set_num_threads(2)
    solves = WORKLOADS[workload].solves
    envs = DummyVecEnv([partial(make_environment, workload)] * (1 if solves else SAC_ENVS))
    model = SAC("MlpPolicy", envs, learning_rate=1e-3, gradient_steps=envs.num_envs, device=device, seed=int(seed))
    if not solves:
        report_steps_of(model.critic.optimizer)
    model.learn(ENDLESS)


if __name__ == "__main__":
    main(*sys.argv[1:])
