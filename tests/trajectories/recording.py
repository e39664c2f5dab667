"""Small runs that record, and what the tests ask of their episodes."""

import json
from contextlib import closing

from pipeline.trajectories import Trajectory
from tests.support.running import train_inline

# A policy that acts the same from the first step to the saved checkpoint.
FROZEN = ["algo.lr=0", "model.normalize_observations=false"]
WALK = ["env=gym", "env.factory=tests.trajectories.worlds:Walk"]


def record(env, *overrides, **options):
    """The folder of a run with a snapshot every 4 steps."""
    return train_inline(env, "callbacks=[]", "snapshots.interval=4", *overrides, **options).run_dir


def whole_episodes(folder):
    return [episode for episode in Trajectory.find(folder) if episode.rows[-1].ended]


def second_episode(folder):
    """Unlike the first, it was not played in a new environment."""
    return whole_episodes(folder)[1]


def actions_of(episode):
    return [json.loads(row.action) for row in episode.rows[:-1]]


def restored(episode, step):
    at = episode.restore(step)
    with closing(at.env):
        return at
