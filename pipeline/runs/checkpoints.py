"""The checkpoint format: one safetensors file, with JSON in its header. Loading one unpickles nothing."""

import dataclasses
import json
import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch
from gymnasium import Space
from torch import Tensor

from pipeline.config.parse import parse_config
from pipeline.config.roles import choose_role
from pipeline.config.schema import Config
from pipeline.envs.images import rules_differ
from pipeline.envs.space_json import space_from_json, space_to_json
from pipeline.errors import TrainingError
from pipeline.files import UnreadableFile, write_atomically
from pipeline.models.finite import all_finite
from pipeline.runs.by_role import by_place, of_place
from pipeline.runs.checkpoint_file import (
    FIELDS,
    DamagedCheckpoint,
    checksum,
    read_checkpoint_file,
    tensors_sha256,
)
from pipeline.runs.folder import RunFolder, find_checkpoint

log = logging.getLogger(__name__)

_USUAL_FORMAT = 2  # 1 lacks the `resume` tensors, and the keys of `progress` after recent_returns
_LARGE_FORMAT = 3  # the JSON is the tensor `FIELDS`
_ROLES_FORMAT = 4  # the JSON, which may be in either place, has `roles` or a `central_space`
_LARGEST_JSON = 10_000_000  # bytes in the header, where escaping may double them
_MOST_LISTINGS = 20
_PARTS = ("model", "optimizer", "resume")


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
    central_space: Space | None = None  # of a central critic's input
    # Each role's policy. `model` and `optimizer` then hold the tensors of all, and the spaces are the first role's.
    roles: Mapping[str, "Checkpoint"] = field(default_factory=dict)

    @classmethod
    def of_roles(cls, config: Config, roles: Mapping[str, Self], progress: dict[str, Any]) -> Self:
        return dataclasses.replace(
            next(iter(roles.values())),
            config=config,
            model=by_place(each.model for each in roles.values()),
            optimizer=by_place(each.optimizer for each in roles.values()),
            progress=progress,
            roles=roles,
        )

    @property
    def by_role(self) -> Mapping[str | None, "Checkpoint"]:
        """Each policy that it holds. One that was saved by itself still knows its role."""
        return dict(self.roles.items()) or {self.progress.get("role"): self}

    def role(self, name: str | None) -> "Checkpoint":
        """Return the policy of one role. None is the only policy."""
        return choose_role(self.by_role, name)

    @property
    def is_only_a_policy(self) -> bool:
        """Whether it lacks what a resume needs."""
        return not self.optimizer and "callbacks" not in self.progress


def weights_sha256(tensors: Mapping[str, Tensor]) -> str:
    return tensors_sha256((name, tensors[name].numpy(force=True).tobytes()) for name in sorted(tensors))


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    if not all_finite({name: tensor.numpy(force=True) for name, tensor in checkpoint.model.items()}):
        raise TrainingError(f"The weights are not finite, so {path.name} was not written. Lower algo.lr.")
    # Copies, as the originals are views of one vector.
    tensors = {
        f"{part}/{name}": tensor.detach().to("cpu", copy=True).contiguous()
        for part in _PARTS
        for name, tensor in getattr(checkpoint, part).items()
    }
    is_usual = not (checkpoint.roles or checkpoint.central_space)
    header = json.dumps({"format": _USUAL_FORMAT if is_usual else _ROLES_FORMAT, **_fields(checkpoint)}, default=str)
    if len(header) > _LARGEST_JSON:
        tensors[FIELDS] = torch.frombuffer(bytearray(header.encode()), dtype=torch.uint8)
        header = json.dumps({"format": _LARGE_FORMAT if is_usual else _ROLES_FORMAT})
    metadata = {"pipeline": header, "sha256": checksum(header, weights_sha256(tensors))}
    write_atomically(path, safetensors.torch.save(tensors, metadata))


def _fields(checkpoint: Checkpoint) -> dict[str, Any]:
    fields = {
        "config": dataclasses.asdict(checkpoint.config),
        "observation_space": space_to_json(checkpoint.observation_space),
        "action_space": space_to_json(checkpoint.action_space),
        "progress": checkpoint.progress,
        "mask_source": checkpoint.mask_source,
    }
    if checkpoint.central_space:
        fields["central_space"] = space_to_json(checkpoint.central_space)
    if checkpoint.roles:
        fields["roles"] = {name: _fields(role) for name, role in checkpoint.roles.items()}
    return fields


def load_checkpoint(path: Path) -> Checkpoint:
    """Load a checkpoint. Raise `DamagedCheckpoint` for its content, and `UnreadableFile` if that cannot be had."""
    fields, content = read_checkpoint_file(path)
    # Cloned, into memory that torch has aligned.
    tensors = {key: tensor.clone() for key, tensor in sorted(safetensors.torch.load(content).items())}
    model, optimizer, resume = (
        {key.removeprefix(f"{part}/"): tensor for key, tensor in tensors.items() if key.startswith(f"{part}/")}
        for part in _PARTS
    )
    return _from_fields(fields, model, optimizer, resume)


def _from_fields(
    fields: dict[str, Any], model: dict[str, Tensor], optimizer: dict[str, Tensor], resume: dict[str, Tensor]
) -> Checkpoint:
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
        central_space=space_from_json(fields["central_space"]) if "central_space" in fields else None,
        roles={
            name: _from_fields(own, of_place(model, place), of_place(optimizer, place), {})
            for place, (name, own) in enumerate(fields.get("roles", {}).items())
        },
    )


def open_checkpoint(run: str | Path, which: str | int = "last") -> tuple[Path, Checkpoint]:
    """Load the checkpoint that `find_checkpoint` picks. The last of a run is its last sound one."""
    attempts = 0
    while True:
        attempts += 1
        paths = [find_checkpoint(run, which)]
        if which == "last" and Path(run).expanduser().is_dir():
            paths = RunFolder(Path(run)).trained_checkpoints() or paths
        try:
            return _first_sound(paths)
        except UnreadableFile:
            # A live run deletes old checkpoints once it has written newer ones, which the next listing finds.
            if attempts == _MOST_LISTINGS or all(map(os.path.lexists, paths)):
                raise


def _first_sound(paths: list[Path]) -> tuple[Path, Checkpoint]:
    for path in paths[:-1]:
        try:
            return path, load_checkpoint(path)
        except DamagedCheckpoint as error:
            log.warning("%s. An earlier checkpoint is used.", error.problem)
    return paths[-1], load_checkpoint(paths[-1])
