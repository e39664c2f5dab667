"""Joining each rank's replay buffer to the run's folder and checkpoints."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from pipeline.algorithms.saved_state import from_tensors, to_tensors
from pipeline.replay.source import ReplaySource
from pipeline.runs.by_role import by_place, of_place
from pipeline.runs.checkpoints import Checkpoint
from pipeline.runs.folder import RunFolder
from pipeline.training.rank_sync import RankSync

_PREFIX = "replay/"  # among a checkpoint's `resume` tensors


def open_replay(replay: ReplaySource, place: int, folder: RunFolder, rank: int, resumed: Checkpoint | None) -> None:
    """Fill a role's buffer as it was at the checkpoint. A rank that the run did not have then begins with none."""
    tensors = of_place(resumed.resume, place) if resumed else {}
    own = {key.removeprefix(_PREFIX): tensor for key, tensor in tensors.items() if key.startswith(_PREFIX)}
    states = from_tensors(own) if own else []
    name = f"rank{rank}_role{place}" if place else f"rank{rank}"
    replay.open(folder.replay / name, states[rank] if rank < len(states) else None)


class ReplaySaver:
    """Has every rank write out each role's buffer."""

    def __init__(self, ranks: RankSync) -> None:
        self._collective = ranks.collective
        self._replays = [policy.algorithm.replay_source for policy in ranks.policies]
        self._save_on_ranks = ranks.on_every_rank(self._save_own)

    def save(self, is_resumable: bool) -> Mapping[str, Tensor]:
        """Return a checkpoint's tensors for all of the buffers."""
        if not any(self._replays):
            return {}
        by_rank = [self._save_own(is_resumable)] if self._collective.is_broken else self._save_on_ranks(is_resumable)
        return by_place(
            {_PREFIX + name: tensor for name, tensor in to_tensors(list(states)).items()} if replay else {}
            for replay, states in zip(self._replays, zip(*by_rank, strict=True), strict=True)
        )

    def _save_own(self, is_resumable: bool) -> list[Any]:
        return [replay.save(is_resumable) if replay else None for replay in self._replays]
