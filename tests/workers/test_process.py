"""What worker processes look like, from outside and from an environment inside."""

import logging
import os
from pathlib import Path

import psutil
import pytest

from tests.support.running import OnStep, episodes_of, train_in_processes
from tests.support.toys import Paid

pytestmark = pytest.mark.cold


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    def make():
        logging.getLogger("simulator").warning("the simulator has started")
        return Paid(info={"threads": os.environ["OMP_NUM_THREADS"], "pid": os.getpid()})

    def look(_):
        workers = [child for child in psutil.Process().children() if "pipeline.workers" in child.cmdline()]
        return {" ".join(worker.cmdline()): Path(f"/proc/{worker.pid}/maps").read_text() for worker in workers}

    watcher = OnStep(look)
    result = train_in_processes(
        make,
        "topology.actors=2",
        "env.log_keys=[threads,pid]",
        callbacks=[watcher],
        run_dir=tmp_path_factory.mktemp("run"),
    )
    return result, watcher.seen[-1]


def test_a_factory_that_is_a_closure_runs_in_other_processes(watched):
    pids = {int(row["pid"]) for row in episodes_of(watched[0].run_dir)}
    assert pids
    assert os.getpid() not in pids


def test_each_command_line_names_its_role(watched):
    roles = [word for line in watched[1] for word in line.split() if word in ("actor", "predictor")]
    assert sorted(roles) == ["actor", "actor", "predictor"]


def test_only_the_predictor_loads_torch(watched):
    assert ["predictor" in line for line, maps in watched[1].items() if "libtorch" in maps] == [True]


def test_actors_use_one_maths_thread(watched):
    assert {row["threads"] for row in episodes_of(watched[0].run_dir)} == {"1"}


def test_an_environments_log_records_reach_the_runs_log(watched):
    assert "the simulator has started" in (watched[0].run_dir / "train.log").read_text()
