import csv
import json

import pipeline
from pipeline.callbacks import BaseCallback

SMALL = [
    "callbacks=[]",
    "env.num_envs=8",
    "algo.rollout=8",
    "algo.batch_size=64",
    "model.hidden=[16]",
    "algo.lr_final_scale=1",
]


def train(world, folder, *overrides, callbacks=(), inline=True):
    factory = f"env.factory=tests.roles.worlds:{world}"
    settings = ["env=gym", factory, *SMALL, f"topology.inline={inline}", *overrides]
    return pipeline.train(None, settings, callbacks, run_dir=folder)


def episodes_of(folder):
    with (folder / "episodes.csv").open() as file:
        return list(csv.DictReader(file))


def metrics_of(folder):
    """The latest value of every metric."""
    rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return {name: value for row in rows for name, value in row.items()}


class Batches(BaseCallback):
    """Keeps a copy of each update's batch, by role."""

    def _init_callback(self):
        self.by_role = {}

    def _on_step(self):
        self.by_role.setdefault(self.locals["role"], []).append(self.locals["batch"].map(lambda each: each.clone()))
        return True
