"""Which folders a sweep's jobs get when it is given again with another budget."""

from tests.support.running import command

REFUSED = "algo.gamma=2"  # so that each job ends as soon as it has its folder
HYDRA = "hydra.sweep.dir=.", "hydra.output_subdir=.hydra"  # a refused job removes its folder if that is empty
COMMANDS = {
    "first": "seed=1 total_steps=1e3",
    "raised": "seed=1,2 total_steps=2000",
    "raised again": "seed=1,2 total_steps=3000 max_seconds=9",
    "over budgets": "seed=1 total_steps=2000,3000",
}


def folders_added(sweep):
    """The folders that each command made."""
    found, known = {}, set()
    for name, line in COMMANDS.items():
        assert "algo.gamma=2.0" in command("train", "-m", REFUSED, *line.split(), *HYDRA, cwd=sweep).stderr
        folders = {path.name for path in sweep.iterdir() if path.is_dir()}
        found[name], known = sorted(folders - known), folders
    return found


def test_a_job_keeps_its_folder_under_any_budget_and_a_sweep_over_budgets_has_a_folder_for_each(tmp_path):
    assert folders_added(tmp_path) == {
        "first": ["seed=1"],
        "raised": ["seed=2"],
        "raised again": [],
        "over budgets": ["total_steps=2000,seed=1", "total_steps=3000,seed=1"],
    }


def test_so_too_in_a_sweep_of_the_first_release_whose_names_hold_every_override(tmp_path):
    (tmp_path / "multirun.yaml").touch()
    assert folders_added(tmp_path) == {
        "first": [f"{REFUSED},seed=1,total_steps=1000.0"],
        "raised": [f"{REFUSED},seed=2,total_steps=2000"],
        "raised again": [],
        "over budgets": [f"{REFUSED},seed=1,total_steps=2000", f"{REFUSED},seed=1,total_steps=3000"],
    }
