import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

from pipeline import ConfigError
from tests.learning.harness import Recorder, train
from tests.support.probes import Cue, FarFromZero, Random

LSTM = {"model.lstm": "[8]"}


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    parent = Recorder()
    parent.folder = train(FarFromZero, LSTM, [parent], tmp_path_factory.mktemp("parent")).run_dir
    return parent


@pytest.fixture(scope="module")
def child(parent, tmp_path_factory):
    child, settings = Recorder(), LSTM | {"init_from": f"'{parent.folder}'", "seed": 1, "total_steps": 1}
    child.result = train(FarFromZero, settings, [child], tmp_path_factory.mktemp("child"))
    return child


def test_the_learner_starts_from_the_weights_and_normalisers(parent, child):
    torch.testing.assert_close(child.initial_weights, dict(parent.model.state_dict()), rtol=0, atol=0)


def test_the_very_first_actions_come_from_them_too(parent, child):
    batch = child.batches[0]
    expected = parent.model([batch.observations[0][0]], batch.initial_state).value
    torch.testing.assert_close(batch.value[0], expected)


def test_the_new_run_counts_its_own_steps(child):
    assert child.result.steps == child.batches[0].valid.sum()


def test_another_model_is_refused_with_the_overrides_that_fit(parent):
    with pytest.raises(ConfigError, match=r"model\.lstm=\[8\]"):
        train(FarFromZero, {"init_from": f"'{parent.folder}'"})


def test_other_spaces_are_refused(parent):
    with pytest.raises(ConfigError, match="observation space"):
        train(Cue, LSTM | {"init_from": f"'{parent.folder}'"})


def test_pixels_are_treated_as_they_were_for_those_weights_on_a_resume_too():
    def pictures():
        return Random(Box(0, 255, (16, 16), np.uint8), Discrete(2))

    small = {"model.conv_features": 8, "total_steps": 1}
    train(pictures, small, run_dir="parent")
    settings = small | {"init_from": "parent", "model.normalize_pixels": True}
    first, resumed = (train(pictures, settings | {"total_steps": steps}) for steps in (1, 100))
    assert resumed.steps > first.steps
    assert "normalize_pixels: false" in (resumed.run_dir / "config.yaml").read_text()
