"""A script that restores and forks a recorded episode in a process of its own, and prints what it found."""

import json
import sys
from contextlib import closing

import numpy as np

import pipeline
from pipeline.trajectories import Trajectory


def continuation(episode, step, actions):
    """Where the state came from, and the rewards that these actions earn from there."""
    at = episode.restore(step)
    with closing(at.env) as env:
        rewards = [float(env.step(np.array(action, env.action_space.dtype)[()])[1]) for action in actions]
    return {"from_snapshot": at.from_snapshot, "rewards": rewards}


def main(run_dir, ep_id, step):
    episode = Trajectory.load_existing(f"{run_dir}/trajectories", ep_id)
    actions = [json.loads(row.action) for row in episode.rows[step:-1]]
    episode.fork("forks", step, "same", actions=actions)
    episode.fork("forks", step, "reversed", actions=actions[::-1])
    episode.fork("forks", step, "policy", policy=pipeline.load_policy(run_dir), max_steps=10)
    print(json.dumps(continuation(episode, step, actions)))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
