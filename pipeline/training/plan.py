"""Everything that can be checked before any process starts."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.callbacks import CallbackList
from pipeline.callbacks.selection import select_callbacks
from pipeline.config.schema import Config
from pipeline.envs.recipe import Recipe, Source
from pipeline.errors import ConfigError
from pipeline.models.spec import Extensions
from pipeline.runs.folder import find_checkpoint
from pipeline.selfplay.callback import SelfplayCallback
from pipeline.topology.planning import check_limits

if TYPE_CHECKING:
    from pipeline.runs.checkpoints import Checkpoint


@dataclass(frozen=True)
class Plan:
    config: Config
    recipe: Recipe
    extensions: Extensions
    callbacks: CallbackList
    base: Path  # where relative paths start
    volatile: frozenset[str]  # settings that may differ between two starts of one command
    selfplay: SelfplayCallback | None

    @cached_property
    def initial(self) -> "Checkpoint | None":
        """Loaded on first use: a run that is resumed no longer needs it."""
        if not self.config.init_from:
            return None
        return _load_initial(self.config, self.base / Path(self.config.init_from).expanduser())


def make_plan(
    config: Config,
    base: Path,
    source: Source | None = None,
    callbacks: Any = (),
    volatile: frozenset[str] = frozenset(),
) -> Plan:
    """torch is imported only if a setting needs it."""
    check_limits(config)
    recipe = Recipe.from_config(config.env, source)
    selected = select_callbacks(config, recipe, callbacks)
    if any(name and name.startswith("cuda") for name in (config.device, config.topology.predictor_device)):
        from pipeline.accel.devices import resolve_devices

        resolve_devices(config)
    if config.init_from:
        volatile |= {"model.normalize_pixels"}  # see `take_normalizers`
    return Plan(
        config, recipe, Extensions.find(config.model), selected, base, volatile, _find_selfplay(config, selected)
    )


def _find_selfplay(config: Config, callbacks: CallbackList) -> SelfplayCallback | None:
    found = next((callback for callback in callbacks.with_nested() if isinstance(callback, SelfplayCallback)), None)
    if found and config.deterministic:
        raise ConfigError(
            "Self-play draws its opponents as results come in, so it cannot repeat. Use deterministic=false."
        )
    return found


def take_normalizers(config: Config, weights: "Checkpoint") -> None:
    """Weights only make sense with the pixels that they were trained on, whatever the preset says by now."""
    config.model.normalize_pixels = weights.config.model.normalize_pixels


def _load_initial(config: Config, run: Path) -> "Checkpoint":
    find_checkpoint(run)  # a wrong path is refused without waiting for torch
    from pipeline.runs.checkpoints import open_checkpoint

    _, checkpoint = open_checkpoint(run)
    take_normalizers(config, checkpoint)
    ours, theirs = asdict(config.model), asdict(checkpoint.config.model)
    # The standard deviation is loaded with the weights, and encoders and heads are judged by their shapes.
    differing = [key for key in ours if ours[key] != theirs[key] and key not in ("initial_std", "encoder", "auxiliary")]
    if differing:
        overrides = " ".join(f"model.{key}={theirs[key]}".replace(" ", "") for key in differing)
        raise ConfigError(f"init_from={config.init_from} was trained with another model. Add: {overrides}")
    return checkpoint
