"""Stores tiny runs for later releases to open. At a release that changes a format: python -m tests.released.make

It adds the runs that this release's folder lacks. A run that is stored is never made again.
"""

import json
import os
import shutil
import signal
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import metadata
from pathlib import Path

import gymnasium as gym
import numpy as np

import pipeline
from pipeline.callbacks import BaseCallback
from pipeline.envs.seeding import AgentRandomness
from pipeline.runs.checkpoints import load_checkpoint, open_checkpoint, save_checkpoint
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

SNAPSHOT_STEP = 4
_RECORDING = ["callbacks=[]", "total_steps=32", f"snapshots.interval={SNAPSHOT_STEP}"]
_CURSE = f"+env.kwargs.cursed_seed={AgentRandomness(0, range(1, 2)).episode_seed(0, 0)}"
_KEEP_ELEMENTS = "{_target_:pipeline.envs.wrappers.KeepElements,indices:[0]}"
_WRAPPERS = [
    _KEEP_ELEMENTS,
    "{_target_:tests.released.worlds.WithDepthImage}",
    "{_target_:pipeline.envs.depth.DepthLabels,edges:[2,4],rows:[0,2,1],columns:[0,2,1]}",
]
# Runs whose snapshots or crash records name this package's modules, or hold its classes' private attributes.
RECORDED = {
    "wrapped": [
        *_RECORDING,
        _CURSE,
        "env.id=tests.released.worlds:Corridor-v0",
        f"env.wrappers=[{','.join(_WRAPPERS)}]",
        "model.lstm=[3]",
        "model.targets=[depth]",
        "+model.auxiliary.depth={_target_:pipeline.models.depth.DepthHeads,bins:3,hidden:2}",
    ],
    # The wrapper makes the actors step each environment by itself. Only then can a crash be replayed.
    "vector": [*_RECORDING, _CURSE, "env.factory=tests.released.worlds:corridors", f"env.wrappers=[{_KEEP_ELEMENTS}]"],
    "parallel_game": [*_RECORDING, _CURSE, "env.factory=tests.released.worlds:Race", "total_steps=64"],
    "turn_based_game": [*_RECORDING, "env.factory=tests.released.worlds:Nim"],
}

_EXACT = ["deterministic=true", "topology.inline=true", "model.lstm=[3]", "algo.schedule_steps=256", "total_steps=64"]
# Deterministic runs that stop inside their episodes.
EXACT = {
    "exact_lstm": [
        *_EXACT,
        "env.id=tests.released.worlds:Corridor-v0",
        "+env.kwargs.cursed_seed=null",
        "callbacks=[]",
        "+callbacks.curriculum={id:tests.released.worlds.Raise}",
    ],
    "exact_parallel_game": [*_EXACT, "env.factory=tests.released.worlds:Race", "env.log_keys=[place]", "callbacks=[]"],
    "exact_turn_based_game": [*_EXACT, "env.factory=tests.released.worlds:Nim", "callbacks=[]"],
}
RESUME = "total_steps=192"


def decisions(policy, observations):
    """Of one episode: each step's flat action, and then its value."""
    rows, state = [], None
    for flat in observations:
        action, value, state = policy.act(gym.spaces.unflatten(policy.observation_space, np.array(flat)), state)
        rows.append([*np.ravel(action).tolist(), value])
    return rows


def untimed_episodes(run_dir):
    """Return the rows of episodes.csv without their times."""
    return [{key: cell for key, cell in row.items() if key != "seconds"} for row in episodes_of(run_dir)]


class _CtrlC(BaseCallback):
    def _on_step(self):
        if self.num_time_steps >= 70:
            os.kill(os.getpid(), signal.SIGINT)
        return True


def _facts_of(run_dir, overrides):
    """Return what a later release must find in any run: how it was started, and how its checkpoints act."""
    space = pipeline.load_policy(run_dir).observation_space
    space.seed(0)
    seen = [gym.spaces.flatten(space, space.sample()).tolist() for _ in range(4)]
    acted = {
        str(path.relative_to(run_dir)): decisions(pipeline.load_policy(path), seen)
        for path in sorted(run_dir.rglob("*.safetensors"))
    }
    return {"overrides": TINY + overrides, "observations": seen, "decisions": acted}


def _make_interrupted(run_dir):
    with suppress(KeyboardInterrupt):
        pipeline.train(None, TINY + INTERRUPTED, [_CtrlC()], run_dir)
    return _facts_of(run_dir, INTERRUPTED)


def _make_deterministic(run_dir):
    pipeline.train(Lights, TINY + DETERMINISTIC, run_dir=run_dir)
    whole = pipeline.train(Lights, [*TINY, *DETERMINISTIC, "total_steps=112"], run_dir=run_dir.with_name("whole"))
    episodes = [[row["agent"], row["seed"], row["length"]] for row in episodes_of(whole.run_dir)]
    shutil.rmtree(whole.run_dir)
    return _facts_of(run_dir, DETERMINISTIC) | {"episodes": episodes}


def _make_plain(overrides, run_dir):
    pipeline.train(None, TINY + overrides, run_dir=run_dir)
    return _facts_of(run_dir, overrides)


def _make_exact(overrides, run_dir):
    """Make the run and resume a copy of it. The copy's last checkpoint is kept beside the run."""
    facts = _make_plain(overrides, run_dir)
    copy = shutil.copytree(run_dir, run_dir.with_name("resumed"))
    pipeline.train(None, [*TINY, *overrides, RESUME], run_dir=copy)
    last, _ = open_checkpoint(copy)
    shutil.copy(last, run_dir.with_suffix(".resumed.safetensors"))
    facts["episodes"] = untimed_episodes(copy)
    shutil.rmtree(copy)
    return facts


# Each trains a run in the folder that it is given, and returns what a later release must find there.
MAKERS = {
    "interrupted": _make_interrupted,
    "deterministic": _make_deterministic,
    "selfplay": partial(_make_plain, SELFPLAY),
    **{name: partial(_make_plain, overrides) for name, overrides in RECORDED.items()},
    **{name: partial(_make_exact, overrides) for name, overrides in EXACT.items()},
}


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


def main():
    target = HERE / metadata.version("rl-pipeline")
    missing = [name for name in MAKERS if not (target / name).exists()]
    if not missing:
        sys.exit(f"{target} holds this release's runs already.")
    for name in missing:
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder)
            facts = MAKERS[name](scratch / name)
            _forget_this_machine(scratch)
            shutil.copytree(scratch, target, dirs_exist_ok=True)
        (target / f"{name}.json").write_text(json.dumps(facts) + "\n")


if __name__ == "__main__":
    main()
