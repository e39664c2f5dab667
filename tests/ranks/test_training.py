"""Real ranks, on loopback."""

import json
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import torch

from tests.support.forking.popen import forked_scripts
from tests.support.running import (
    DEADLINE_SECONDS,
    environ,
    episodes_of,
    eventually,
    forked_python,
    free_port,
    summary_of,
)

SCRIPT = Path(__file__).with_name("script.py")
TINY = ["env.num_envs=4", "algo.rollout=8", "algo.batch_size=32", "callbacks=[]", "topology.inline=true"]
ENDLESS = [*TINY, "total_steps=1e9"]


def said(folder, name):
    return json.loads((folder / name).read_text())


@contextmanager
def ranks(*arguments, interfaces=("lo", "lo"), script=SCRIPT):
    """As a launcher starts them, but with nobody to end one when the other fails. Each has its own arguments."""
    common = environ() | {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    with forked_scripts():
        started = [
            psutil.Popen(
                [sys.executable, script, *arguments[rank % len(arguments)]],
                env=common | {"RANK": str(rank), "GLOO_SOCKET_IFNAME": interfaces[rank]},
                process_group=0,  # the kernel sends SIGHUP to a group that is orphaned while a member is stopped
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                text=True,
            )
            for rank in range(2)
        ]
    try:
        yield started
    finally:
        for process in started:
            if process.poll() is None:
                process.kill()
            process.communicate()


def endings(processes):
    return [(process.wait(DEADLINE_SECONDS), process.stderr.read()) for process in processes]


def once_training():
    assert eventually(Path("census0.json").exists)
    Path("census0.json").unlink()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Of a run under torchrun."""
    folder = tmp_path_factory.mktemp("torchrun")
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    settings = ["env.num_envs=32", "algo.batch_size=512", "target_return=300", "total_steps=600000"]
    done = forked_python(*launcher, f"--master-port={free_port()}", SCRIPT, "run", *settings, cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder


def test_two_ranks_learn_cartpole(folder):
    assert summary_of(folder / "run")["mean_return"] >= 300


def test_they_end_together_with_equal_weights_and_normalisers(folder):
    summary = summary_of(folder / "run")
    expected = {"weights": summary["weights_sha256"], "steps": summary["steps"], "status": "stopped"}
    assert said(folder, "rank0.json") == said(folder, "rank1.json") == expected


def test_steps_and_episodes_are_those_of_both(folder):
    episodes, steps = episodes_of(folder / "run"), summary_of(folder / "run")["steps"]
    assert {int(row["agent"]) for row in episodes} == set(range(64))
    assert 0 <= steps - sum(int(row["length"]) for row in episodes) < 64 * 500


def test_callbacks_run_on_rank_0_and_reach_every_environment(folder):
    assert said(folder, "census0.json") == list(range(64))
    assert not (folder / "census1.json").exists()


def test_what_a_callback_changes_of_the_settings_and_the_model_reaches_every_rank():
    Path("meddle").touch()
    with ranks(["run", *TINY, "total_steps=1000"]) as both:
        assert endings(both) == [(0, "")] * 2
    assert said(Path(), "rank0.json") == said(Path(), "rank1.json")


@pytest.mark.parametrize("algo", ["r2d2", "sac"])
def test_each_rank_keeps_its_own_replay_and_a_deterministic_run_of_them_resumes_exactly(algo):
    if algo == "sac":
        Path("continuous").touch()
    settings = [*TINY, f"algo={algo}", "algo.replay_start=60", "algo.replay_ratio=2", "model.critic_hidden=[8]"]
    for run_dir, steps in [("whole", 600), ("pieces", 300), ("pieces", 600)]:
        with ranks([run_dir, *settings, "deterministic=true", f"total_steps={steps}"]) as both:
            assert endings(both) == [(0, "")] * 2
        assert said(Path(), "rank0.json") == said(Path(), "rank1.json")
    assert summary_of(Path("pieces"))["weights_sha256"] == summary_of(Path("whole"))["weights_sha256"]
    assert sorted(path.name for path in Path("pieces/replay").iterdir()) == ["rank0", "rank1"]


def test_a_signal_to_one_rank_stops_both_and_a_deterministic_run_goes_on_exactly():
    settings = [*TINY, "deterministic=true", "total_steps=12000", "algo.epochs=1"]
    with ranks(["pieces", *settings]) as both:
        once_training()
        both[1].terminate()
        assert [status for status, _ in endings(both)] == [-signal.SIGTERM] * 2
    assert summary_of(Path("pieces"))["status"] == "interrupted"
    for run in ("pieces", "whole"):
        with ranks([run, *settings]) as both:
            assert endings(both) == [(0, "")] * 2
    assert "Resuming" in Path("pieces/train.log").read_text()
    assert summary_of(Path("pieces"))["weights_sha256"] == summary_of(Path("whole"))["weights_sha256"]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda rank: rank.kill(), "lost another rank"),
        (lambda rank: rank.suspend(), "rank 1 has been silent"),
        (lambda _: Path("crash").touch(), "the pole snapped"),
    ],
    ids=["killed", "frozen", "failing"],
)
def test_a_lost_rank_ends_the_run_with_a_checkpoint(fault, cause):
    with ranks(["run", *ENDLESS, "recovery.timeout_seconds=4"]) as both:
        once_training()
        fault(both[1])
        ((status, stderr),) = endings(both[:1])
    summary = summary_of(Path("run"))
    assert (status, summary["status"]) == (1, "failed")
    assert cause in stderr
    assert Path(f"run/checkpoints/rl_model_{summary['steps']}_steps.safetensors").exists()


def test_tasks_with_different_settings_train_alone():
    with ranks(*([f"run{seed}", *TINY, "total_steps=200", f"seed={seed}"] for seed in range(2))) as both:
        assert all(status == 0 and "differ in seed" in stderr for status, stderr in endings(both))
    assert said(Path(), "rank0.json")["weights"] != said(Path(), "rank1.json")["weights"]


def test_a_rank_that_waits_in_gloo_for_one_that_cannot_connect_hears_a_signal():
    with ranks(["run", *ENDLESS], interfaces=("lo", "missing0")) as (waiting, failing):
        ((status, stderr),) = endings([failing])
        assert status == 1
        waiting.terminate()
        assert waiting.wait(20) == -signal.SIGTERM
    assert "interface missing0" in stderr


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda:0", "cuda"], ids=["one GPU through gloo", "two through NCCL"])
def test_ranks_on_gpus_end_with_equal_weights(device):
    if device == "cuda" and torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    with ranks(["run", *TINY, "total_steps=1000", f"device={device}"]) as both:
        assert [status for status, _ in endings(both)] == [0, 0]
    assert said(Path(), "rank0.json") == said(Path(), "rank1.json")


@pytest.mark.gpu
def test_a_rank_that_freezes_under_nccl_ends_the_run_with_a_checkpoint():
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    with ranks(["run", *ENDLESS, "device=cuda", "recovery.timeout_seconds=4"]) as both:
        once_training()
        both[1].suspend()
        ((status, _),) = endings(both[:1])
    assert status == 1
    assert Path(f"run/checkpoints/rl_model_{summary_of(Path('run'))['steps']}_steps.safetensors").exists()


def test_each_role_has_the_same_weights_on_every_rank(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ranks([], script=SCRIPT.parents[1] / "roles/ranked.py") as processes:
        assert [ending for ending in endings(processes) if ending[0]] == []
    first, second = said(tmp_path, "rank0.json"), said(tmp_path, "rank1.json")
    assert first == second and len(set(first)) == 2
    assert {int(row["agent"]) // 3 for row in episodes_of(tmp_path / "run")} == set(range(11))
