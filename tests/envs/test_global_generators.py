import json
import random

import numpy as np
import torch

from pipeline.cli import eval as eval_command
from tests.support.running import OnStep, episodes_of, train_inline
from tests.support.toys import Paid


class Global(Paid):
    """Its return is made of draws from the global generators, in its constructor and in its reset."""

    def __init__(self):
        super().__init__(length=1)
        self.bonus = np.random.random() + random.random()

    def reset(self, *, seed=None, options=None):
        self.pay = self.bonus + np.random.random() + random.random()
        return super().reset(seed=seed)


def seeded_when_built():
    np.random.seed(0)
    random.seed(0)
    return Global()


def returns_of(env, seed):
    return [row["return"] for row in episodes_of(train_inline(env, f"seed={seed}", "total_steps=16").run_dir)]


def test_the_runs_seed_decides_the_global_generators():
    assert returns_of(Global, 1) == returns_of(Global, 1)


def test_runs_with_other_seeds_differ_although_the_environment_seeds_them():
    assert not set(returns_of(seeded_when_built, 1)) & set(returns_of(seeded_when_built, 2))


def test_an_evaluation_repeats_and_the_callers_generators_are_left_alone(capsys):
    def returns(seed):
        capsys.readouterr()
        eval_command.main([str(run_dir), "--episodes=2", f"--seed={seed}", "--json"])
        return json.loads(capsys.readouterr().out)["returns"]

    run_dir = train_inline(Global, "total_steps=1").run_dir
    before = random.getstate()
    first = returns(1)
    assert (returns(1), len({*first, *returns(3)}), random.getstate()) == (first, 4, before)


class Torchy(Paid):
    def reset(self, *, seed=None, options=None):
        self.pay = torch.rand(()).item()
        return super().reset(seed=seed)


def test_the_runs_seed_decides_torchs_generator_and_the_callers_is_left_alone():
    first = returns_of(Torchy, 1)
    torch.rand(())
    before = torch.get_rng_state()
    assert returns_of(Torchy, 1) == first != returns_of(Torchy, 2)
    assert len(set(first)) == len(first) and torch.equal(torch.get_rng_state(), before)


def test_an_inline_actor_leaves_the_scripts_own_torch_stream_to_its_callbacks():
    draws = OnStep(lambda _: torch.rand(()).item())
    torch.manual_seed(5)
    train_inline(Paid, "total_steps=64", callbacks=[draws])
    drawn = [*draws.seen, torch.rand(()).item()]
    torch.manual_seed(5)
    assert drawn == [torch.rand(()).item() for _ in drawn]
