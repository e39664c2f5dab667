"""Flatland's tree observation, flattened into numbers from 0 to 1."""

from collections.abc import Collection
from math import inf
from typing import Any

import numpy as np
from flatland.envs.observations import Node, TreeObsForRailEnv
from flatland.envs.predictions import ShortestPathPredictorForRailEnv
from flatland.envs.rail_env import RailEnv

from pipeline.envs.flatland.scales import closeness, squashed

OWN_FEATURES = 6
NODE_FEATURES = 13
SHORTEST = 2  # the feature of a node that says whether it is on a shortest way to the target


class _ChosenTrees(TreeObsForRailEnv):  # type: ignore[misc]  # flatland-rl has no type information
    """Flatland's tree observation, built only for the `chosen` trains.

    `get_many` must be given every train to predict conflicts between them, but few of them need a tree.
    """

    chosen: Collection[int] = ()

    def get(self, handle: int = 0) -> Node | None:
        return super().get(handle) if handle in self.chosen else None


class FlatTrees:
    """Builds a train's observation: its own features, then the branches to its left, ahead and to its right.

    Flatland gives each node four children, of which a switch fills two. Below the root only those two are kept, the
    one nearer the target first, so the size doubles with each level where it would quadruple.
    """

    def __init__(self, env: RailEnv, depth: int, prediction_steps: int) -> None:
        self._env = env
        self._depth = depth
        predictor = ShortestPathPredictorForRailEnv(prediction_steps) if prediction_steps else None
        self._trees = _ChosenTrees(depth, predictor)
        self.size = OWN_FEATURES + 3 * _branch_size(depth)

    def reset(self) -> None:
        """Prepare for a new map. Call it whenever the environment has one."""
        self._trees.reset(self._env)

    def observe(self, handles: Collection[int]) -> dict[int, np.ndarray]:
        if not handles:
            return {}
        self._trees.chosen = handles
        roots = self._trees.get_many(self._env.get_agent_handles())
        return {handle: self._flatten(handle, roots[handle]) for handle in handles}

    def _flatten(self, handle: int, root: Node) -> np.ndarray:
        env = self._env
        train = self._env.agents[handle]
        distance = root.dist_min_to_target
        steps_needed = distance / float(train.speed_counter.max_speed)
        values = [
            float(train.state.is_on_map_state()),
            float(root.speed_min_fractional),
            squashed(root.num_agents_malfunctioning),
            closeness(distance),
            squashed(train.latest_arrival - env._elapsed_steps - steps_needed),
            squashed(env._max_episode_steps - env._elapsed_steps - steps_needed),
        ]
        for side in "LFR":
            values += _branch(root.childs[side], self._depth, distance)
        return np.array(values, np.float32)


def _branch_size(depth: int) -> int:
    return NODE_FEATURES * (2**depth - 1)


def _branch(node: Any, depth: int, shortest: float) -> list[float]:
    """Return the features of a node and its descendants, or zeros if there is no such branch."""
    if not isinstance(node, Node):
        return [0.0] * _branch_size(depth)
    values = _features(node, shortest)
    if depth > 1:
        children = sorted((child for child in node.childs.values() if isinstance(child, Node)), key=_distance_through)
        for child in [*children, None, None][:2]:
            values += _branch(child, depth - 1, shortest)
    return values


def _features(node: Node, shortest: float) -> list[float]:
    way = _distance_through(node)
    return [
        1.0,  # there is such a branch
        closeness(way - shortest if way < inf else inf),
        float(way <= shortest < inf),
        closeness(node.dist_own_target_encountered),
        closeness(node.dist_other_target_encountered),
        closeness(node.dist_other_agent_encountered),
        closeness(node.dist_potential_conflict),
        closeness(node.dist_unusable_switch),
        closeness(node.dist_to_next_branch),
        min(node.num_agents_same_direction, 1),
        min(node.num_agents_opposite_direction, 1),
        squashed(node.num_agents_malfunctioning),
        1.0 - float(node.speed_min_fractional),
    ]


def _distance_through(node: Node) -> float:
    """Return the number of cells from the train to its target, by way of this node."""
    return node.dist_to_next_branch + node.dist_min_to_target
