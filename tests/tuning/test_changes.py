"""Pools that change under a live run."""

import os
import re
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
from gymnasium.spaces import Box

import pipeline
from pipeline.callbacks import BaseCallback
from pipeline.config.parse import parse_config
from pipeline.envs.probe import EnvFacts
from pipeline.topology.planning import OnGpu, plan_topology
from pipeline.topology.search import PoolSizes, Search
from pipeline.training import autotune
from tests.support.running import arena_of, metrics_of, own_shared_bytes, train_in_processes
from tests.support.toys import Paid

TOUR = [PoolSizes(3, 1, 1), PoolSizes(3, 2, 2), PoolSizes(2, 1, 1)]


class Tour(Search):
    """Makes every kind of change, whatever the rates: what a real search picks depends on the machine."""

    def judge(self, rates, busy):
        self.stops = getattr(self, "stops", [*TOUR, TOUR[-1]])
        self.current = self.accepted = self.stops.pop(0)
        self.settled = not self.stops
        return f"going to {self.current}"


def counter():
    class Counter(Paid):
        """Shows who it is and how many steps it has taken, and writes that down when it is closed."""

        observation_space, level = Box(0, np.inf, (4,)), 0

        def __init__(self, env_index):
            super().__init__()
            self.name, self.count = [os.getpid(), env_index], 0

        def reset(self, **arguments):
            return self.show(), super().reset(**arguments)[1]

        def step(self, action):
            self.count += 1
            return self.show(), *super().step(action)[1:]

        def show(self):
            return np.array([*self.name, self.count, self.level], np.float32)

        def close(self):
            Path("{}-{}.count".format(*self.name)).write_text(str(self.count))

    return Counter


class Accounts(BaseCallback):
    def _on_training_start(self):
        self.counts, self.levels, self.left = defaultdict(list), {}, 30
        self.training_env.set_attr("level", 7)

    def _on_step(self):
        batch = self.locals["batch"]
        for pid, index, count, level in batch.observations[0][batch.valid].long().tolist():
            self.counts[pid, index].append(count)
            self.levels[pid, index] = level
        if "settled" in (self.agent.run_dir / "train.log").read_text():
            self.left -= 1
            self.roles = [word for child in psutil.Process().children() for word in child.cmdline()[4:5]]
            path = f"/dev/shm/#{arena_of(psutil.Process())}"
            self.reserved = own_shared_bytes()
            self.mapped = sum(part.size for part in psutil.Process().memory_maps() if part.path.startswith(path))
        return self.left > 0


@pytest.fixture(scope="module")
def toured(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("tour"))
        patch.setattr(autotune, "Search", Tour)
        patch.setattr(autotune, "_SAMPLE_SECONDS", 0.02)
        settings = ["topology.autotune=true", "topology.envs_per_actor=7", "total_steps=null", "max_seconds=150"]
        result = train_in_processes(counter(), *settings, callbacks=[accounts := Accounts()], run_dir="run")
    return folder, result, accounts


def test_no_step_is_lost_or_counted_twice(toured):
    folder, result, accounts = toured
    assert len(accounts.counts) == 3 * 7
    assert all(sorted(counts) == list(range(len(counts))) for counts in accounts.counts.values())
    for (pid, index), counts in list(accounts.counts.items())[: 2 * 7]:  # those of the actors that were retired
        assert len(counts) == int((folder / f"{pid}-{index}.count").read_text())
    assert (result.steps, result.restarts) == (sum(map(len, accounts.counts.values())), 0)


def test_retired_workers_and_their_memory_are_gone(toured):
    _, _, accounts = toured
    assert sorted(accounts.roles) == ["actor", "actor", "predictor"]
    assert accounts.reserved == accounts.mapped


def test_new_actors_get_the_curriculum(toured):
    assert set(toured[2].levels.values()) == {7}


def test_the_result_is_printed_as_overrides_that_give_it(toured):
    _, result, _ = toured
    (line,) = re.findall(r"Tuner: settled.*: (.*)", (result.run_dir / "train.log").read_text())
    again = pipeline.train(
        Paid,
        ["topology.envs_per_actor=3", "total_steps=1", "algo.batch_size=32", "topology.inline=true", *line.split()],
    )
    for run in (result, again):
        assert [metrics_of(run.run_dir)[-1][name] for name in PoolSizes._fields] == list(TOUR[-1])


@pytest.mark.parametrize("other", ["deterministic=true", "topology.inline=true"])
def test_what_it_cannot_go_with_is_refused(other):
    with pytest.raises(pipeline.ConfigError, match=f"topology.autotune=true.*{other}"):
        pipeline.train(Paid, ["topology.autotune=true", other])


def test_every_group_fits_a_batch_when_only_the_predictors_change():
    config = parse_config({"env": {"num_envs": 4096}})
    facts = EnvFacts(Paid.observation_space, Paid.action_space, None, False, None, True, 0.0)
    plan = partial(plan_topology, facts=facts, cpus=2, on_gpu=OnGpu())
    changed = autotune.replan(config, facts, plan(config), PoolSizes(2, 2, 1), plan)
    assert changed.predictors == 2
    assert max(len(group) for own in changed.groups for group in own) == 2048 <= changed.max_batch
