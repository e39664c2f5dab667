"""Everything that can be checked before any process starts."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.callbacks import CallbackList
from pipeline.callbacks.selection import select_callbacks
from pipeline.config.schema import Config
from pipeline.envs.recipe import Recipe, Source
from pipeline.errors import ConfigError
from pipeline.models.spec import EncoderFactory, find_encoder
from pipeline.runs.folder import find_checkpoint
from pipeline.workers.topology import check_limits

if TYPE_CHECKING:
    from pipeline.runs.checkpoints import Checkpoint


@dataclass(frozen=True)
class Plan:
    config: Config
    recipe: Recipe
    encoder: EncoderFactory | None
    callbacks: CallbackList
    initial: "Checkpoint | None"


def make_plan(config: Config, base: Path, source: Source | None = None, callbacks: Any = ()) -> Plan:
    """`base` is where relative paths start. torch is imported only if a setting needs it."""
    check_limits(config)
    recipe = Recipe.from_config(config.env, source)
    selected = select_callbacks(config, recipe, callbacks)
    if config.device.startswith("cuda"):
        from pipeline.models.devices import resolve_device

        resolve_device(config.device)
    initial = _load_initial(config, base / Path(config.init_from).expanduser()) if config.init_from else None
    return Plan(config, recipe, find_encoder(config.model), selected, initial)


def _load_initial(config: Config, run: Path) -> "Checkpoint":
    path = find_checkpoint(run)
    from pipeline.runs.checkpoints import load_checkpoint

    checkpoint = load_checkpoint(path)
    ours, theirs = asdict(config.model), asdict(checkpoint.config.model)
    # The standard deviation is loaded with the weights, and a user's encoder is judged by its weights' shapes.
    differing = [key for key in ours if ours[key] != theirs[key] and key not in ("initial_std", "encoder")]
    if differing:
        overrides = " ".join(f"model.{key}={theirs[key]}".replace(" ", "") for key in differing)
        raise ConfigError(f"init_from={config.init_from} was trained with another model. Add: {overrides}")
    return checkpoint
