"""The parts of tools/gpu-check that need no index and no training."""

import os
import subprocess
import venv
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil
import pytest
from gpucheck import TOOLS, SetupError, StepError, check, node, requirements, wheels
from gpucheck.__main__ import main
from gpucheck.commands import GRACE_S, CommandRunner
from gpucheck.install import create_environment, python_of
from gpucheck.pictures import FindTheSquare
from gpucheck.schedule import time_limit
from gpucheck.steps import BEST_PICTURE_RETURN, RESERVED_SECONDS, Step, run_tests, summarize_tests, summarize_training

from tests.support.running import eventually

NODE = wheels.Target("3.12", "x86_64", glibc_minor=28)
SAMPLE_TESTS = """
import pytest

@pytest.mark.parametrize("device", ["stand-in", pytest.param("real", marks=pytest.mark.gpu)])
def test_with_a_stand_in(device):
    if device == "real":
        pytest.skip("needs a CUDA device")

def test_of_something_else():
    assert False
"""


def make_wheels(*names, mib=0):
    paths = [Path(f"{name}-py3-none-any.whl") for name in names]
    for path in paths:
        path.touch()
        os.truncate(path, mib * 2**20)
    return paths


def prepared(target):
    wheels.store(make_wheels("pip-1", "rich-1"), Path("wheels"), target)
    return Path("wheels")


def wheels_in(folder):
    return sorted(path.name.removesuffix("-py3-none-any.whl") for path in folder.glob("*.whl"))


def is_dead(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def write_tests(**files):
    folder = Path("sample").resolve()
    folder.mkdir()
    for name, text in files.items():
        (folder / f"{name}.py").write_text(text)
    return folder


@pytest.fixture
def runner(tmp_path):
    return CommandRunner(tmp_path / "step", limit_s=60)


@pytest.fixture
def python(tmp_path):
    """The interpreter of the check's environment, with this one's packages as the node's."""
    create_environment(tmp_path / "venv")
    return python_of(tmp_path / "venv")


def test_torch_and_numpy_are_left_to_the_node():
    names = set(map(requirements.name_of, requirements.needed()))
    assert names >= {"hydra-core", "safetensors", "pytest", "psutil"}
    assert not names & {"torch", "numpy"}
    assert [line for line in requirements.constraints() if line.startswith(("torch", "numpy"))] == ["torch<0"]


def test_preparing_again_drops_numpy_and_replaces_only_its_own_wheels():
    folder = prepared(NODE)
    (folder / "mine-1-py3-none-any.whl").touch()
    wheels.store(make_wheels("pip-2", "numpy-2"), folder, NODE)
    assert wheels_in(folder) == ["mine-1", "pip-2"]


def test_wheels_above_the_limit_are_refused_and_the_earlier_ones_stay():
    folder = prepared(NODE)
    with pytest.raises(SetupError, match=r"52\.0 MiB, and must be under 50. The largest: large \(26"):
        wheels.store(make_wheels("large-1", "larger-1", mib=26), folder, NODE)
    assert wheels_in(folder) == ["pip-1", "rich-1"]


def test_a_platform_accepts_older_tags_and_no_newer_ones():
    tags = NODE.platform_tags()
    assert tags[0] == "manylinux_2_28_x86_64"
    assert {"manylinux_2_17_x86_64", "manylinux2014_x86_64", "manylinux1_x86_64"} < set(tags)


@pytest.mark.parametrize("difference", [{"python": "3.11"}, {"processor": "aarch64"}, {"glibc_minor": 34}])
def test_wheels_for_another_node_are_refused_with_the_command_for_this_one(difference):
    with pytest.raises(SetupError, match=r"--prepare --python-version 3\.12 --platform manylinux_2_28_x86_64"):
        wheels.verify(prepared(replace(NODE, **difference)), NODE)


def test_a_missing_wheel_is_named():
    folder = prepared(replace(NODE, glibc_minor=17))
    wheels.verify(folder, NODE)
    (folder / "rich-1-py3-none-any.whl").unlink()
    with pytest.raises(SetupError, match="lacks rich-1"):
        wheels.verify(folder, NODE)


def test_the_check_does_not_start_without_wheels(capsys):
    assert main(["--wheels", "nowhere"]) == 2
    assert "holds no prepared wheels" in capsys.readouterr().err


@pytest.mark.parametrize(
    "arguments",
    [
        "--python-version 3.12",
        "--prepare --device cpu",
        "--prepare --python-version 3.9",
        "--minutes nan",
        "--report nowhere/report.md",
    ],
)
def test_a_bad_option_is_named(arguments, capsys):
    with pytest.raises(SystemExit):
        main(arguments.split())
    assert f"error: {arguments.split()[-2]}" in capsys.readouterr().err


def test_the_command_starts_with_only_the_standard_library_and_says_that_torch_is_missing():
    venv.create("bare", symlinks=True)
    variables = {"PATH": os.environ["PATH"], "PYTHON": str(Path.cwd() / "bare/bin/python")}
    command = [TOOLS / "gpu-check", "--wheels", prepared(wheels.this_machine())]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 2
    assert "could not load torch and numpy" in done.stderr


@pytest.mark.parametrize(("cuda", "message"), [(None, "built without CUDA"), ("13.0", "finds no GPU")])
def test_a_node_without_a_gpu_can_check_only_its_cpu(cuda, message, monkeypatch):
    found = {"torch": "2.11.0", "numpy": "2.5.2", "cuda": cuda, "cudnn": None, "gpus": []}
    monkeypatch.setattr(node, "_ask_torch", lambda limit_s: found)
    with pytest.raises(SetupError, match=f"{message}.*--device cpu"):
        node.describe("cuda", limit_s=1)
    assert node.describe("cpu", limit_s=1)["GPUs"] == "none"


def test_the_environment_imports_its_own_packages_first_and_then_the_nodes(runner, python):
    (next(Path().glob("venv/lib/*/site-packages")) / "pytest.py").write_text("NAME = 'its own'")
    runner.check([python, "-c", "import psutil, pytest; print(psutil.__file__, pytest.NAME)"])
    assert runner.log_lines()[-1] == f"{Path(psutil.__file__).resolve()} its own"


def test_a_command_that_overruns_is_stopped_with_its_children_in_other_sessions(tmp_path):
    runner = CommandRunner(tmp_path / "step", limit_s=0.5)
    with pytest.raises(StepError, match="did not finish"):
        runner.run(["sh", "-c", "setsid sleep 60 & echo $!; exec sleep 60"])
    child = int(runner.log_lines()[-1])
    assert eventually(lambda: is_dead(child), seconds=10)


def test_a_step_gets_the_time_that_later_steps_have_not_reserved():
    steps = [Step(name, reserved_s, str) for name, reserved_s in RESERVED_SECONDS.items()]
    total_s = sum(RESERVED_SECONDS.values())
    assert total_s + check.INSTALL_S == 60 * check.DEFAULT_MINUTES
    assert time_limit(steps, total_s + 10, scale=1) == RESERVED_SECONDS["tests"] + 10 - GRACE_S
    assert time_limit(steps[-1:], 100, scale=1) == 100 - GRACE_S


def test_a_slow_installation_may_finish_and_the_later_steps_share_the_shortfall():
    steps = [Step("install", 10, str, required=True), Step("first", 100, str), Step("second", 300, str)]
    assert time_limit(steps, 410, scale=1) == 410 - GRACE_S
    assert time_limit(steps[1:], 200, scale=1) == 50 - GRACE_S


@pytest.fixture
def run_with_steps(monkeypatch, tmp_path):
    """A function that runs the check with shell scripts as its steps, and returns its status and report."""

    def step(script, runner, **_):
        runner.check(["sh", "-c", script])
        return "Done."

    def run(install, **scripts):
        steps = [Step(name, 1, partial(step, script)) for name, script in scripts.items()]
        monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
        monkeypatch.setattr(node, "describe", lambda device, limit_s: {"torch": "2.11.0"})
        monkeypatch.setattr(check, "install", partial(step, install))
        monkeypatch.setattr(check, "make_steps", lambda names, python, device: steps)
        status = main(["--wheels", str(prepared(wheels.this_machine()))])
        return status, Path("gpu-check.md").read_text()

    return run


def test_the_check_goes_on_after_a_failed_step_and_reports_it(run_with_steps):
    status, report = run_with_steps(install="true", first="echo out of $((40 + 2)); exit 3", second="true")
    assert status == 1
    for text in ("Failed on cuda: first.", "torch: 2.11.0", "status 3", "out of 42", "| second | passed |"):
        assert text in report


def test_the_check_passes_when_every_step_does(run_with_steps):
    status, report = run_with_steps(install="true", first="true")
    assert status == 0
    assert "Passed on cuda: install, first." in report
    assert not list(Path().glob("gpu-check-*"))


def test_no_step_runs_after_a_failed_installation(run_with_steps):
    status, report = run_with_steps(install="false", first="true")
    assert status == 1
    assert "Failed on cuda: install. Not finished on cuda: first." in report


def test_on_a_cpu_only_the_stand_ins_run_and_a_file_that_needs_an_extra_is_left_out(runner, python):
    tests = write_tests(test_sample=SAMPLE_TESTS, test_extra="import an_extra")
    assert run_tests(runner, python, "cpu", tests) == "1 passed, 0 failed, 0 skipped."


def test_a_file_of_gpu_tests_that_cannot_be_imported_is_a_failure(runner, python):
    tests = write_tests(
        conftest="def pytest_addoption(parser):\n    parser.addoption('--cold', action='store_true')",
        test_sample=SAMPLE_TESTS,
        test_extra="import an_extra, pytest\npytestmark = pytest.mark.gpu",
    )
    with pytest.raises(StepError, match="0 passed, 1 failed, 1 skipped"):
        run_tests(runner, python, "cuda", tests)


def test_tests_that_were_all_skipped_are_a_failure():
    with pytest.raises(StepError, match="No test ran"):
        summarize_tests("<testsuite><testcase><skipped/></testcase></testsuite>", status=0)


@pytest.mark.parametrize("mean_return", [None, 474.9])
def test_a_run_that_ends_below_its_target_is_a_failure(mean_return):
    summary = {"steps": 1000, "startup_seconds": 1.0, "steps_per_second": 100.0, "mean_return": mean_return}
    with pytest.raises(StepError):
        summarize_training(summary, target=475)
    assert "475" in summarize_training(summary | {"mean_return": 475}, target=475)


@pytest.mark.parametrize(("mistake", "expected"), [(0, BEST_PICTURE_RETURN), (1, 0)])
def test_naming_the_bright_quadrant_earns_the_best_return(mistake, expected):
    env = FindTheSquare()
    picture, _ = env.reset(seed=0)
    total = 0
    terminated = False
    while not terminated:
        assert picture in env.observation_space
        brightness = picture.reshape(2, 24, 2, 24, 3).sum(axis=(1, 3, 4))
        picture, reward, terminated, _, _ = env.step((brightness.argmax() + mistake) % 4)
        total += reward
    assert total == expected
