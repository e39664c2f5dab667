"""`init_from`: starting a run from another run's weights."""

from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.config.roles import role_settings
from pipeline.config.schema import Config
from pipeline.errors import ConfigError
from pipeline.models.spec import overrides_to_match
from pipeline.runs.folder import find_checkpoint

if TYPE_CHECKING:
    from pipeline.runs.checkpoints import Checkpoint

TAKEN_FROM_WEIGHTS = "model.normalize_pixels"  # the key that `take_normalizers` sets


def take_normalizers(config: Config, weights: "Checkpoint") -> None:
    """Treat images as the weights were trained to expect, whatever the preset says by now."""
    if config.model.images == "auto":
        config.model.images = weights.config.model.images
    config.model.normalize_pixels = weights.config.model.normalize_pixels


class InitialWeights:
    """The checkpoints that `init_from` and `policies.ROLE.init_from` name. A run that is resumed opens none."""

    def __init__(self, config: Config, base: Path) -> None:
        self._config = config
        self._base = base  # where relative paths start
        self._opened: dict[str, Checkpoint] = {}

    def check(self) -> None:
        """Refuse now whatever can be refused before the environment's roles are known."""
        config = self._config
        for role in config.policies:
            self.of_role(role)
        if config.init_from:
            checkpoint = self._open(config.init_from)
            take_normalizers(config, checkpoint)
            if not (checkpoint.roles or config.policies):
                self.require_same_model(config, checkpoint, None)

    def of_role(self, role: str | None) -> "Checkpoint | None":
        """Return the policy of the same role, or a checkpoint's only one."""
        path = role_settings(self._config, role).init_from or self._config.init_from
        if not path:
            return None
        policies = self._open(path).by_role
        if role in policies:
            return policies[role]
        if len(policies) > 1:
            raise ConfigError(
                f"init_from={path} has the roles {', '.join(map(str, policies))}, and this run needs "
                f"{role or 'one policy for all'}. Use the same env.roles, or give a file of one role's: "
                "pipeline.load_policy(RUN, role=NAME).save(FILE) writes one."
            )
        return next(iter(policies.values()))

    def require_same_model(self, config: Config, weights: "Checkpoint", role: str | None) -> None:
        """Refuse the weights of another network than a role's `config` describes."""
        # Classes are judged by the shapes of their weights, since one may have moved to another module.
        classes = ["encoder", "auxiliary"]
        if weights.config.model.memory and config.model.memory:
            classes += ["memory", "lstm"]
        section = "model" if role is None else f"++policies.{role}.model"
        overrides = overrides_to_match(weights.config.model, config.model, classes, section)
        if overrides and config.init_strict:
            raise ConfigError(
                f"init_from={config.init_from} was trained with another model, of which init_strict=false would take "
                f"only the layers that fit. Add: {overrides}"
            )

    def _open(self, path: str) -> "Checkpoint":
        if path not in self._opened:
            run = self._base / Path(path).expanduser()
            find_checkpoint(run)  # a wrong path is refused without waiting for torch
            from pipeline.runs.checkpoints import open_checkpoint

            _, self._opened[path] = open_checkpoint(run)
        return self._opened[path]
