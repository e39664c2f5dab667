"""Joining each rank's replay buffer to the run's folder and checkpoints."""

from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor

from pipeline.algorithms.saved_state import from_tensors, to_tensors
from pipeline.ranks.collective import Collective
from pipeline.replay.source import ReplaySource
from pipeline.runs.checkpoints import Checkpoint
from pipeline.runs.folder import RunFolder

_PREFIX = "replay/"  # among a checkpoint's `resume` tensors


def open_replay(replay: ReplaySource, folder: RunFolder, rank: int, resumed: Checkpoint | None) -> None:
    """Fill the buffer as it was at the checkpoint. A rank that the run did not have then begins with an empty one."""
    tensors = resumed.resume if resumed else {}
    own = {key.removeprefix(_PREFIX): tensor for key, tensor in tensors.items() if key.startswith(_PREFIX)}
    states = from_tensors(own) if own else []
    replay.open(folder.replay / f"rank{rank}", states[rank] if rank < len(states) else None)


def save_replay(
    replay: ReplaySource, save_on_ranks: Callable[[bool], list[Any]], collective: Collective, is_resumable: bool
) -> Mapping[str, Tensor]:
    """Have every rank write out its buffer, and return a checkpoint's tensors for all of them."""
    states = [replay.save(is_resumable)] if collective.is_broken else save_on_ranks(is_resumable)
    return {_PREFIX + name: tensor for name, tensor in to_tensors(states).items()}
