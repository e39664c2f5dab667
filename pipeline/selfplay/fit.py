"""Whether the weights in a file can play in the learner's network."""

from dataclasses import asdict
from pathlib import Path

from pipeline.accel.flat import all_finite
from pipeline.errors import ConfigError
from pipeline.models.actor_critic import ActorCritic
from pipeline.runs.checkpoints import load_checkpoint
from pipeline.runs.restore import require_spaces
from pipeline.selfplay.errors import Unreadable

_SPARE_BYTES = 64 << 20  # for a checkpoint's header and resume tensors
_COPIES = 4  # of the weights: themselves, an optimiser's moments, and a deterministic run's earlier ones


def require_fit(path: Path, model: ActorCritic) -> None:
    """Builds and imports nothing that the file names."""
    spec, ours = model.spec, model.state_dict()
    try:
        is_too_large = path.stat().st_size > _SPARE_BYTES + _COPIES * sum(tensor.nbytes for tensor in ours.values())
        checkpoint = None if is_too_large else load_checkpoint(path)
    except Exception:  # the header is anybody's JSON, and what a parser says of it is not for an HTTP client
        raise Unreadable("The file is missing or damaged, or is not a checkpoint that this release reads.") from None
    if checkpoint is None:
        raise ConfigError("The file is too large to be a checkpoint of this network.")
    require_spaces((checkpoint.observation_space, checkpoint.action_space), (spec.observation_space, spec.action_space))
    theirs = asdict(checkpoint.config.model)
    # The standard deviation is among the weights.
    differing = {key: value for key, value in asdict(spec.config).items() if theirs[key] != value}
    differing.pop("initial_std", None)
    if differing:
        needed = " ".join(f"model.{key}={value}".replace(" ", "") for key, value in differing.items())
        raise ConfigError(f"The weights are of another network. This run's has {needed}.")
    layouts = [{name: (each.shape, each.dtype) for name, each in part.items()} for part in (ours, checkpoint.model)]
    if layouts[0] != layouts[1]:
        raise ConfigError("The weights' names, shapes or types are not those of this run's network.")
    if not all_finite({name: tensor.numpy() for name, tensor in checkpoint.model.items()}):
        raise ConfigError("The weights are not finite.")
