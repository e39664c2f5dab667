import json
import logging
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
import torch

import pipeline
from pipeline import ConfigError
from tests.support.running import (
    SMALL,
    OnStep,
    command,
    execute,
    summary_of,
    train_in_processes,
    train_inline,
)
from tests.support.toys import Paid, Strict

SCRIPT = f"""
import gymnasium as gym
import numpy as np
import pipeline

with open("starts", "a") as starts:
    starts.write("x")

PAY = 4.0

class Own(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, times=1):
        self.times = times

    def reset(self, *, seed=None, options=None):
        return np.zeros(1), {{}}

    def step(self, action):
        return np.zeros(1), PAY * self.times, False, False, {{}}

gym.register("Own-v0", Own, max_episode_steps=3)
pipeline.train("Own-v0", {SMALL}, run_dir="registered")
pipeline.train(lambda: gym.wrappers.TimeLimit(Own(times=2), 3), {SMALL}, run_dir="lambda")
"""


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    """The folder of a script with no `__main__` guard. As in a notebook, actors cannot import its classes."""
    folder = tmp_path_factory.mktemp("script")
    (folder / "script.py").write_text(SCRIPT)
    done = execute(sys.executable, "script.py", cwd=folder)
    assert done.returncode == 0, done.stderr
    (folder / "script.py").unlink()
    return folder


def test_a_script_with_no_main_guard_is_run_once(scripted):
    assert (scripted / "starts").read_text() == "x"


def test_an_environment_registered_in_the_script_works_in_the_actors(scripted):
    assert summary_of(scripted / "registered")["mean_return"] == 12


def test_a_second_run_of_the_script_trains_on_its_lambda(scripted):
    assert summary_of(scripted / "lambda")["mean_return"] == 24


@pytest.mark.parametrize(("run", "score"), [("registered", 12), ("lambda", 24)])
def test_a_scripts_run_is_evaluated_without_the_script(scripted, run, score):
    assert json.loads(command("eval", scripted / run, "--json").stdout)["mean_return"] == score


def process_state():
    return {
        "handlers": {number: signal.getsignal(number) for number in signal.valid_signals()},
        "blocked": signal.pthread_sigmask(signal.SIG_BLOCK, []),
        "logging": (list(logging.getLogger().handlers), logging.getLogger("pipeline").level),
        "torch": (torch.get_num_threads(), torch.get_rng_state().tolist(), torch.is_grad_enabled()),
        "threads": threading.enumerate(),
        "children": psutil.Process().children(),
        "files": sorted(file.path for file in psutil.Process().open_files()),
    }


def test_a_run_leaves_the_callers_process_as_it_was():
    before = process_state()
    train_in_processes(Paid)
    assert process_state() == before


def test_an_inline_run_leaves_the_callers_process_as_it_was():
    before = process_state()
    train_inline(Paid)
    assert process_state() == before


def test_the_seed_decides_an_inline_run():
    first, again, other = (train_inline(Strict, f"seed={seed}").weights_sha256 for seed in (1, 1, 2))
    assert first == again != other


def test_it_works_outside_the_main_thread():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(train_inline, Paid).result().status == "finished"


def test_an_inline_environment_runs_in_the_calling_thread():
    threads = set()

    class Noting(Paid):
        def step(self, action):
            threads.add(threading.current_thread())
            return super().step(action)

    train_inline(Noting)
    assert threads == {threading.current_thread()}


def test_an_inline_environments_exception_propagates_as_it_is():
    class Failing(Paid):
        def step(self, action):
            raise OverflowError("too much")

    with pytest.raises(OverflowError, match="too much"):
        train_inline(Failing)


def test_ctrl_c_saves_and_then_raises_keyboard_interrupt():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            train_inline(Paid, callbacks=[OnStep(lambda _: signal.raise_signal(signal.SIGINT))], run_dir="run")
    finally:
        signal.signal(signal.SIGINT, before)
    assert summary_of(Path("run"))["status"] == "interrupted"
    assert pipeline.load_policy("run").action_space == Paid.action_space


def test_an_id_implies_the_gym_preset():
    assert pipeline.load_policy(train_inline("CartPole-v1").run_dir).config.env.name == "gym"


def test_an_environment_in_place_of_a_factory_is_refused_with_the_cure():
    with pytest.raises(ConfigError, match="lambda"):
        pipeline.train(Paid())


def test_overrides_in_one_string_are_refused():
    with pytest.raises(ConfigError, match="list"):
        pipeline.train(Paid, "seed=1 total_steps=1")
