"""Runs in the surroundings that scripts, shells and schedulers give them."""

import os
import resource
import signal
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path

import pytest
import torch

from pipeline import ConfigError, WorkerError
from pipeline.callbacks import BaseCallback
from tests.support.probes import Constant
from tests.support.running import (
    DEADLINE_SECONDS,
    INLINE,
    PIPELINE,
    SMALL,
    OnStep,
    environ,
    eventually,
    summary_of,
    train_in_processes,
    train_inline,
)

CHATTY = """
from tests.support.probes import Constant
class Chatty(Constant):
    def judge(self, action):
        print("step" * 100, flush=True)
        return super().judge(action)
"""


def test_workers_see_the_scripts_arguments_folder_and_warning_filters_after_a_restart_too(monkeypatch, tmp_path):
    class Observant(Constant):
        def surroundings(self):
            try:
                warnings.warn("it is deprecated", stacklevel=1)
                warnings.warn("it is suspect", FutureWarning, stacklevel=1)
            except FutureWarning:
                return sys.argv, Path.cwd(), os.getpid(), "torch" in sys.modules
            return None

    def look(callback):
        seen = callback.training_env.env_method("surroundings", indices=0)[0]
        if callback.n_calls == 1:
            os.chdir(tmp_path.parent)
            os.kill(seen[2], signal.SIGKILL)
        return seen

    monkeypatch.setattr(sys, "argv", ["script.py", "--pay", "5"])
    with warnings.catch_warnings():
        warnings.simplefilter("error", Warning)
        warnings.simplefilter("ignore", torch.jit.TracerWarning)
        warnings.filterwarnings("ignore", "(?!it is suspect)")
        result = train_in_processes(
            Observant, "recovery.max_restarts=1", "callbacks=[]", callbacks=[run := OnStep(look)]
        )
    assert result.restarts == 1
    for argv, folder, _, has_torch in run.seen:
        assert (argv, folder, has_torch) == (["script.py", "--pay", "5"], tmp_path, False)


def chatty_command(sizes):
    Path("chatty.py").write_text(CHATTY)
    return [*PIPELINE, "train", "env=gym", "env.factory=chatty:Chatty", "hydra.run.dir=run", *sizes]


def assert_finishes_quietly(job):
    assert (job.stderr.read(), job.wait(DEADLINE_SECONDS)) == (b"", 0)
    assert (summary_of(Path("run"))["status"], summary_of(Path("run"))["restarts"]) == ("finished", 0)


@pytest.mark.parametrize("sizes", [SMALL, INLINE], ids=["processes", "inline"])
def test_training_goes_on_when_the_reader_of_its_output_has_gone(sizes):
    with subprocess.Popen(chatty_command(sizes), env=environ(), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        job.stdout.close()
        assert_finishes_quietly(job)


def test_training_goes_on_when_its_output_is_closed():
    command = ["sh", "-c", 'exec "$@" >&-', "sh", *chatty_command(INLINE)]
    with subprocess.Popen(command, env=environ(), stderr=subprocess.PIPE) as job:
        assert_finishes_quietly(job)


def test_a_process_that_ignores_sigchld_trains_and_ignores_it_again_afterwards():
    before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        assert train_in_processes(Constant).status == "finished"
        assert signal.getsignal(signal.SIGCHLD) is signal.SIG_IGN
    finally:
        signal.signal(signal.SIGCHLD, before)


def test_what_the_callers_signal_handler_raises_reaches_it_after_the_save():
    class Slow(Constant):
        def judge(self, action):
            time.sleep(0.01)  # so that the signal comes while the learner sleeps
            return super().judge(action)

    def give_up(*_):
        raise TimeoutError("the script's own limit")

    timer = threading.Timer(0.1, signal.pthread_kill, (threading.get_ident(), signal.SIGPROF))
    sender = OnStep(lambda callback: callback.n_calls == 1 and timer.start())
    before = signal.signal(signal.SIGPROF, give_up)
    try:
        with pytest.raises(TimeoutError, match="own limit"):
            train_in_processes(Slow, "callbacks=[]", callbacks=[sender], run_dir="run")
    finally:
        timer.cancel()
        signal.signal(signal.SIGPROF, before)
    assert list(Path("run/checkpoints").glob(f"*_{summary_of(Path('run'))['steps']}_steps*"))


def test_a_suspension_does_not_count_towards_max_seconds():
    command = [*PIPELINE, "train", *INLINE, "total_steps=null", "max_seconds=2.5", "hydra.run.dir=run"]
    # In a group of its own: the kernel sends SIGHUP to a group that is orphaned while a member is stopped.
    with subprocess.Popen(command, env=environ(), stdout=subprocess.DEVNULL, process_group=0) as job:
        assert eventually(Path("run/episodes.csv").exists)
        job.send_signal(signal.SIGSTOP)
        time.sleep(3)
        continued = time.monotonic()
        job.send_signal(signal.SIGCONT)
        assert job.wait(DEADLINE_SECONDS) == 0
    assert time.monotonic() - continued > 1
    assert summary_of(Path("run"))["seconds"] < 3


def test_an_inline_environment_that_exits_fails_the_run_with_the_cause():
    class Quitter(Constant):
        def judge(self, action):
            sys.exit(0)

    with pytest.raises(WorkerError, match=r"inline actor 0 called sys.exit\(0\), at .*test_surroundings.py:\d+"):
        train_inline(Quitter, run_dir="run")
    assert "sys.exit(0)" in summary_of(Path("run"))["reason"]


def test_a_limit_on_the_size_of_files_is_named(monkeypatch):
    monkeypatch.setattr("gymnasium.registry", {})  # a run stores it, and other tests may have made it large
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (40_960, before[1]))
    try:
        with pytest.raises(ConfigError, match=r"`ulimit -f` allows 40,960"):
            train_inline(Constant, "topology.envs_per_actor=64")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("deterministic", [False, True])
def test_weights_that_are_loaded_at_the_start_act_from_the_first_step(deterministic):
    class AlwaysRight(BaseCallback):
        def _on_training_start(self):
            time.sleep(0.2)  # time enough for a first rollout
            self.agent.model.policy_head.linear.bias.data[1] = 100

        def _on_step(self):
            assert (self.locals["batch"].action == 1).all()

    assert train_in_processes(Constant, f"deterministic={deterministic}", callbacks=[AlwaysRight()]).steps >= 128
