"""The fields that actors write into a ring, which follow from the environment, the model and the seating.

Checkpoints may store a game's carried fields as raw bytes, so their names and types must not change.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.actor.episode_info import LOG_CELL_BYTES
from pipeline.actor.seating import Seating
from pipeline.config.schema import Config
from pipeline.envs.actions import ActionCodec
from pipeline.envs.probe import EnvFacts
from pipeline.envs.spaces import leaves_of
from pipeline.models.layout import DETAIL, ModelLayout, Shapes, observation_field, observation_fields
from pipeline.transport.blocks import Layout
from pipeline.transport.caches import update_size
from pipeline.transport.ring import TABLE_ENTRY, GameTable, RingLayout

OPEN = "open_"  # the prefix of the carried fields that hold a game's open decision
EPISODE = "episode_"  # the prefix of the fields that hold something only in the row where an episode ended
EPISODE_AGENTS = EPISODE + "agents"  # with roles: the number of the agent among all of the run's
CENTRAL = "central"  # the carried field that holds what the critic saw at the open decision
_FINAL = "final_"  # the prefix of the fields that hold what a truncated step returned

_FLOAT = np.dtype(np.float32)
_DOUBLE = np.dtype(np.float64)
_LONG = np.dtype(np.int64)
_BOOL = np.dtype(np.bool_)


def ring_layout(
    config: Config,
    facts: EnvFacts,
    model: ModelLayout,
    seating: Seating,
    rollouts: int,
    details: Shapes | None = None,
    keep_final_observations: bool = False,
) -> RingLayout:
    """Lay one role's section out. `details` are further slots, for episode callbacks that ask for predictions."""
    codec = ActionCodec(facts.action_space)
    leaves = leaves_of(facts.observation_space, "observation")
    inputs: Layout = {
        **{observation_field(place): (leaf.shape, leaf.dtype) for place, leaf in enumerate(leaves)},
        "mask": ((sum(codec.choice_counts) if facts.mask_source else 0,), _BOOL),  # the legal actions
        "noise": ((codec.size,), _FLOAT),  # uniform in (0, 1); it decides the sample
    }
    stored_outputs = _floats({"action": (codec.size,), "value": (), **model.extras})
    records = {**stored_outputs, **_step_fields(len(config.env.log_keys)), **seating.episode_fields()}
    if keep_final_observations and not facts.spare_rows:
        records |= {_FINAL + name: inputs[name] for name in observation_fields(inputs)}
    carried: Layout = {}
    table = None
    if config.model.critic == "central":
        inputs = {**inputs, TABLE_ENTRY: ((), _LONG)}
    if facts.role is not None:
        records[EPISODE_AGENTS] = (), _LONG
    if facts.names:
        records["taken_in"] = (), _LONG  # the rollout in which the action was taken
        carried = {**_carried_fields({**inputs, **records}, model.state_size), **seating.game_fields()}
    if TABLE_ENTRY in inputs:  # the model takes the table's entry as one more leaf
        assert facts.central is not None
        table = GameTable(observation_field(len(leaves)), entries=0)  # `joined` knows how many it needs
        entry = facts.central.space.shape, np.dtype(facts.central.space.dtype)
        inputs = {**inputs, table.field: entry}
        carried = {**carried, CENTRAL: entry}
    other_outputs = {
        "state": (update_size(model.state_size, model.caches),),
        **{DETAIL + name: shape for name, shape in (details or {}).items()},
    }
    return RingLayout(
        rollouts=rollouts,
        steps=config.algo.rollout,
        state_size=model.state_size,
        inputs=inputs,
        records=records,
        outputs={**stored_outputs, **_floats(other_outputs)},
        carried=carried,
        shared=seating.shared_fields(),
        routed=bool(facts.names),
        caches=model.caches,
        table=table,
        gaps=bool(facts.names) and facts.game_layout > 1 and model.prefers_spare_rows and not keep_final_observations,
    )


def joined(sections: Sequence[RingLayout], facts: EnvFacts) -> RingLayout:
    """Return the layout of a run's rings, from each role's section."""
    columns = [role.trained_seats + role.frozen_seats for role in facts.by_role]  # of one game
    rows = [section.steps + 1 for section in sections]
    steps = max(rows) if facts.central and facts.central.acts_together else int(np.dot(columns, rows))
    first, *further = (
        replace(section, table=section.table and replace(section.table, entries=sum(columns) + steps))
        for section in sections
    )
    return replace(first, further=tuple(further))


def stored_outputs(layout: RingLayout) -> list[str]:
    """Return the names of the slots that an actor copies into each row."""
    return [name for name in layout.outputs if name in layout.records]


def final_fields(layout: RingLayout) -> dict[str, str]:
    """Return the field of each leaf of a final observation by the leaf's own field, or nothing if none is kept."""
    return {name: _FINAL + name for name in observation_fields(layout.inputs) if _FINAL + name in layout.records}


def _floats(shapes: Shapes) -> Layout:
    return {name: (shape, _FLOAT) for name, shape in shapes.items()}


def _step_fields(log_keys: int) -> Layout:
    return {
        "valid": ((), _BOOL),  # the environment really took this row's action
        "first": ((), _BOOL),  # memory is reset before this row
        "episode": ((), _LONG),  # the agent's count of episodes, from which their seeds come
        "version": ((), _LONG),  # of the weights that acted
        "reward": ((), _FLOAT),
        "terminated": ((), _BOOL),
        "ended": ((), _BOOL),  # terminated or truncated
        "next_value": ((), _FLOAT),  # the predictor's value of the observation that the step returned
        "episode_return": ((), _DOUBLE),
        "episode_length": ((), _LONG),
        "episode_log": ((log_keys,), np.dtype(f"S{LOG_CELL_BYTES}")),
    }


def _carried_fields(row_fields: Layout, state_size: int) -> Layout:
    """Return what goes from one rollout to the next in each column of a game."""
    return {
        **{OPEN + name: field for name, field in row_fields.items()},
        "state_before": ((state_size,), _FLOAT),  # the state before the open decision
        "total": ((), _DOUBLE),  # the return so far
        "length": ((), _LONG),
        "decisions": ((), _LONG),  # in all episodes; it is the counter of the column's noise
        "player": ((), _LONG),  # the number of the network that plays the column
        "game": ((), _LONG),  # the episode's number
        # The rest belong to the whole game, and are read from its first column.
        "begun": ((), _BOOL),
        "began_in": ((), _LONG),  # the rollout of its reset
        "steps": ((), _LONG),
        "checksum": ((), _LONG),  # of its latest observations
    }
