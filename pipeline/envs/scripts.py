"""`env.scripts`: agents that a user's function plays. To everything outside the game, they are part of it."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pipeline.envs.roles import Roles, role_by_name
from pipeline.errors import ConfigError, did_you_mean
from pipeline.imports import check_arguments, import_callable

Script = Callable[..., Any]

_OFFERED = "action_mask", "agent", "env", "rng"  # a script gets those that it has a parameter for
_MOST_STEPS_ALONE = 100_000


def import_scripts(paths: Mapping[str, str | None]) -> dict[str, Script]:
    scripts = {str(key): import_callable(path, f"env.scripts.{key}") for key, path in paths.items() if path}
    for key, script in scripts.items():
        check_arguments(script, dict.fromkeys(_wanted_by(script)), f"env.scripts.{key}", positional=1)
    return scripts


def _wanted_by(script: Script) -> list[str]:
    return [name for name in list(inspect.signature(script).parameters)[1:] if name in _OFFERED]


class ScriptedAgents:
    """Chooses the actions of one game's scripted agents. Snapshots store its attributes by name."""

    def __init__(self, scripts: Mapping[str, Script], roles: Roles) -> None:
        """Each key of `scripts` is the name of a role or of an agent."""
        labels = {agent: (role or role_by_name(agent), str(agent)) for role, own in roles.items() for agent in own}
        known = list(dict.fromkeys(label for pair in labels.values() for label in pair))
        for key in scripts:
            if key not in known:
                hint = did_you_mean(key, known) or f" Use one of {', '.join(known)}."
                raise ConfigError(f"env.scripts.{key} is set, but the game has no such role or agent.{hint}")
        self.scripts = {
            agent: (scripts[label], _wanted_by(scripts[label]))
            for agent, pair in labels.items()
            for label in pair
            if label in scripts
        }
        if len(self.scripts) == len(labels):
            raise ConfigError("env.scripts plays every agent, which leaves none for a policy. Take a script out.")
        self.actions: dict[Any, Any] = {}  # for the next step
        self._steps_alone = 0  # since a policy's agent last acted, in any episode
        self._rng = np.random.default_rng()

    def begin_episode(self, seed: int | None) -> None:
        # The 1 keeps the stream apart from the one that the environment may make of the same seed.
        self._rng = np.random.default_rng(None if seed is None else [seed, 1])

    def play(self, turn: Any, env: Any) -> None:
        """Choose the actions of those that act in a `Turn`, and take all scripted agents out of it."""
        self.actions = {}
        for agent, (script, wanted) in self.scripts.items():
            if agent in turn["acting"]:
                offered = {"action_mask": turn["masks"][agent], "agent": agent, "env": env, "rng": self._rng}
                self.actions[agent] = script(turn["acting"][agent], **{name: offered[name] for name in wanted})
                if self.actions[agent] is None:
                    raise ConfigError(f"env.scripts: the script of {agent} returned None. Have it return an action.")
            for key in ("acting", "masks", "rewards", "training_rewards", "ended"):
                turn[key].pop(agent, None)
        turn["truncated"] = [agent for agent in turn["truncated"] if agent not in self.scripts]
        self._steps_alone = 0 if turn["acting"] else self._steps_alone + 1
        if self._steps_alone > _MOST_STEPS_ALONE:
            raise ConfigError(
                f"Only the agents of env.scripts, {', '.join(map(str, self.scripts))}, have acted for "
                f"{_MOST_STEPS_ALONE:,} steps, so there is nothing to learn from. Take a script out."
            )
