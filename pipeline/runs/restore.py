"""Putting a checkpoint's weights into a network, with a plain word on whatever does not fit."""

import logging

from gymnasium import Space

from pipeline.envs.spaces import same_layout
from pipeline.errors import ConfigError
from pipeline.models.interface import PolicyModel
from pipeline.runs.checkpoints import Checkpoint

log = logging.getLogger(__name__)


def require_spaces(trained_on: tuple[Space, Space], offered: tuple[Space, Space]) -> None:
    for kind, theirs, ours in zip(("observation", "action"), trained_on, offered, strict=True):
        if not same_layout(theirs, ours):
            raise ConfigError(
                f"The checkpoint's {kind} space is {theirs}, and the environment's is {ours}. "
                "Use an environment, and wrappers, with the same spaces."
            )


def restore_weights(model: PolicyModel, checkpoint: Checkpoint) -> None:
    spec = model.spec
    require_spaces((checkpoint.observation_space, checkpoint.action_space), (spec.observation_space, spec.action_space))
    if checkpoint.central_space and spec.central_space and checkpoint.central_space != spec.central_space:
        raise ConfigError(
            f"The checkpoint's critic saw {checkpoint.central_space} of the game, and would now see "
            f"{spec.central_space}. Use the same number of agents, or with init_from, add init_strict=false."
        )
    try:
        model.load_state_dict(checkpoint.model)
    except RuntimeError as error:
        then = checkpoint.config.model
        raise ConfigError(
            "The checkpoint does not fit the network. Use model.encoder, model.memory and model.auxiliary as they "
            f"were then: {then.encoder or 'null'}, {then.memory or 'null'} and {then.auxiliary}. Its "
            f"algo._target_ was {checkpoint.config.algo._target_ or 'null'}. With init_from, init_strict=false takes "
            f"only the layers that fit.\n{error}"
        ) from None


def restore_fitting_layers(model: PolicyModel, checkpoint: Checkpoint) -> None:
    """Load each layer whose tensors all have their names and shapes in the checkpoint, and log the others."""
    own = model.state_dict()
    saved = checkpoint.model
    left = {_layer_of(name) for name in own if name not in saved or saved[name].shape != own[name].shape}
    taken = {name: saved[name] for name in own if _layer_of(name) not in left}
    if not taken.keys() & dict(model.named_parameters()).keys():
        raise ConfigError(
            "No layer of init_from fits this network. Use the model and the algo that it was trained with."
        )
    model.load_state_dict(taken, strict=False)
    unused = {_layer_of(name) for name in saved.keys() - own.keys()}
    log.info(
        "init_from: these layers start afresh: %s. These of its own are not used: %s.",
        *(", ".join(sorted(layers)) or "none" for layers in (left, unused)),
    )


def _layer_of(tensor_name: str) -> str:
    if tensor_name.startswith("critics."):  # the unit of SAC's critics fits only the weights that were trained with it
        return "critics"
    return tensor_name.rpartition(".")[0] or tensor_name
