"""Stores tiny runs for later releases to open. At a release that changes a format: python -m tests.released.make

Folders of earlier releases are never made again.
"""

import json
import os
import shutil
import signal
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import gymnasium as gym
import numpy as np

import pipeline
from pipeline.callbacks import BaseCallback
from pipeline.envs.seeding import AgentRandomness
from pipeline.runs.checkpoints import load_checkpoint, save_checkpoint
from tests.released.worlds import Lights
from tests.support.running import episodes_of

HERE = Path(__file__).parent
TINY = [
    *["env=gym", "device=cpu", "model.hidden=[4]", "model.conv_features=4", "algo.rollout=8", "algo.batch_size=16"],
    *["algo.minibatches=1", "algo.epochs=1", "algo.lr=0.01", "topology.actors=1", "topology.envs_per_actor=2"],
]
INTERRUPTED = [
    *["env.id=tests.released.worlds:Corridor-v0", "model.lstm=[4,3]", "total_steps=160", "snapshots.interval=5"],
    f"+env.kwargs.cursed_seed={AgentRandomness(0, range(1, 2)).episode_seed(0, 1)}",
    *["callbacks=[eval]", "callbacks.eval.args.eval_freq=32", "callbacks.eval.args.asynchronous=false"],
    "+callbacks.curriculum={id:tests.released.worlds.Raise}",
]
DETERMINISTIC = ["deterministic=true", "topology.inline=true", "callbacks=[]", "env.log_keys=[seed]", "total_steps=48"]
SELFPLAY = [
    *["env.factory=pettingzoo.classic.tictactoe.tictactoe:raw_env", "topology.inline=true", "total_steps=64"],
    *["callbacks=[selfplay]", "callbacks.selfplay.args.save_freq=40"],
]


def decisions(policy, observations):
    """Of one episode: each step's flat action, and then its value."""
    rows, state = [], None
    for flat in observations:
        action, value, state = policy.act(gym.spaces.unflatten(policy.observation_space, np.array(flat)), state)
        rows.append([*np.ravel(action).tolist(), value])
    return rows


class _CtrlC(BaseCallback):
    def _on_step(self):
        if self.num_time_steps >= 70:
            os.kill(os.getpid(), signal.SIGINT)
        return True


def _train(scratch):
    """Gives what a later release must find in each run."""
    with suppress(KeyboardInterrupt):
        pipeline.train(None, TINY + INTERRUPTED, [_CtrlC()], scratch / "interrupted")
    pipeline.train(Lights, TINY + DETERMINISTIC, run_dir=scratch / "deterministic")
    pipeline.train(None, TINY + SELFPLAY, run_dir=scratch / "selfplay")
    facts = {}
    for name, overrides in {"interrupted": INTERRUPTED, "deterministic": DETERMINISTIC, "selfplay": SELFPLAY}.items():
        space = pipeline.load_policy(scratch / name).observation_space
        space.seed(0)
        seen = [gym.spaces.flatten(space, space.sample()).tolist() for _ in range(4)]
        acted = {
            str(path.relative_to(scratch / name)): decisions(pipeline.load_policy(path), seen)
            for path in sorted((scratch / name).rglob("*.safetensors"))
        }
        facts[name] = {"overrides": TINY + overrides, "observations": seen, "decisions": acted}
    whole = pipeline.train(Lights, [*TINY, *DETERMINISTIC, "total_steps=112"], run_dir=scratch / "whole")
    columns = "agent", "seed", "length"
    facts["deterministic"]["episodes"] = [[row[key] for key in columns] for row in episodes_of(whole.run_dir)]
    shutil.rmtree(whole.run_dir)
    return facts


def _forget_this_machine(scratch):
    """Logs, tracebacks and the pool's standings hold paths."""
    places = {scratch: "/project/runs", Path(pipeline.__file__).resolve().parents[1]: "/project"}
    places |= {HERE.parents[1]: "/project", Path(sys.prefix): "/project/.venv"}

    def moved(text):
        for place, stand_in in places.items():
            text = text.replace(str(place), stand_in)
        return text

    for path in scratch.rglob("*"):
        if path.suffix in (".log", ".txt", ".json"):
            path.write_text(moved(path.read_text()))
        elif path.suffix == ".safetensors" and str(scratch).encode() in path.read_bytes():
            checkpoint = load_checkpoint(path)
            save_checkpoint(path, replace(checkpoint, progress=json.loads(moved(json.dumps(checkpoint.progress)))))


if __name__ == "__main__":
    if (target := HERE / metadata.version("rl-pipeline")).exists():
        sys.exit(f"{target} holds this release's runs already.")
    with tempfile.TemporaryDirectory() as folder:
        facts = _train(Path(folder))
        _forget_this_machine(Path(folder))
        shutil.copytree(folder, target)
    for name, found in facts.items():
        (target / f"{name}.json").write_text(json.dumps(found) + "\n")
