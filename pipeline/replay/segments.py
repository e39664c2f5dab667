"""Turning a round into a segment: the rows that replay keeps of it, which need no other round to be read.

Whatever kind of environment a round is from, a segment has each agent's steps in order, and rows that are not valid:

- After a truncated step, and after the last step of a rollout, one row holds the observation that the step returned.
- A spare row ends each episode, which lets a core reset its state in one pass over a sequence.
"""

import numpy as np

from pipeline.data.batch import BONUS, Batch
from pipeline.envs.masks import MASK_KEY
from pipeline.models.layout import observation_field
from pipeline.replay.layout import ReplayLayout
from pipeline.transport.blocks import Arrays

FRAMES = "frames_"  # the prefix of a stacked leaf's frames. The leaf's own array has each row's newest frame


def segment_of(batch: Batch, layout: ReplayLayout) -> Arrays:
    """Return the rows' fields, and for each agent that has rows its `agent` number, `state` and `first_row`.

    The batch must be on the CPU, and have a valid row.
    """
    assert batch.agents is not None
    columns, times = batch.valid.numpy().T.nonzero()  # [steps] each, agent by agent
    ended = batch.ended.numpy()[times, columns]
    truncated = ended & ~batch.terminated.numpy()[times, columns]
    is_agents_last = np.diff(columns, append=-1) != 0
    keeps_next = truncated | (is_agents_last & ~ended)
    counts = 1 + keeps_next + ended  # of rows
    step_rows = counts.cumsum() - counts
    next_rows = step_rows[keeps_next] + 1
    spare_rows = (step_rows + counts - 1)[ended]
    sources = times.repeat(counts), columns.repeat(counts)  # every row begins as a copy of its step
    next_sources = times[keeps_next], columns[keeps_next]

    valid = np.zeros(counts.sum(), bool)
    valid[step_rows] = True
    rows = {name: batch[name].numpy()[sources] for name in ("mask", "action", "reward")}
    rows |= {name: batch[name].numpy()[sources] & valid for name in ("first", "terminated", "ended")}
    rows["valid"] = valid
    rows["bonus"] = batch.extras[BONUS].numpy()[sources] if BONUS in batch.extras else np.zeros(len(valid), np.float32)
    # Environments owe no mask with a final observation, so that keeps the step's unless it holds one itself.
    goes_on = ~truncated[keeps_next]
    rows["mask"][next_rows[goes_on]] = batch.next_mask.numpy()[next_sources][goes_on]
    for place, (leaf, following) in enumerate(zip(batch.observations, batch.next_observations, strict=True)):
        name = observation_field(place)
        rows[name] = leaf.numpy()[sources]
        rows[name][next_rows] = following.numpy()[next_sources]
        if layout.leaves[place].path == (MASK_KEY,) and layout.mask_size:
            _take_masks(rows["mask"], rows[name], next_rows[~goes_on])
        if place in layout.stack_axes:
            rows[FRAMES + name], rows[name] = _unstack(rows[name], layout.stack_axes[place], spare_rows)

    is_agents_first = np.roll(is_agents_last, 1)
    agents = columns[is_agents_first]
    return rows | {
        "agent": batch.agents.numpy()[agents],
        "state": batch.initial_state.numpy()[agents],
        "first_row": step_rows[is_agents_first],
    }


def _take_masks(masks: np.ndarray, observed: np.ndarray, rows: np.ndarray) -> None:
    """Replace the masks of some rows by the observed ones, where those allow any action."""
    given = observed[rows].reshape(len(rows), masks.shape[1]) != 0
    masks[rows] = np.where(given.any(axis=1, keepdims=True), given, masks[rows])


def _unstack(stacks: np.ndarray, axis: int, spare_rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the frames of some rows' stacks, each once, and the index of each row's newest frame.

    A stack that is not the one before it with one new frame is stored whole, so no picture is ever changed.
    """
    stacks = np.moveaxis(stacks, axis + 1, 1)  # [rows, depth, ...]
    depth = stacks.shape[1]
    is_shifted = (stacks[1:, :-1] == stacks[:-1, 1:]).all(axis=tuple(range(1, stacks.ndim)))
    new_frames = np.where(np.append(False, is_shifted), 1, depth)
    new_frames[spare_rows] = 0  # nothing is learnt from what a spare row shows
    new_frames[spare_rows[spare_rows + 1 < len(stacks)] + 1] = depth
    return stacks[np.arange(depth) >= depth - new_frames[:, None]], new_frames.cumsum() - 1
