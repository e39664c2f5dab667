import json

import numpy as np
import pytest
import safetensors.torch
import torch
from gymnasium.spaces import Box, Dict
from torch import nn

import pipeline
from pipeline.runs.checkpoint_file import checksum
from pipeline.runs.checkpoints import weights_sha256
from tests.support.running import train_inline
from tests.support.toys import UNIT, Strict


def convolutions_trained_on(space, *overrides):
    result = train_inline(lambda: Strict(space), "total_steps=1", *overrides)
    return [module for module in pipeline.load_policy(result.run_dir).model.modules() if isinstance(module, nn.Conv2d)]


@pytest.mark.parametrize(
    ("shape", "channels"),
    [
        ((84, 84, 3), 3),
        ((4, 84, 84), 4),
        ((84, 84), 1),
        ((64, 64, 1), 1),
        ((210, 160, 3), 3),
        ((3, 60, 80), 3),
        ((36, 36, 3), 3),
        ((32, 32, 3), 3),
        ((7, 7, 3), 3),
        ((4, 42, 42, 3), 12),
    ],
    ids=str,
)
def test_an_image_is_convolved_over_its_height_and_width(shape, channels):
    assert convolutions_trained_on(Box(0, 255, shape, np.uint8))[0].in_channels == channels


def test_an_image_of_floats_is_convolved():
    assert convolutions_trained_on(Box(0, 1, (3, 48, 48)))[0].in_channels == 3


def test_an_image_beside_a_vector_is_convolved():
    assert convolutions_trained_on(Dict({"camera": Box(0, 255, (40, 40, 3), np.uint8), "speed": UNIT}))


def test_a_stack_of_vectors_is_not_an_image():
    assert not convolutions_trained_on(Box(-1, 1, (4, 17)))


TABLE = Box(-np.inf, np.inf, (16, 16))


@pytest.mark.parametrize(("shape", "taken_as"), [((16, 16), "a vector"), ((2, 16, 16), "an image")])
def test_the_units_of_a_tables_columns_do_not_matter(shape, taken_as):
    units = np.array([1e6, 0.01, *[1] * 14], np.float32)
    space = Box(-np.inf, np.inf, shape)
    run_dir = train_inline(lambda: Strict(space, distort=lambda table: table * units), "total_steps=32").run_dir
    [normalizer] = pipeline.load_policy(run_dir).model.normalizers
    deviations = normalizer(torch.randn(20, *shape) * torch.tensor(units)).flatten(0, -2).std(0)
    assert 0.5 < deviations.min() <= deviations.max() < 2
    assert f"is taken as {taken_as} (model.images=auto" in (run_dir / "train.log").read_text()


def test_a_setting_overrules_what_counts_as_an_image():
    assert not convolutions_trained_on(Box(0, 255, (16, 16, 3), np.uint8), "model.images=none")


def test_a_run_from_before_that_setting_keeps_its_convolutions():
    def train(*overrides):
        return train_inline(lambda: Strict(TABLE), "callbacks=[]", *overrides, run_dir="old")

    [path] = train("model.images=by_shape", "total_steps=1").run_dir.glob("checkpoints/*.safetensors")
    with safetensors.safe_open(path, "pt") as file:
        fields = json.loads(file.metadata()["pipeline"])
    del fields["config"]["model"]["images"]
    header = json.dumps(fields)
    tensors = safetensors.torch.load(path.read_bytes())
    metadata = {"pipeline": header, "sha256": checksum(header, weights_sha256(tensors))}
    safetensors.torch.save_file(tensors, path, metadata)
    resumed = train("total_steps=48")
    assert "Resuming" in (resumed.run_dir / "train.log").read_text()
    assert any(isinstance(module, nn.Conv2d) for module in pipeline.load_policy("old").model.modules())
