"""Which folders a sweep's jobs get when it is given again with another budget."""

import pytest

from tests.support.running import command

REFUSED = "algo.gamma=2"  # so that each job ends as soon as it has its folder
HYDRA = "hydra.sweep.dir=.", "hydra.output_subdir=.hydra"  # a refused job removes its folder if that is empty
COMMANDS = {
    "first": "seed=1 total_steps=1e3",
    "raised": "seed=1,2 total_steps=2000",
    "raised again": "seed=1,2 total_steps=3000 max_seconds=9",
    "over budgets": "seed=1 total_steps=2000,3000",
}


@pytest.fixture(scope="module")
def added(tmp_path_factory):
    """The folders that each command made."""
    sweep, found, known = tmp_path_factory.mktemp("budgets"), {}, set()
    for name, line in COMMANDS.items():
        assert "algo.gamma=2.0" in command("train", "-m", REFUSED, *line.split(), *HYDRA, cwd=sweep).stderr
        folders = {path.name.removeprefix(f"{REFUSED},") for path in sweep.iterdir() if path.is_dir()}
        found[name], known = sorted(folders - known), folders
    return found


def test_a_job_keeps_its_folder_and_a_new_one_is_named_from_its_own_budget(added):
    assert (added["first"], added["raised"]) == (["seed=1,total_steps=1000.0"], ["seed=2,total_steps=2000"])


def test_jobs_that_began_under_different_budgets_all_keep_their_folders(added):
    assert added["raised again"] == []


def test_a_sweep_over_budgets_has_a_folder_for_each(added):
    assert added["over budgets"] == ["seed=1,total_steps=2000", "seed=1,total_steps=3000"]
