"""The batch source that samples past experience, at the rate that `algo.replay_ratio` sets."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pipeline.config.schema import Config
from pipeline.data.batch import Batch
from pipeline.data.source import BatchSource
from pipeline.envs.actions import ActionCodec
from pipeline.envs.probe import EnvFacts
from pipeline.envs.spaces import leaves_of
from pipeline.files import require_readable_format
from pipeline.ranks.collective import Collective
from pipeline.replay.buffer import ReplayBuffer
from pipeline.replay.layout import ReplayLayout, require_replay_fits
from pipeline.replay.pieces import REPLAY_FORMAT, Piece, PieceFolder
from pipeline.replay.sample import Sample, draw_sample
from pipeline.replay.segments import segment_of

log = logging.getLogger(__name__)

_SMALLEST_PRIORITY = 1e-6  # so that every start can still be drawn


class ReplaySource(BatchSource[Sample]):
    """Each round that is added pays for a number of samples, and `take` gives no more than have been paid for.

    So the learner waits while it is ahead. The actors wait while they are, since a round's place in the rings is not
    given back before its samples have been trained on.
    """

    buffer: ReplayBuffer  # set by `allocate`

    def __init__(self, config: Config, collective: Collective, state_size: int, noise_size: int = 0) -> None:
        """`config` is the live one. Each row of a sample gets `noise_size` random numbers."""
        self._config = config
        self._collective = collective
        self._state_size = state_size
        self._noise_size = noise_size
        self._files: PieceFolder | None = None
        self._credit = 0.0  # rows that may still be trained on
        self._samples = 0  # that have been trained on
        self._highest_priority = 1.0  # so far, which new experience gets
        self._drawn = np.zeros(0, np.int64)  # the positions of the last sample's starts

    def allocate(self, facts: EnvFacts, memory: int) -> None:
        """Build the buffer, or refuse one that is too large for a rank with so many bytes of memory."""
        algo = self._config.algo
        codec = ActionCodec(facts.action_space)
        layout = ReplayLayout(
            steps=algo.replay_size,
            rollout=algo.rollout,
            sequences_per_round=algo.sequences_per_round,
            leaves=leaves_of(facts.observation_space, "observation"),
            stack_axes=dict(facts.stack_axes),
            mask_size=sum(codec.choice_counts) if facts.mask_source else 0,
            action_size=codec.size,
            state_size=self._state_size,
        )
        require_replay_fits(layout, memory)
        self.buffer = ReplayBuffer(layout)

    @property
    def has_sample(self) -> bool:
        return self._credit >= self._config.algo.batch_size

    def add(self, batch: Batch) -> None:
        """Keep a round. All ranks must do so together, and then get the same number of samples."""
        buffer = self.buffer
        steps = int(batch.valid.sum())
        if steps:
            segment = segment_of(batch.to(torch.device("cpu")), buffer.layout)
            first_start = buffer.starts.total
            buffer.add(segment, self._highest_priority)
            if self._files:
                self._files.add(segment, range(first_start, buffer.starts.total), buffer.starts.oldest)
        algo = self._config.algo
        is_ready = buffer.is_full or buffer.steps >= max(1, algo.replay_start)
        by_rank = self._collective.gather((steps, is_ready))
        if all(is_ready for _, is_ready in by_rank):
            self._credit += algo.replay_ratio * sum(steps for steps, _ in by_rank) / len(by_rank)
        else:
            self._credit = 0.0  # a resume may have lost the experience that earned it

    def take(self) -> Sample | None:
        if not self.has_sample:
            return None
        algo = self._config.algo
        buffer = self.buffer
        count = algo.sequences_per_batch if self._state_size else algo.batch_size
        random = np.random.default_rng([self._config.seed, self._collective.rank, self._samples])
        if algo.priority_exponent:
            self._drawn = buffer.priorities.sample(count, random)
            priorities = buffer.priorities.get(self._drawn)
            importance = (priorities.min() / priorities) ** algo.importance_exponent
        else:
            self._drawn = random.integers(buffer.starts.oldest, buffer.starts.total, count) % buffer.starts.capacity
            importance = np.ones(count)
        return draw_sample(buffer, self._drawn, importance, algo, self._noise_size, random)

    def prioritize(self, errors: np.ndarray) -> None:
        """Give the sequences of the last sample their new priorities, from the size of their errors, [B]."""
        exponent = self._config.algo.priority_exponent
        if exponent:
            priorities = (errors.astype(np.float64) + _SMALLEST_PRIORITY) ** exponent
            self.buffer.priorities.set(self._drawn, priorities)
            self._highest_priority = max(self._highest_priority, float(priorities.max()))

    def release(self) -> None:
        self._credit -= self._config.algo.batch_size
        self._samples += 1

    def look_ahead(self) -> None:
        """Do nothing, since the next sample depends on the priorities that this one gives."""

    def open(self, folder: Path, state: Mapping[str, Any] | None) -> None:
        """Save to `folder` from now on. `state` is what `save` returned for the checkpoint that is resumed."""
        if state is None:
            self._files = PieceFolder(folder, [])
            return
        require_readable_format(folder, state["format"], REPLAY_FORMAT)
        self._files = PieceFolder(folder, [Piece(*piece) for piece in state["pieces"].tolist()])
        self._credit = state["credit"]
        self._samples = state["samples"]
        self._highest_priority = state["highest_priority"]
        self.buffer = ReplayBuffer(replace(self.buffer.layout, stack_axes=state["stack_axes"]))
        self._load(self._files, state["priorities"])

    def save(self, is_resumable: bool) -> dict[str, Any]:
        """Write what the files still lack, and return what a checkpoint must hold to find them."""
        assert self._files is not None
        starts = self.buffer.starts
        self._files.flush(starts.oldest, pin=is_resumable)
        prioritized = len(starts) if self._config.algo.priority_exponent else 0
        return {
            "format": REPLAY_FORMAT,
            "pieces": np.array(self._files.pieces, np.int64).reshape(-1, len(Piece._fields)),
            "credit": self._credit,
            "samples": self._samples,
            "highest_priority": self._highest_priority,
            "stack_axes": self.buffer.layout.stack_axes,
            "priorities": self.buffer.priorities.get(starts.positions(starts.total - prioritized, prioritized)),
        }

    def _load(self, files: PieceFolder, newest_priorities: np.ndarray) -> None:
        """Add the saved segments again. With none lost, every start comes to lie where it was."""
        if not files.pieces:
            return
        buffer = self.buffer
        starts = buffer.starts
        first_number = files.pieces[0].first_start
        starts.oldest = starts.total = first_number
        priorities = np.full(sum(piece.starts for piece in files.pieces), self._highest_priority)
        priorities[len(priorities) - len(newest_priorities) :] = newest_priorities
        lost = []
        for piece in files.pieces:
            own, priorities = np.split(priorities, [piece.starts])
            segments = files.read(piece)
            if segments is None:
                lost.append(piece)
                buffer.mark_gap()
                continue
            for segment in segments:
                buffer.add(segment, self._highest_priority)
            kept = min(len(own), len(starts))
            buffer.priorities.set(starts.positions(starts.total - kept, kept), own[len(own) - kept :])
        if lost:
            log.warning(
                "%d of the %d pieces of replay in %s are lost or damaged, such as %s. The run goes on with the other "
                "%s steps.",
                *(len(lost), len(files.pieces), files.path, lost[0].name, f"{buffer.steps:,}"),
            )
