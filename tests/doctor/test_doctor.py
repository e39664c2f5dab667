import gc
import os
import re
import resource
import sys
import tempfile
import tomllib
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

from pipeline import EnvError
from pipeline.actor.layout import ring_layout
from pipeline.actor.seating import Seating
from pipeline.cli import doctor
from pipeline.config.compose import compose
from pipeline.config.parse import parse_config
from pipeline.doctor import machine, needs
from pipeline.doctor.findings import Level
from pipeline.doctor.trials import Trials
from pipeline.modes.asynchronous import AsynchronousMode
from pipeline.processes.cpus import usable_cpus
from pipeline.ranks.collective import Collective
from pipeline.topology.planning import OnGpu, plan_topology
from pipeline.training.run import Run
from pipeline.transport.gauges import CURSOR
from tests.support.running import INLINE, ROOT, OnStep, arenas_of, eventually, execute, own_shared_bytes, train_inline

UNSEEDED = "env.factory=tests.doctor.patients:Unseeded"


@pytest.fixture
def examine(capsys, monkeypatch, tmp_path_factory):
    """Runs the command. Gives its exit status, and each subject's level and text."""
    monkeypatch.setattr(tempfile, "tempdir", str(temporary := tmp_path_factory.mktemp("temporary")))

    def examine(*arguments):
        status, children = 0, psutil.Process().children()
        arenas = set(arenas_of(os.getpid()))
        try:
            doctor.main(list(arguments))
        except SystemExit as ending:
            status = ending.code
        assert set(psutil.Process().children()) <= set(children)
        assert not [*temporary.glob("pipeline*"), *Path().glob("runs")]
        gc.collect()
        assert set(arenas_of(os.getpid())) <= arenas
        findings = re.findall(r"^(\w+) +(.{14}) (.*(?:\n {24}.*|\n$)*)", capsys.readouterr().out, re.MULTILINE)
        return status, {subject.strip(): f"{level}: {text}" for level, subject, text in findings}

    return examine


def trials_of(factory, **kwargs):
    trials = Trials(parse_config({"env": {"factory": factory, "kwargs": kwargs}}), np.zeros(CURSOR + 1))
    return trials, trials.probe()


def test_without_overrides_the_machine_and_the_default_environment_pass(examine):
    status, found = examine()
    assert status == 0
    assert {"Cores", "GPU", "Extras", "Disk"} < found.keys()
    assert "CartPole-v1" in found["Environment"]
    assert "action: Discrete(2)" in found["Spaces"]
    assert "restores in a new process" in found["Snapshots"]
    assert all(found[key].startswith("ok") for key in ("Steps", "Repeats", "Network", "Shared memory", "Open files"))
    assert not list(Path().iterdir())


def test_a_rollout_much_shorter_than_the_episodes_is_a_warning_for_a_model_with_memory(examine):
    status, found = examine("env=pendulum", "model=ssm", "algo.rollout=16")
    assert status == 0
    assert found["Rollout"].startswith("warning")
    cure = re.findall(r"algo\.\w+=\d+", found["Rollout"].partition("try")[2])
    assert examine("env=pendulum", "model=ssm", *cure)[1]["Rollout"].startswith("ok")
    assert "Rollout" not in examine("env=pendulum", "algo.rollout=16")[1]


def test_environments_that_share_one_world_are_a_problem(examine):
    status, found = examine("env.factory=tests.doctor.patients:OneWorld")
    assert status == 1
    assert re.match("problem: .*topology.envs_per_actor=1", found["Side by side"])


def test_not_repeating_is_a_warning(examine):
    status, found = examine(UNSEEDED)
    assert status == 0
    assert re.match("warning: .*reward differs at step 1.*self.np_random", found["Repeats"])
    assert re.match("warning: They do not restore: reward differs at step", found["Snapshots"])


def test_all_that_would_fail_a_run_is_found_at_once(examine):
    Path("taken").touch()
    status, found = examine(
        UNSEEDED,
        "deterministic=true",
        "hydra.run.dir=taken/run",
        "device=cuda:99",
        "model.encoder={_target_:torch.nn.Sequential}",
        "topology.actors=1",
        "topology.envs_per_actor=60000",
        "algo.rollout=1000000",
        "algo.batch_size=1000000",
    )
    assert status == 1
    assert re.match("problem: .*Or use deterministic=false", found["Repeats"])
    assert re.match("problem: .*another hydra.run.dir", found["Disk"])
    assert re.match("problem: device=cuda:99", found["GPU"])
    assert re.match("problem: Traceback.*TypeError", found["Network"], re.DOTALL)
    assert re.match(r"problem: Needs [\d,.]+ GiB .* free.*--shm-size", found["Shared memory"])


@pytest.mark.parametrize(
    ("mishap", "told"),
    [
        ("raise", r"Traceback.*patients\.py.*RuntimeError: the reactor overheated"),
        ("segfault", r"SIGSEGV.*patients\.py"),
        ("block", r"no progress for 1 s.*in _block.*recovery\.timeout_seconds"),
    ],
)
def test_an_environment_that_fails_is_a_finding_and_its_simulators_are_ended(examine, mishap, told):
    timeout = ["recovery.timeout_seconds=1"] * (mishap == "block")
    status, found = examine("env.factory=tests.doctor.patients:Failing", f"+env.kwargs.mishap={mishap}", *timeout)
    assert status == 1
    assert re.match(f"problem: .*{told}", found["Steps"], re.DOTALL)
    assert found["Shared memory"].startswith("ok")
    simulators = set(map(int, Path("simulators").read_text().split()))
    assert eventually(
        lambda: not any(each.pid in simulators and each.info["cmdline"] for each in psutil.process_iter(["cmdline"]))
    )


def test_the_exception_of_a_factory_in_the_users_own_preset_is_shown_as_it_is(examine):
    Path("my conf/env").mkdir(parents=True)
    Path("my conf/env/mine.yaml").write_text("factory: tests.doctor.patients:unbuildable")
    status, found = examine("--config-dir", "my conf", "env=mine", "+env.kwargs.place=${hydra:runtime.cwd}")
    assert status == 1
    assert "in unbuildable" in found["Environment"]
    assert f"KeyError: '[bold]level[/red] :smile: in {Path.cwd()}'" in found["Environment"]


@pytest.mark.parametrize(
    "factory", ["tests.games.worlds:Relay", "tests.games.worlds:Duel", "tests.doctor.patients:vector_with_masks"]
)
def test_games_and_vector_environments_are_stepped_and_restored(factory, tmp_path):
    trials, facts = trials_of(factory)
    timing = trials.time_steps(facts, 2)
    assert timing.steps >= 4
    trials.record(facts, tmp_path)
    assert trials.restore(tmp_path).why_not_from_state is None


@pytest.mark.parametrize(
    ("name", "why_not"),
    [("Native", "cannot be pickled"), ("NativeWithFaultyHook", "observation differs"), ("NativeWithHook", "None")],
)
def test_a_state_that_does_not_restore_is_told_from_one_that_does(name, why_not, tmp_path):
    trials, facts = trials_of(f"tests.trajectories.worlds:{name}")
    trials.record(facts, tmp_path)
    result = trials.restore(tmp_path)
    assert why_not in str(result.why_not_from_state)
    assert result.why_not_by_replay is None


def test_a_step_is_checked_as_an_actor_checks_it():
    trials, facts = trials_of("tests.support.probes:Poisoned")
    with pytest.raises(EnvError, match=r"Environment 2 .*reward is nan"):
        trials.time_steps(facts, 3)


@pytest.mark.parametrize("deterministic", [False, True])
def test_the_shared_memory_needed_is_what_a_run_takes(deterministic):
    overrides = ["model=lstm", "total_steps=32", f"deterministic={deterministic}"]
    train_inline(None, *overrides, callbacks=[seen := OnStep(lambda _: own_shared_bytes())])
    config, _ = compose([*INLINE, *overrides])
    facts = Trials(config, np.zeros(CURSOR + 1)).probe()
    run = Run(config, Path())
    topology = run.mode.plan_topology(facts, usable_cpus(), OnGpu(), 0)
    algorithm = run.build_algorithm(facts, torch.device("cpu"), Collective())
    layout = ring_layout(config, facts, algorithm.model.layout, Seating(), topology.rollouts_per_ring)
    assert needs.shared_memory_needed(run.mode, layout, topology, [algorithm.weights.to_arrays()]) == seen.seen[0]


def test_the_environments_own_files_count_against_the_limit():
    trials, facts = trials_of("tests.doctor.patients:Hungry")
    config = parse_config({"topology": {"actors": 1, "envs_per_actor": 100}})
    needed = needs.files_needed(
        AsynchronousMode(config),
        plan_topology(config, facts, 1, OnGpu()),
        False,
        trials.time_steps(facts, 8).files_per_env,
    )
    assert 300 < needed < 320
    before, levels = resource.getrlimit(resource.RLIMIT_NOFILE), []
    try:
        for soft in (256, 330, 512):
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, before[1]))
            levels.append((finding := needs.check_open_files(needed)).level)
            assert ("ulimit -n 512" in finding.text) == (soft < 512)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)
    assert levels == [Level.PROBLEM, Level.WARNING, Level.OK]


@pytest.mark.skipif(os.cpu_count() == 1, reason="needs a machine that has more to give")
def test_one_core_of_several_is_a_warning_that_names_who_set_it(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    finding = machine.check_cores(1)
    assert (finding.level, "--cpus-per-task" in finding.text) == (Level.WARNING, True)


def test_every_extra_is_looked_for_and_a_missing_one_has_its_command(monkeypatch):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert machine.EXTRAS.keys() == declared.keys() - {"bench", "test"}
    monkeypatch.setitem(sys.modules, "ale_py", None)
    assert re.search(r"Not installed: atari.*pip install '\.\[atari\]'", machine.check_extras().text)


@pytest.mark.gpu
def test_a_gpu_is_named():
    assert torch.cuda.get_device_name(0) in machine.check_gpu("auto")[0].text


@pytest.mark.parametrize("name", ["doctor", "export"])
def test_help_imports_nothing_heavy(name):
    done = execute(sys.executable, "-X", "importtime", "-m", "pipeline", name, "--help")
    assert f"example: pipeline {name}" in done.stdout
    assert not re.search(r"\| +(torch|gymnasium|hydra)$", done.stderr, re.MULTILINE)
