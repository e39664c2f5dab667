"""The memory into which one round is copied from the rings."""

import numpy as np
from torch import Tensor

from pipeline.actor.layout import EPISODE, final_fields, stored_outputs
from pipeline.data.batch import ROW_FIELDS, Batch
from pipeline.data.episodes import Episodes
from pipeline.data.source import Round
from pipeline.models.forward_pass import staging_tensor
from pipeline.models.layout import observation_fields
from pipeline.transport.ring import RingLayout, Section


class RoundBuffer:
    """Room for a fixed number of sequences, which is filled again for each round."""

    def __init__(
        self, layout: RingLayout, sequences: int, spare_rows: bool, log_keys: list[str], pinned: bool = False
    ) -> None:
        self.sequences = sequences
        self._log_keys = log_keys
        steps = layout.steps

        def rows_of(name: str, rows: int) -> Tensor:
            shape, dtype = layout.row_fields[name]
            return staging_tensor((rows, sequences, *shape), dtype, pinned)

        observations = {name: rows_of(name, steps + 1) for name in observation_fields(layout.inputs)}
        mask = rows_of("mask", steps + 1)
        fields = {name: rows_of(name, steps) for name in ROW_FIELDS if name != "mask"}
        extras = {name: rows_of(name, steps) for name in stored_outputs(layout) if name not in ROW_FIELDS}
        finals = {name: rows_of(name, steps) for name in final_fields(layout).values()}
        agents = staging_tensor((sequences,), np.dtype(np.int64), pinned)
        self.batch = Batch(
            observations=[leaf[:steps] for leaf in observations.values()],
            initial_state=staging_tensor((sequences, layout.state_size), np.dtype(np.float32), pinned),
            mask=mask[:steps],
            extras=extras,
            last_observations=[leaf[steps:] for leaf in observations.values()],
            last_mask=mask[steps:],
            spare_rows=spare_rows,
            final_observations=list(finals.values()),
            agents=agents,
            gaps=layout.gaps,
            **fields,
        )
        self._episode_rows = {
            name: np.zeros((steps, sequences, *shape), dtype)
            for name, (shape, dtype) in layout.records.items()
            if name.startswith(EPISODE)
        }
        tensors = {**observations, "mask": mask, **fields, **extras, **finals}
        self._rows = {name: tensor.numpy() for name, tensor in tensors.items()} | self._episode_rows
        self._states = self.batch.initial_state.numpy()
        self._agents = agents.numpy()

    def copy_from(self, section: Section, rollout: int, columns: slice, sequences: slice) -> None:
        """Copy some columns of a finished rollout into as many of the sequences."""
        index = rollout % section.layout.rollouts
        for name, rows in self._rows.items():
            rows[:, sequences] = section.readable[name][index, : len(rows), columns]
        self._states[sequences] = section.initial_state[index, columns]
        self._agents[sequences] = section.agents[columns]

    def as_round(self, policy: int) -> Round:
        rows, sequences = self._rows["ended"].nonzero()
        ended = {name.removeprefix(EPISODE): values[rows, sequences] for name, values in self._episode_rows.items()}
        cells = ended.pop("log")
        episodes = Episodes(
            agents=ended.pop("agents", self._agents[sequences]).tolist(),
            returns=ended.pop("return").tolist(),
            lengths=ended.pop("length").tolist(),
            logs={key: [cell.decode() for cell in cells[:, place]] for place, key in enumerate(self._log_keys)},
            **{name: values.tolist() for name, values in ended.items()},
        )
        return Round(self.batch, episodes, int(np.count_nonzero(self._rows["valid"])), policy)
