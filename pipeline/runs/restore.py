"""Putting a checkpoint's weights into a network, with a plain word on whatever does not fit."""

from gymnasium import Space

from pipeline.envs.spaces import same_layout
from pipeline.errors import ConfigError
from pipeline.models.interface import PolicyModel
from pipeline.runs.checkpoints import Checkpoint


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
    try:
        model.load_state_dict(checkpoint.model)
    except RuntimeError as error:
        then = checkpoint.config.model
        raise ConfigError(
            "The checkpoint does not fit the network. Use model.encoder, model.memory and model.auxiliary as they "
            f"were then: {then.encoder or 'null'}, {then.memory or 'null'} and {then.auxiliary}.\n{error}"
        ) from None
