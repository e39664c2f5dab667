"""docs/examples.md, saved and run as a reader would."""

import re
from pathlib import Path
from typing import NamedTuple

import pytest
from safetensors import safe_open

from tests.support.running import ROOT, episodes_of, forked_python, metrics_of, summary_of

# In one interpreter, as importing torch for each command would take longer than the commands do.
IN_TURN = """
import shlex, sys
from pipeline.cli.main import main
for command in sys.argv[1:]:
    sys.argv = shlex.split(command)
    assert sys.argv[0] == "pipeline", command
    main()
"""


class Followed(NamedTuple):
    folder: Path
    printed: str


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder, commands = tmp_path_factory.mktemp("examples"), []
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / "docs/examples.md").read_text(), re.M | re.S):
        if language == "sh":
            commands += code.replace("\\\n", "").splitlines()
        else:
            (folder / re.match(r"# (\S+)\n", code)[1]).write_text(code)
    done = forked_python("-P", "-c", IN_TURN, *commands, cwd=folder)
    assert done.returncode == 0, done.stderr
    return Followed(folder, done.stdout)


def test_the_environment_is_learned(page):
    assert "Mean return 10.00 +/- 0.00" in page.printed


def test_the_encoder_is_trained_and_saved(page):
    [checkpoint] = (page.folder / "runs/harder/checkpoints").iterdir()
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
