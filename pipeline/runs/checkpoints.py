"""The checkpoint format: one safetensors file, with JSON in its header. Nothing in it is a pickle."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from gymnasium import Space
from safetensors import SafetensorError, safe_open
from torch import Tensor

from pipeline.config.parse import parse_config
from pipeline.config.schema import Config
from pipeline.envs.space_json import space_from_json, space_to_json
from pipeline.errors import ConfigError, TrainingError
from pipeline.runs.files import write_atomically

CHECKPOINT_FORMAT = 1


@dataclass(frozen=True)
class Checkpoint:
    config: Config
    observation_space: Space
    action_space: Space
    model: Mapping[str, Tensor]  # weights and normalisers
    optimizer: Mapping[str, Tensor]
    progress: dict[str, Any]  # steps, updates, episodes, seconds, recent_returns


def weights_sha256(model: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(model):
        digest.update(name.encode())
        digest.update(model[name].numpy(force=True).tobytes())
    return digest.hexdigest()


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    if not all(tensor.isfinite().all() for tensor in checkpoint.model.values()):
        raise TrainingError(f"The weights are not finite, so {path.name} was not written. Lower algo.lr.")
    # Copies, as the originals are views of one vector.
    tensors = {
        f"{part}/{name}": tensor.detach().to("cpu", copy=True).contiguous()
        for part, named in (("model", checkpoint.model), ("optimizer", checkpoint.optimizer))
        for name, tensor in named.items()
    }
    header = {
        "format": CHECKPOINT_FORMAT,
        "config": dataclasses.asdict(checkpoint.config),
        "observation_space": space_to_json(checkpoint.observation_space),
        "action_space": space_to_json(checkpoint.action_space),
        "progress": checkpoint.progress,
        "weights_sha256": weights_sha256(checkpoint.model),
    }
    write_atomically(path, safetensors.torch.save(tensors, {"pipeline": json.dumps(header, default=str)}))


def load_checkpoint(path: Path) -> Checkpoint:
    damaged = f"{path} is damaged or is not a checkpoint"
    parts: dict[str, dict[str, torch.Tensor]] = {"model": {}, "optimizer": {}}
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["pipeline"])
            if header["format"] > CHECKPOINT_FORMAT:
                raise ConfigError(
                    f"{path} has format {header['format']}, and this release reads up to {CHECKPOINT_FORMAT}. "
                    "Upgrade rl-pipeline."
                )
            for key in file.keys():  # noqa: SIM118
                part, _, name = key.partition("/")
                parts[part][name] = file.get_tensor(key)
    except (SafetensorError, OSError, KeyError, UnicodeError, json.JSONDecodeError) as error:
        raise ConfigError(f"{damaged} ({error}). Use another one.") from None
    if weights_sha256(parts["model"]) != header["weights_sha256"]:
        raise ConfigError(f"{damaged} (its weights do not match their checksum). Use another one.")
    return Checkpoint(
        parse_config(header["config"]),
        space_from_json(header["observation_space"]),
        space_from_json(header["action_space"]),
        parts["model"],
        parts["optimizer"],
        header["progress"],
    )
