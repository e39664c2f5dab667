"""Short real runs whose settings owe nothing to the presets, and what their learner saw."""

import copy
import json

import pytest
import torch

import pipeline
from pipeline.callbacks import BaseCallback
from tests.support.running import command

SETTINGS = {
    "callbacks": "[]",
    "device": "cpu",
    "total_steps": 512,
    "target_return": "null",
    "topology.inline": True,
    "topology.actors": 1,
    "topology.envs_per_actor": 8,
    "topology.predictors": 1,
    "topology.learner_threads": 1,
    "model.hidden": "[32]",
    "model.activation": "tanh",
    "model.lstm": "[]",
    "model.shared_encoder": True,
    "model.normalize_observations": True,
    "model.normalize_returns": True,
    "model.initial_std": 1.0,
    "algo.rollout": 8,
    "algo.batch_size": 64,
    "algo.minibatches": 1,
    "algo.epochs": 1,
    "algo.gamma": 0.9,
    "algo.gae_lambda": 0.95,
    "algo.lr": 0.003,
    "algo.lr_final_scale": 1.0,
    "algo.schedule": "linear",
    "algo.schedule_steps": "null",
    "algo.entropy_coef": 0.003,
    "algo.value_coef": 0.5,
    "algo.max_grad_norm": 1.0,
}
FROZEN = {"algo.lr": 0, "model.normalize_observations": False, "model.normalize_returns": False}
PROCESSES = {"topology.inline": False, "topology.actors": 2}


@pytest.fixture(autouse=True)
def one_thread():
    """On tensors this small, a second thread only waits for a busy core."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def train(env, settings=None, callbacks=(), run_dir="run"):
    overrides = [f"{key}={value}" for key, value in (SETTINGS | (settings or {})).items()]
    return pipeline.train(env, overrides, callbacks, run_dir)


def evaluate_in_new_process(run_dir, episodes):
    done = command("eval", run_dir, "--episodes", episodes, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


class Recorder(BaseCallback):
    """Keeps copies, as the learner reuses its tensors."""

    def __init__(self):
        super().__init__()
        self.batches, self.episodes, self.losses = [], [], []

    def _on_training_start(self):
        self.model, self.config = self.agent.model, self.agent.config
        self.initial_weights = copy.deepcopy(self.model.state_dict())

    def _on_step(self):
        self.batches.append(copy.deepcopy(self.locals["batch"]))
        self.episodes.append(self.locals["episodes"])
        self.losses.append(self.locals["losses"])
        return True
