"""The checkpoint format: one safetensors file, with JSON in its header. Loading one unpickles nothing."""

import dataclasses
import hashlib
import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
from gymnasium import Space
from safetensors import SafetensorError, safe_open
from torch import Tensor

from pipeline.config.parse import parse_config
from pipeline.config.schema import Config
from pipeline.envs.images import rules_differ
from pipeline.envs.space_json import space_from_json, space_to_json
from pipeline.errors import ConfigError, TrainingError
from pipeline.files import write_atomically
from pipeline.models.finite import all_finite
from pipeline.runs.folder import RunFolder, find_checkpoint

log = logging.getLogger(__name__)

CHECKPOINT_FORMAT = 2  # 1 lacks the `resume` tensors, and the keys of `progress` after recent_returns
_PARTS = ("model", "optimizer", "resume")


class DamagedCheckpoint(ConfigError):
    """A file that cannot be read as a checkpoint."""

    @property
    def problem(self) -> str:
        return str(self).removesuffix(". Use another one.")


@dataclass(frozen=True)
class Checkpoint:
    """The content of a checkpoint file."""

    config: Config
    observation_space: Space
    action_space: Space
    model: Mapping[str, Tensor]  # weights and normalisers
    optimizer: Mapping[str, Tensor]  # the algorithm's `state_dict`
    progress: dict[str, Any]  # steps, updates, episodes, seconds, recent_returns, and whatever else a resume needs
    mask_source: str | None = None  # where the environment gave its action masks
    resume: Mapping[str, Tensor] = field(default_factory=dict)  # a curriculum's calls, and the mode's state

    @property
    def is_only_a_policy(self) -> bool:
        """Whether it lacks what a resume needs."""
        return not self.optimizer and "callbacks" not in self.progress


def weights_sha256(tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name].numpy(force=True).tobytes())
    return digest.hexdigest()


def _checksum(header: str, tensors: Mapping[str, Tensor]) -> str:
    return hashlib.sha256((header + weights_sha256(tensors)).encode()).hexdigest()


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    if not all_finite({name: tensor.numpy(force=True) for name, tensor in checkpoint.model.items()}):
        raise TrainingError(f"The weights are not finite, so {path.name} was not written. Lower algo.lr.")
    # Copies, as the originals are views of one vector.
    tensors = {
        f"{part}/{name}": tensor.detach().to("cpu", copy=True).contiguous()
        for part in _PARTS
        for name, tensor in getattr(checkpoint, part).items()
    }
    fields = {
        "format": CHECKPOINT_FORMAT,
        "config": dataclasses.asdict(checkpoint.config),
        "observation_space": space_to_json(checkpoint.observation_space),
        "action_space": space_to_json(checkpoint.action_space),
        "progress": checkpoint.progress,
        "mask_source": checkpoint.mask_source,
    }
    header = json.dumps(fields, default=str)
    write_atomically(path, safetensors.torch.save(tensors, {"pipeline": header, "sha256": _checksum(header, tensors)}))


def load_checkpoint(path: Path) -> Checkpoint:
    damaged = f"{path} is damaged or is not a checkpoint"
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata()
            fields = json.loads(metadata["pipeline"])
            if fields["format"] > CHECKPOINT_FORMAT:
                raise ConfigError(
                    f"{path} has format {fields['format']}, and this release reads up to {CHECKPOINT_FORMAT}. "
                    "Upgrade rl-pipeline."
                )
            # Cloned, or they would change with the file.
            tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
            if _checksum(metadata["pipeline"], tensors) != metadata["sha256"]:
                raise DamagedCheckpoint(f"{damaged} (it does not match its checksum). Use another one.")
    except (SafetensorError, OSError, KeyError, TypeError, UnicodeError, json.JSONDecodeError) as error:
        raise DamagedCheckpoint(f"{damaged} ({error}). Use another one.") from None
    model, optimizer, resume = (
        {key.removeprefix(f"{part}/"): tensor for key, tensor in tensors.items() if key.startswith(f"{part}/")}
        for part in _PARTS
    )
    observation_space = space_from_json(fields["observation_space"])
    if rules_differ(observation_space):  # a checkpoint from before that setting went by shapes alone
        fields["config"]["model"].setdefault("images", "by_shape")
    return Checkpoint(
        config=parse_config(fields["config"]),
        observation_space=observation_space,
        action_space=space_from_json(fields["action_space"]),
        model=model,
        optimizer=optimizer,
        progress=fields["progress"],
        mask_source=fields["mask_source"],
        resume=resume,
    )


def open_checkpoint(run: str | Path, which: str | int = "last") -> tuple[Path, Checkpoint]:
    """Load the checkpoint that `find_checkpoint` picks. The last of a run is its last sound one."""
    paths = [find_checkpoint(run, which)]
    if which == "last" and Path(run).expanduser().is_dir():
        paths = RunFolder(Path(run)).trained_checkpoints() or paths
    for path in paths[:-1]:
        try:
            return path, load_checkpoint(path)
        except DamagedCheckpoint as error:
            log.warning("%s. An earlier checkpoint is used.", error.problem)
    return paths[-1], load_checkpoint(paths[-1])
