"""Real runs with a user's encoder."""

import pytest
import torch

import pipeline
from tests.learning.harness import Recorder, train
from tests.support.probes import FarFromZero


def encoder(name, arguments=""):
    return {"model.encoder": f"{{_target_: tests.models.builders.{name}{arguments}}}"}


def test_a_users_encoder_is_built_with_its_arguments_and_trained():
    run, name = Recorder(), "towers.0.encoder.module.layer.weight"
    train(FarFromZero, encoder("Dense", ", width: 5"), [run])
    assert run.initial_weights[name].shape == (5, 1)
    assert not torch.equal(run.model.state_dict()[name], run.initial_weights[name])


@pytest.mark.parametrize("name", ["Dense", "BatchNormalized", "Attending"])
def test_a_users_encoder_comes_back_from_the_checkpoint_with_its_buffers(name):
    run = Recorder()
    result = train(FarFromZero, encoder(name), [run])
    loaded = pipeline.load_policy(result.run_dir).model
    torch.testing.assert_close(loaded.state_dict(), run.model.state_dict(), rtol=0, atol=0)
