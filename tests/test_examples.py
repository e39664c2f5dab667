"""The tutorial and the how-to pages, saved and run as a reader would.

tests/algorithms/test_manual.py and tests/config/test_own_project.py follow the other how-to pages.
"""

import shlex
from pathlib import Path
from typing import NamedTuple

import pytest
from safetensors import safe_open

from tests.support import manual
from tests.support.running import INLINE, episodes_of, forked_python, metrics_of, summary_of

PAGES = manual.pages("tutorial", "own-environment", "own-core", "own-callback", "stable-baselines3")
# In one interpreter, as importing torch for each command would take longer than the commands do.
IN_TURN = """
import runpy, shlex, sys
from pipeline.cli.main import main
for command in sys.argv[1:]:
    sys.argv = shlex.split(command)
    if sys.argv[0] == "python":
        runpy.run_path(sys.argv[1], run_name="__main__")
    else:
        assert sys.argv[0] == "pipeline", command
        main()
"""


class Followed(NamedTuple):
    folder: Path
    printed: str


def shortened(words):
    """The runs on the tutorial's own environment are as written, since the pages say what they learn."""
    is_long = words[:2] == ["pipeline", "train"] and "env.factory=doors:Doors" not in words
    return shlex.join([*words, *INLINE] if is_long else words)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    manual.save_files(PAGES, folder)
    script = folder / "ported.py"
    script.write_text(script.read_text().replace("STEPS = 100_000", "STEPS = 500"))
    commands = [shortened(words) for words in manual.commands(PAGES) if words[0] != "pip"]
    done = forked_python("-P", "-c", IN_TURN, *commands, cwd=folder)
    assert done.returncode == 0, done.stderr
    return Followed(folder, done.stdout)


def test_every_block_of_code_is_saved_as_a_file():
    assert len(manual.files(PAGES)) == len(manual.blocks(PAGES, "python", "yaml"))


def test_the_environment_is_learned(page):
    assert "Mean return 10.00 +/- 0.00" in page.printed
    assert "The policy earned 10\n" in page.printed


def test_the_encoder_is_trained_and_saved(page):
    [checkpoint] = (page.folder / "runs/wide/checkpoints").iterdir()
    with safe_open(checkpoint, "np") as file:
        shapes = [file.get_tensor(name).shape for name in file.keys() if name.endswith("net.0.weight")]  # noqa: SIM118
    assert set(shapes) == {(128, 4)}


def test_the_callback_raises_the_level_and_logs_it(page):
    run_dir = page.folder / "runs/harder"
    assert {"0", "1", "2"} <= {row["level"] for row in episodes_of(run_dir)}
    assert max(row.get("level", 0) for row in metrics_of(run_dir)) >= 2


def test_the_sweep_tells_the_two_rates_apart(page):
    jobs = (next(page.folder.glob(f"sweeps/lr/algo.lr={rate},*")) for rate in (1e-5, 3e-3))
    slow, fast = (summary_of(job)["mean_return"] for job in jobs)
    assert slow < 4 and fast > 7


def test_the_report_and_the_export_are_written(page):
    assert all((page.folder / name).stat().st_size for name in ("report.html", "figure.pdf", "doors.onnx"))


def test_the_shaped_reward_is_learned_from(page):
    assert "training_reward" in (page.folder / "runs/car/train.log").read_text()


def test_the_ported_script_plays_its_best_policy(page):
    assert "Its mean return is" in page.printed and "The best policy earned" in page.printed
    assert (page.folder / "runs/ported/evaluations.npz").exists()
