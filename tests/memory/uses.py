"""What every core must be good for."""

import json
from pathlib import Path

import pytest

from pipeline.cli import eval as eval_command
from tests.learning.harness import train


def resume_evaluate_play_and_export(settings, capsys, monkeypatch):
    """Check each of these on CartPole, and return the inputs of the export."""
    export, play = pytest.importorskip("pipeline.export"), pytest.importorskip("pipeline.cli.play")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    settings = settings | {"deterministic": True}
    whole = train("CartPole-v1", settings, run_dir="whole")
    for steps in (200, 512):
        pieces = train("CartPole-v1", settings | {"total_steps": steps})
    assert pieces.weights_sha256 == whole.weights_sha256

    capsys.readouterr()
    eval_command.main(["run", "--episodes=2", "--json"])
    assert len(json.loads(capsys.readouterr().out)["returns"]) == 2
    play.main(["run", "--episodes=1", "--max-steps=3", "--video=run.gif"])
    assert Path("run.gif").stat().st_size
    return export.export_policy("run", "run.onnx")["inputs"]  # the export holds the file to the policy
