"""Train sb3-contrib's RecurrentPPO on a POPGym task. This runs in the peer's environment, which lacks `pipeline`."""

import argparse
import json
import signal
import statistics
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
from benchmark.drivers.sb3 import ENDLESS, ZOO_LSTM
from popgym.wrappers import Antialias, PreviousAction
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

ENV_COUNT = 32
SAVE_SECONDS = 120  # as pipeline's recovery.checkpoint_seconds
WINDOW = 100  # episodes in the score
SETTINGS: dict[str, Any] = {
    "n_steps": 128,
    "batch_size": 1024,
    "n_epochs": 4,
    "learning_rate": 1e-3,
    "ent_coef": 0.003,
    "policy_kwargs": {**ZOO_LSTM, "lstm_hidden_size": 128},
    "stats_window_size": WINDOW,
}


def make_environment(task: str) -> gym.Env:
    """Return the task with the inputs of POPGym's own baselines: the previous action and a first-step flag."""
    env = gym.make(task).unwrapped  # POPGym's wrappers take no other kind inside them
    return gym.wrappers.FlattenObservation(Antialias(PreviousAction(env)))


class Budget(BaseCallback):  # type: ignore[misc]
    """A callback that saves the run, and ends it at its time limit, at its target or on a signal."""

    def __init__(self, folder: Path, seconds: float, target: float | None) -> None:
        super().__init__()
        self.status = "interrupted"
        self.signal_number = 0
        self._folder = folder
        self._limit = seconds
        self._target = target

    def on_signal(self, number: int, _: object) -> None:
        self.signal_number = number

    def _on_training_start(self) -> None:
        # The seconds are an attribute of the model, so that one file holds both them and the weights.
        self._saved_at = getattr(self.model, "trained_seconds", 0.0)
        self._origin = time.monotonic() - self._saved_at

    def _on_step(self) -> bool:
        self.model.trained_seconds = time.monotonic() - self._origin
        if self.model.trained_seconds >= self._limit:
            self.status = "finished"
        elif self._has_reached_target():
            self.status = "stopped"
        elif self.model.trained_seconds - self._saved_at >= SAVE_SECONDS:
            self._save()
        return self.status == "interrupted" and not self.signal_number

    def _on_training_end(self) -> None:
        self._save()

    def _returns(self) -> list[float]:
        return [float(episode["r"]) for episode in self.model.ep_info_buffer]

    def _has_reached_target(self) -> bool:
        if self._target is None or len(self.model.ep_info_buffer) < WINDOW:
            return False
        return statistics.fmean(self._returns()) >= self._target

    def _save(self) -> None:
        self._saved_at = self.model.trained_seconds
        self._folder.mkdir(parents=True, exist_ok=True)
        partial_file = self._folder / "partial.zip"
        self.model.save(partial_file)
        partial_file.replace(self._folder / "model.zip")
        returns = self._returns()
        summary = {
            "status": self.status,
            "steps": self.model.num_timesteps,
            "seconds": self.model.trained_seconds,
            "mean_return": statistics.fmean(returns) if returns else None,
        }
        (self._folder / "summary.json").write_text(json.dumps(summary))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--target", type=float)
    args = parser.parse_args()

    budget = Budget(args.folder, args.seconds, args.target)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, budget.on_signal)
    envs = make_vec_env(partial(make_environment, args.task), ENV_COUNT)
    checkpoint = args.folder / "model.zip"
    if checkpoint.exists():
        model = RecurrentPPO.load(checkpoint, envs, device="cpu")
        model.set_random_seed(args.seed + model.num_timesteps)  # or the first start's episodes would repeat
    else:
        model = RecurrentPPO("MlpLstmPolicy", envs, seed=args.seed, device="cpu", **SETTINGS)
    model.learn(ENDLESS, budget, reset_num_timesteps=False)
    if budget.status == "interrupted":
        sys.exit(128 + budget.signal_number)


if __name__ == "__main__":
    main()
