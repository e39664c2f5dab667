"""Building the network that a `ModelSpec` describes."""

import torch

from pipeline.envs.actions import ActionCodec
from pipeline.errors import ConfigError
from pipeline.models.actor_critic import ActorCritic
from pipeline.models.interface import Outputs, PolicyModel
from pipeline.models.layers import blank_observations
from pipeline.models.layout import Shapes
from pipeline.models.spec import ModelSpec


def build_model(spec: ModelSpec, seed: int = 0) -> PolicyModel:
    """Build it on the CPU, and leave torch's random state, which may be the user's, as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        if spec.extensions.model_class is None:
            return ActorCritic(spec)
        model: PolicyModel = spec.extensions.model_class(spec)
        _require_declared_outputs(model)
        return model


def detail_shapes(model: PolicyModel) -> Shapes:
    """Return the shapes of what `inspect` adds to the outputs."""
    _, details = _inspect_blank(model.acting_part)
    return {name: tuple(values.shape[1:]) for name, values in details.items()}


def _require_declared_outputs(model: PolicyModel) -> None:
    action_size = ActionCodec(model.spec.action_space).size
    declared = {"action": (action_size,), "value": (), "state": (model.state_size,), **model.layout.extras}
    outputs, _ = _inspect_blank(model)
    given = {name: tuple(values.shape[1:]) for name, values in outputs.items()}
    if given != declared:
        raise ConfigError(
            f"{type(model).__name__}.act() gives {given} for each row, and must give {declared}. "
            "Declare any further output in layout.extras."
        )


@torch.no_grad()
def _inspect_blank(model: PolicyModel) -> tuple[Outputs, Outputs]:
    device = next(model.parameters()).device
    observations = [leaf.to(device) for leaf in blank_observations(model.spec.all_inputs, 1)]
    results = model.eval().inspect(observations, torch.zeros(1, model.state_size, device=device))
    model.train()
    return results
