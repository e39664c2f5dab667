"""A `RailEnv` behind PettingZoo's parallel interface. A train is asked to act only where it has a choice."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

from pipeline.envs.flatland import choices, railway
from pipeline.envs.flatland.routes import RouteFeatures
from pipeline.envs.flatland.scenario import Scenario
from pipeline.envs.flatland.tree import FlatTrees

ByTrain = dict[str, Any]

_ARRIVAL_REWARD = 1.0
_DEADLOCK_REWARD = -1.0
_STEP_REWARD = -0.01


class Trains:
    """Flatland's trains as the agents of a parallel PettingZoo environment."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 5}
    action_names = ("nothing", "left", "forward", "right", "stop")

    def __init__(self, scenario: Scenario, depth: int, prediction_steps: int, shaped: bool, routes: bool) -> None:
        self._scenario = scenario
        self._shaped = shaped
        self._env = railway.build(scenario)
        self.callback_env = self._env
        self._observers: list[FlatTrees | RouteFeatures] = []
        if depth:
            self._observers.append(FlatTrees(self._env, depth, prediction_steps))
        if routes:
            self._observers.append(RouteFeatures(self._env))
        features = Box(0.0, 1.0, (sum(observer.size for observer in self._observers),), np.float32)
        self._observation_space = Dict(observation=features, action_mask=MultiBinary(choices.ACTIONS))
        self._action_space: Discrete = Discrete(choices.ACTIONS)
        self.possible_agents = [f"train_{handle}" for handle in range(scenario.trains)]
        self.agents: list[str] = []

    @property
    def unwrapped(self) -> Self:
        """The environment itself, which PettingZoo's wrappers ask for."""
        return self

    def observation_space(self, agent: str) -> Dict:
        return self._observation_space

    def action_space(self, agent: str) -> Discrete:
        return self._action_space

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByTrain, ByTrain]:
        railway.reset(self._env, self._scenario, seed)
        self._on_new_map()
        # No train may depart before the first step, so none has a choice.
        return {}, {name: {} for name in self.agents}

    def step(self, actions: Mapping[str, Any]) -> tuple[ByTrain, ByTrain, ByTrain, ByTrain, ByTrain]:
        env = self._env
        running = self._running()
        moves = {
            train.handle: int(actions[name]) if name in actions else choices.action_without_choice(env, train)
            for name, train in running.items()
        }
        _, earned, dones, _ = env.step(moves)
        stuck = choices.deadlocked(env)
        rewards = {}
        terminated = {}
        truncated = {}
        observing = []
        infos: ByTrain = {}
        for name, train in running.items():
            over = dones[train.handle]
            arrived = train.arrival_time is not None
            is_stuck = train.handle in stuck
            rewards[name] = float(earned[train.handle])
            # More time would not help a deadlocked train, so it has no value to bootstrap from.
            terminated[name] = arrived or (over and is_stuck)
            truncated[name] = over and not terminated[name]
            infos[name] = {"arrived": int(arrived), "is_success": arrived, "deadlocked": int(is_stuck)} if over else {}
            if self._shaped:
                infos[name]["training_reward"] = self._training_reward(train, over and is_stuck)
            if truncated[name] or (not over and not is_stuck and choices.has_choice(env, train)):
                observing.append(train.handle)
        self.agents = list(self._running())
        return self._observe(observing), rewards, terminated, truncated, infos

    def render(self) -> np.ndarray:
        """Return a picture of the map and its trains, as [height, width, 3] uint8."""
        from pipeline.envs.flatland.drawing import draw  # only drawing needs Pillow

        return draw(self._env)

    def close(self) -> None:
        """Do nothing, as a `RailEnv` holds nothing to release."""

    def replay_checks(self) -> dict[str, Any]:
        """Return each train's row, column and direction, or None for a train that is off the map."""
        places = (train.current_configuration for train in self._env.agents)
        return {
            f"position of {name}": place and [*place[0], int(place[1])]
            for name, place in zip(self.possible_agents, places, strict=True)
        }

    def snapshot_state(self) -> dict[str, Any]:
        return railway.save(self._env)

    def restore_snapshot_state(self, state: dict[str, Any]) -> None:
        railway.load(self._env, state)
        self._on_new_map()

    def snapshot_extras(self) -> dict[str, Any]:
        """Return the keys that `RailEnvPersister` looks for at the top of a snapshot's file."""
        return railway.save(self._env)

    def _on_new_map(self) -> None:
        for observer in self._observers:
            observer.reset()
        self.agents = list(self._running())

    def _running(self) -> ByTrain:
        """Return the trains whose episodes have not ended, by name."""
        env = self._env
        return {self.possible_agents[train.handle]: train for train in env.agents if not env.dones[train.handle]}

    def _observe(self, handles: Collection[int]) -> ByTrain:
        env = self._env
        parts = [observer.observe(handles) for observer in self._observers]
        return {
            self.possible_agents[handle]: {
                "observation": np.concatenate([part[handle] for part in parts]),
                "action_mask": choices.action_mask(env, env.agents[handle]),
            }
            for handle in handles
        }

    def _training_reward(self, train: Any, ends_deadlocked: bool) -> float:
        """Return a train's shaped reward for this step.

        Flatland's own reward comes only once, and is 0 for any train that is on time.
        """
        if train.arrival_time is not None:
            return _ARRIVAL_REWARD
        if ends_deadlocked:
            return _DEADLOCK_REWARD
        return _STEP_REWARD if self._env._elapsed_steps > train.earliest_departure else 0.0
