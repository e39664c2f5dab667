"""Work for a GPU stays on its device and reads nothing back. A meta tensor has no values, and refuses a CPU's."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict

from pipeline.actor.layout import ring_layout
from pipeline.actor.seating import Seating
from pipeline.algorithms.optimizers import build_optimizer
from pipeline.config.compose import compose
from pipeline.config.schema import AlgoConfig, Config
from pipeline.envs.masks import MaskSource
from pipeline.envs.probe import EnvFacts
from pipeline.models.build import build_model as build_from_spec
from pipeline.models.build import detail_shapes
from pipeline.models.forward_pass import ForwardPass
from pipeline.models.spec import Extensions, ModelSpec
from tests.learning.algorithms import runtime_of
from tests.models.builders import CHOICE, KINDS, PICTURE, VECTOR, build_model, play


@pytest.fixture(scope="module")
def nav_spec():
    config = replace(compose(["model=nav"])[0].model, hidden=[], lstm=[4, 4], conv_features=8)
    space = Dict(rgb=PICTURE, velocity=VECTOR, depth=Box(0, 7, (4, 16), np.uint8))
    return ModelSpec(space, CHOICE, config, Extensions.find(config))


def devices_of_a_prediction(model, masked, with_details):
    spec = model.spec
    mask_source = MaskSource.INFO if masked else None
    facts = EnvFacts(spec.observation_space, spec.action_space, mask_source, False, None, True, 0.0, ())
    details = detail_shapes(model) if with_details else {}
    layout = ring_layout(Config(), facts, model.layout, Seating(), 2, details)
    forward = ForwardPass(model.to("meta").eval(), layout, 2)
    outputs = forward._predict({name: tensor.to("meta") for name, tensor in forward._staging.items()})
    assert outputs.keys() >= layout.outputs.keys()
    return {tensor.device.type for tensor in outputs.values()}


@pytest.mark.parametrize("with_details", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_the_predictors_pass(kind, with_details):
    settings, masked = KINDS[kind]
    assert devices_of_a_prediction(build_model(**settings), masked, with_details) == {"meta"}


@pytest.mark.parametrize("with_details", [False, True])
def test_the_predictors_pass_of_the_navigation_agent(nav_spec, with_details):
    assert devices_of_a_prediction(build_from_spec(nav_spec), False, with_details) == {"meta"}


@pytest.mark.parametrize("spare_rows", [True, False])
def test_the_gradients_of_the_navigation_agent(nav_spec, spare_rows):
    model = build_from_spec(nav_spec)
    batch = play(model, steps=2, agents=2, spare_rows=spare_rows).to(torch.device("meta"))
    algorithm = runtime_of(model.to("meta"), rollout=2, batch_size=4).algorithm
    model.update_observation_moments(batch.observations, batch.valid)
    metrics = algorithm.backward(batch, True, 0.01, 0)
    assert any("depth" in name for name in metrics)
    assert {tensor.device.type for tensor in metrics.values()} == {"meta"}


@pytest.mark.parametrize("spans", [[slice(0, 32)], [slice(16, 32)]], ids=["whole", "partly frozen"])
@pytest.mark.parametrize("name", ["adam", "rmsprop"])
def test_the_optimisers_step(name, spans):
    parameters = torch.zeros(32, device="meta")
    optimizer = build_optimizer(parameters, name)
    optimizer.step(torch.ones_like(parameters), spans, AlgoConfig(), 0.01, 1)
    assert {tensor.device.type for tensor in optimizer.state.values()} == {"meta"}
