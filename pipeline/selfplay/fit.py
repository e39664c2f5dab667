"""Whether the weights in a file can play in the learner's network."""

from pathlib import Path

from pipeline.config.schema import ModelConfig
from pipeline.errors import ConfigError
from pipeline.models.finite import all_finite
from pipeline.models.interface import PolicyModel
from pipeline.models.spec import overrides_to_match
from pipeline.runs.checkpoints import load_checkpoint
from pipeline.runs.restore import require_spaces
from pipeline.selfplay.errors import Unreadable

_SPARE_BYTES = 64 << 20  # for a checkpoint's header and resume tensors
_COPIES = 4  # of the weights: themselves, an optimiser's moments, and the earlier versions that a resume may need


def require_fit(path: Path, model: PolicyModel, config: ModelConfig) -> None:
    """Refuse a file that does not fit the model, which was built from `config`. Nothing that it names is imported."""
    spec = model.spec
    ours = model.state_dict()
    try:
        is_too_large = path.stat().st_size > _SPARE_BYTES + _COPIES * sum(tensor.nbytes for tensor in ours.values())
        checkpoint = None if is_too_large else load_checkpoint(path)
    except Exception:  # the header is anybody's JSON, and what a parser says of it is not for an HTTP client
        raise Unreadable("The file is missing or damaged, or is not a checkpoint that this release reads.") from None
    if checkpoint is None:
        raise ConfigError("The file is too large to be a checkpoint of this network.")
    require_spaces((checkpoint.observation_space, checkpoint.action_space), (spec.observation_space, spec.action_space))
    needed = overrides_to_match(config, checkpoint.config.model)
    if needed:
        raise ConfigError(f"The weights are of another network. This run's has {needed}.")
    layouts = [{name: (each.shape, each.dtype) for name, each in part.items()} for part in (ours, checkpoint.model)]
    if layouts[0] != layouts[1]:
        raise ConfigError("The weights' names, shapes or types are not those of this run's network.")
    if not all_finite({name: tensor.numpy() for name, tensor in checkpoint.model.items()}):
        raise ConfigError("The weights are not finite.")
