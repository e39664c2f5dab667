"""Telling a rank from a command that was typed into the shell of `srun --pty`."""

import os
import subprocess
from contextlib import ExitStack

import pytest

from pipeline.ranks.launch import find_launch


@pytest.fixture
def step(monkeypatch):
    """The variables of the first of four tasks. Any step that starts from a terminal's step inherits the port."""
    variables = {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "4", "SLURM_LOCALID": "0", "SLURM_PTY_PORT": "40000"}
    monkeypatch.setattr(os, "environ", variables)
    return variables


@pytest.fixture
def start_task(step):
    with ExitStack() as stack:

        def start(has_terminal, has_job_control):
            ends = os.openpty()
            for end in ends:
                stack.callback(os.close, end)
            stdin = ends[1] if has_terminal else subprocess.DEVNULL
            group = 0 if has_job_control else None
            task = stack.enter_context(subprocess.Popen(["/bin/sleep", "60"], stdin=stdin, process_group=group))
            stack.callback(task.kill)
            step["SLURM_TASK_PID"] = str(task.pid)

        yield start


def test_a_command_in_an_interactive_shell_is_one_rank(start_task):
    start_task(has_terminal=True, has_job_control=True)
    assert find_launch() is None


def test_a_terminals_step_whose_task_is_unknown_is_one_rank(step):
    assert find_launch() is None


@pytest.mark.parametrize(
    ("has_terminal", "has_job_control"),
    [(False, False), (False, True), (True, False)],
    ids=["srun from that shell", "the same under timeout", "a script under --pty"],
)
def test_tasks_that_all_run_the_command_are_ranks(start_task, has_terminal, has_job_control):
    start_task(has_terminal, has_job_control)
    assert find_launch().size == 4


def test_only_the_first_task_can_be_the_shell(step):
    step["SLURM_PROCID"] = "1"
    assert find_launch().rank == 1
