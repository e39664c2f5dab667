"""Where a train has a real choice, what it may do there, and what it does everywhere else."""

import numpy as np
from flatland.envs.agent_utils import EnvAgent
from flatland.envs.rail_env import RailEnv
from flatland.envs.step_utils.states import TrainState

from pipeline.envs.flatland.network import Network, Place

ACTIONS = 5
NOTHING, LEFT, FORWARD, RIGHT, STOP = range(ACTIONS)  # Flatland's numbers


def has_choice(env: RailEnv, train: EnvAgent) -> bool:
    """Return whether a train has a decision to make.

    It decides when to depart, which way to take at a switch, and whether to wait in front of a switch or a crossing.
    """
    if train.malfunction_handler.in_malfunction:
        return False
    if train.state == TrainState.READY_TO_DEPART:
        return True
    speed = train.speed_counter
    if not train.state.is_on_map_state() or not speed.is_cell_exit(speed.max_speed):
        return False
    ahead = _cells_ahead(env, train)
    # Plain track has two transitions, one for each direction of travel.
    return len(ahead) > 1 or any(env.rail.get_full_transitions(*cell).bit_count() > 2 for cell in ahead)


def action_mask(env: RailEnv, train: EnvAgent) -> np.ndarray:
    """Return a mask that allows stopping, and one action for each way on. Any other would repeat one of these."""
    position, direction = train.current_configuration or train.initial_configuration
    exits = env.rail.get_transitions((position, direction))
    mask = np.zeros(ACTIONS, np.int8)
    if sum(exits) > 1:
        mask[LEFT : RIGHT + 1] = [exits[(direction + turn) % 4] for turn in (-1, 0, 1)]
    else:
        mask[FORWARD] = 1
    mask[STOP] = 1
    return mask


def action_towards(network: Network, place: Place, way: Place) -> int:
    """Return the allowed action that takes a train from a place to one of the next."""
    if len(network.ways[place]) == 1:
        return FORWARD
    return LEFT + (way[1] - place[1] + 1) % 4


def action_without_choice(env: RailEnv, train: EnvAgent) -> int:
    """Return the action of a train that is not asked. On the map it goes forward, which follows a curve too.

    Off the map it does nothing, because forward would make it depart unasked when a breakdown ends.
    """
    if not train.state.is_on_map_state():
        return NOTHING
    # A switch that leads only left and right halts a slow train that goes forward, short of where it would be asked.
    return FORWARD if action_mask(env, train)[FORWARD] else LEFT


def deadlocked(env: RailEnv) -> set[int]:
    """Return the handles of the trains whose every way on is held by another of them. Trains cannot reverse."""
    stuck = {train.current_configuration[0]: train for train in env.agents if train.current_configuration}
    while True:
        free = [cell for cell, train in stuck.items() if not _cells_ahead(env, train) <= stuck.keys()]
        if not free:
            return {train.handle for train in stuck.values()}
        for cell in free:
            del stuck[cell]


def _cells_ahead(env: RailEnv, train: EnvAgent) -> set[tuple[int, int]]:
    return {cell for cell, _ in env.rail.get_successor_configurations(train.current_configuration)}
