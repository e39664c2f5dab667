"""Default folders and CPU counts, by the variables that Slurm sets."""

import os
import re
import sys
from functools import partial
from pathlib import Path

import pytest
from omegaconf import OmegaConf

from pipeline import ConfigError
from pipeline.config.compose import compose
from pipeline.config.fingerprint import fingerprint
from pipeline.config.hydra.naming import folder_of_call
from pipeline.processes.cpus import usable_cpus
from tests.support.running import ROOT, command, execute, train_inline
from tests.support.toys import Paid

LOOP = """
import sys
from pipeline.config.compose import compose
from pipeline.config.hydra.naming import folder_of_call

composed = compose([])[1]
for level in open("levels").read().split():
    print(folder_of_call(composed, lambda: Maze(level, {"a", "b", "c"}, sys), []))
"""


@pytest.fixture(autouse=True)
def in_job(monkeypatch):
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SLURM_JOB_ID", "41")


def folder(*overrides):
    return compose(overrides)[1]


def test_outside_slurm_a_folder_is_named_by_the_time(monkeypatch):
    monkeypatch.delenv("SLURM_JOB_ID")
    named = folder_of_call(folder(), Paid, [])
    assert re.fullmatch(r"runs/cartpole/\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d_[0-9a-f]{6}", str(named))


def test_a_folder_follows_the_job_and_the_overrides(monkeypatch):
    first = folder("seed=1")
    assert re.fullmatch(r"runs/cartpole/slurm_41_[0-9a-f]{8}", str(first))
    assert folder("seed=1") == first != folder("seed=2")
    monkeypatch.setenv("SLURM_JOB_ID", "42")
    assert folder("seed=1") != first


def test_an_arrays_task_is_named_as_squeue_names_it(monkeypatch):
    monkeypatch.setenv("SLURM_ARRAY_JOB_ID", "40")
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "0")
    assert folder().name.startswith("slurm_40_0_")


@pytest.mark.parametrize(
    ("override", "folders"), [("seed=1", 1), ("seed=${oc.env:SLURM_PROCID}", 2), ("topology.distributed=false", 2)]
)
def test_tasks_share_a_folder_only_if_they_train_one_model(override, folders, monkeypatch):
    found = set()
    for task in "01":
        monkeypatch.setenv("SLURM_PROCID", task)
        found.add(folder(override))
    assert len(found) == folders


@pytest.mark.cold  # each start has another hash seed
def test_a_sweep_in_a_batch_job_finds_its_folder_again():
    for values in ("2", "2", "3"):  # refused at once, after their folders are made
        command("train", "-m", f"algo.gamma={values}")
    assert [path.name[:9] for path in Path("sweeps").iterdir()] == ["slurm_41_"] * 2


def test_a_scripts_factories_keep_their_folders_when_a_requeue_changes_their_order():
    Path("loop.py").write_text(LOOP)

    def folders(levels, *arguments):
        Path("levels").write_text(levels)
        return execute(sys.executable, "loop.py", *arguments).stdout.split()

    easy, hard, easy_again = folders("easy hard easy")
    assert len({easy, hard, easy_again}) == 3
    assert folders("hard easy") == [hard, easy]
    assert folders("easy", "--another-argument") != [easy]


def test_calls_with_equal_overrides_do_not_resume_each_other():
    assert [train_inline(partial(Paid, pay=pay)).mean_return for pay in (1, 3)] == [5, 15]


def test_a_folder_that_the_caller_chose_is_kept():
    assert folder_of_call(Path("mine"), Paid, ["hydra.run.dir=mine"]) == Path("mine")


def test_factories_differ_by_what_they_call_and_what_they_hold():
    def holding(pay):
        return lambda: Paid(pay)

    factories = [
        *("CartPole-v1", "Acrobot-v1", Paid, partial(Paid, 1), partial(Paid, pay=1), holding(1), holding([1])),
        *(lambda: Paid(1), lambda: Paid(2), lambda: Path(1), lambda pay=1: Paid(pay), lambda pay=2: Paid(pay)),
    ]
    assert len(set(map(fingerprint, factories))) == len(factories)
    assert fingerprint(holding(object())) == fingerprint(holding(object()))


def test_a_factory_may_hold_a_configuration_that_cannot_be_read_through():
    assert fingerprint(partial(Paid, info=OmegaConf.create({"level": "???"})))


def test_train_refuses_a_launcher_which_it_would_ignore():
    with pytest.raises(ConfigError, match="pipeline train -m"):
        train_inline(None, "hydra/launcher=submitit_slurm")


def test_the_cpus_that_slurm_grants_limit_a_job_that_it_does_not_confine(monkeypatch):
    unlimited = usable_cpus()
    for granted, usable in (("1", 1), ("100000", unlimited), ("", unlimited)):
        monkeypatch.setenv("SLURM_CPUS_PER_TASK", granted)
        assert usable_cpus() == usable


def test_the_batch_scripts_which_each_stand_alone_requeue_alike():
    scripts = [path.read_text() for path in (ROOT / "tools" / "slurm").glob("*.sbatch")]
    assert len({script[script.index("# On the PATH") :] for script in scripts}) == 1
