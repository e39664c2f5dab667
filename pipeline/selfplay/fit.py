"""Whether the weights in a file can play in the learner's network."""

from collections.abc import Mapping
from pathlib import Path

from pipeline.config.schema import ModelConfig
from pipeline.errors import ConfigError
from pipeline.files import UnreadableFile
from pipeline.models.finite import all_finite
from pipeline.models.interface import PolicyModel
from pipeline.models.spec import overrides_to_match
from pipeline.runs.checkpoints import Checkpoint, load_checkpoint
from pipeline.runs.restore import require_spaces
from pipeline.selfplay.errors import Unreadable

_SPARE_BYTES = 64 << 20  # for a checkpoint's header and resume tensors
# Of the weights: themselves, an optimiser's moments, a target network, the earlier versions that a resume may need,
# and as much again for the other side's roles.
_COPIES = 10


def require_fit(path: Path, models: Mapping[str | None, tuple[PolicyModel, ModelConfig]]) -> None:
    """Refuse a file that does not fit each role's model, which comes with its settings. Nothing is imported."""
    size = sum(tensor.nbytes for model, _ in models.values() for tensor in model.state_dict().values())
    try:
        is_too_large = path.stat().st_size > _SPARE_BYTES + _COPIES * size
        checkpoint = None if is_too_large else load_checkpoint(path)
    except UnreadableFile:  # the file may be sound
        raise
    except Exception:  # the header is anybody's JSON, and what a parser says of it is not for an HTTP client
        raise Unreadable("The file is missing or damaged, or is not a checkpoint that this release reads.") from None
    if checkpoint is None:
        raise ConfigError("The file is too large to be a checkpoint of this network.")
    for role, (model, config) in models.items():
        if role not in checkpoint.roles and (checkpoint.roles or len(models) > 1):
            raise ConfigError(f"The weights are not those of {role or 'one policy'}.")
        _require_same_network(checkpoint.roles.get(str(role), checkpoint), model, config)


def _require_same_network(checkpoint: Checkpoint, model: PolicyModel, config: ModelConfig) -> None:
    spec = model.spec
    ours = model.state_dict()
    require_spaces((checkpoint.observation_space, checkpoint.action_space), (spec.observation_space, spec.action_space))
    needed = overrides_to_match(config, checkpoint.config.model)
    if needed:
        raise ConfigError(f"The weights are of another network. This run's has {needed}.")
    layouts = [{name: (each.shape, each.dtype) for name, each in part.items()} for part in (ours, checkpoint.model)]
    if layouts[0] != layouts[1]:
        raise ConfigError("The weights' names, shapes or types are not those of this run's network.")
    if not all_finite({name: tensor.numpy() for name, tensor in checkpoint.model.items()}):
        raise ConfigError("The weights are not finite.")
