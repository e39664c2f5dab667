"""Playing whole episodes with a policy, and scoring them."""

import itertools
import logging
import statistics
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from pipeline.config.schema import MAX_EPISODE_STEPS
from pipeline.envs.acting import SeatPolicies, policies_by_agent, random_players
from pipeline.envs.faults import Fault, require_new_api
from pipeline.envs.game import names_of, training_reward
from pipeline.envs.generators import global_generators_seeded
from pipeline.envs.group import read_numbers, require_usable_rewards
from pipeline.envs.masks import find_mask_source, mask_fetcher
from pipeline.envs.probe import checked_reset, spaces_by_agent
from pipeline.errors import EnvError
from pipeline.policy import Decision, Policy
from pipeline.runs.restore import require_spaces
from pipeline.trajectories.snapshot import AgentState

log = logging.getLogger(__name__)

_CUT_OFF_MESSAGE = "The episode with seed %d was cut off after %d steps, the limit that %s sets."


@dataclass
class Scores:
    """The results of an evaluation, with one entry per episode. With several roles, these are the first's."""

    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    successes: list[bool | None] = field(default_factory=list)  # the final info's is_success
    roles: dict[str, "Scores"] = field(default_factory=dict)  # if there are several

    def summary(self) -> dict[str, Any]:
        by_role = {role: scores.summary() for role, scores in self.roles.items()}
        return {
            "episodes": len(self.returns),
            "mean_return": float(np.mean(self.returns)),
            "std_return": float(np.std(self.returns)),
            "returns": self.returns,
            "lengths": self.lengths,
            **({"roles": by_role} if by_role else {}),
        }


class Evaluation:
    """Plays episodes with a policy, or with one for each role, and scores them.

    `on_decision`, if given, is called with the agent (None outside a game), its observation, and the two results of
    `Policy.inspect`.
    """

    def __init__(
        self,
        policy: Policy | Mapping[str | None, Policy],
        sample: bool,
        max_steps: int = MAX_EPISODE_STEPS,
        render: bool = False,
        after_step: Callable[[], None] = lambda: None,
        on_decision: Callable[[Any, Any, Decision, dict[str, np.ndarray]], None] | None = None,
        limit_name: str = "--max-steps",  # how the user sets `max_steps`
    ) -> None:
        self._policies = policy if isinstance(policy, Mapping) else {policy.role: policy}
        self._first = next(iter(self._policies.values()))
        self._sample = sample
        self._max_steps = max_steps
        self._limit_name = limit_name
        self._render = render
        self._after_step = after_step
        self._on_decision = on_decision
        self._seats = SeatPolicies({None: self._first}, sample)  # replaced before each episode's reset

    def agent_state(self, at_start: bool) -> AgentState:
        """Return the policy's memory, for a snapshot. `at_start` changes nothing: the memory is new by the reset."""
        state, sampling = self._seats.memory()
        return AgentState(state, sampling, sum(policy.weights_version for policy in self._policies.values()))

    def run(self, env: gym.Env, name: str, seeds: range) -> Scores:
        """Play one episode for each seed, which seeds the environment, the global generators and the sampling."""
        scores = Scores()
        for seed in seeds:
            scores.returns.append(0.0)
            scores.lengths.append(0)
            for policy in self._policies.values():
                policy.seed(seed)
            self._seats = SeatPolicies(policies_by_agent(self._policies, env), self._sample, self._decide)
            play = self._play_game if self._seats.is_game else self._play
            try:
                with global_generators_seeded(seed):
                    info = play(env, seed, scores)
            except Fault as fault:
                raise EnvError(f"{name}, step {scores.lengths[-1]} with seed {seed}: {fault}") from None
            scores.successes.append(bool(info["is_success"]) if "is_success" in info else None)
        return scores

    def _reset(self, env: gym.Env, seed: int) -> tuple[Any, dict[Any, Any]]:
        """Reset `env`, and then check its spaces, which the reset may have rebuilt."""
        result = checked_reset(env, seed)
        spaces = spaces_by_agent(env)
        for agent, policy in self._seats.policies.items():
            if policy:
                require_spaces((policy.observation_space, policy.action_space), spaces[agent])
        return result

    def _decide(self, agent: Any, observation: Any, state: np.ndarray, mask: Any, reward: float) -> Decision:
        policy = self._seats.policies[agent]
        if self._on_decision is None:
            return policy.act(observation, state, self._sample, mask, reward)
        decision, details = policy.inspect(observation, state, self._sample, mask, reward)
        self._on_decision(agent, observation, decision, details)
        return decision

    def _play(self, env: gym.Env, seed: int, scores: Scores) -> dict[str, Any]:
        """Play one episode into the last entries of `scores`, and return its last info."""
        observation, info = self._reset(env, seed)
        fetch_mask = mask_fetcher(find_mask_source(env, env.observation_space, info), env)
        reward = 0.0
        for _ in range(self._max_steps):
            action = self._seats.act(observation, fetch_mask(observation, info), reward)
            scores.lengths[-1] += 1
            result = env.step(action)
            require_new_api(result, "step")
            observation, raw_reward, terminated, truncated, info = result
            rewards = read_numbers([raw_reward], np.float64, "reward")
            require_usable_rewards(rewards)
            scores.returns[-1] += rewards.item()
            reward = training_reward(rewards.item(), info)
            self._after_step()
            if self._render:
                env.render()
            if terminated or truncated:
                return info
        log.warning(_CUT_OFF_MESSAGE, seed, self._max_steps, self._limit_name)
        return info

    def _play_game(self, game: Any, seed: int, scores: Scores) -> dict[str, Any]:
        """Play one game into the last entries of `scores`, and return an info with its `is_success`, if it has one.

        A policy's score is the mean over its agents. A random player takes any other seat.
        """
        names = names_of(game)
        ours = [name for name in names if self._seats.policies[name]]
        if all(self._seats.policies[name] is self._first for name in names):
            ours = self._first.seats_in(names, seed)
        returns = dict.fromkeys(names, 0.0)
        lengths = Counter[Any]()
        successes = []
        turn, infos = self._reset(game, seed)
        players = random_players({name: spaces[1] for name, spaces in spaces_by_agent(game).items()}, seed)
        for step in itertools.count():
            for name, reward in turn["rewards"].items():
                returns[name] += reward
            final_infos = (infos.get(name) or {} for name in turn["ended"] if name in ours)
            successes += [info["is_success"] for info in final_infos if "is_success" in info]
            if turn["over"] or step == self._max_steps:
                break
            actions = self._seats.act_in_turn(turn, ours)
            lengths.update(actions.keys())
            others = {name: players[name].choose(mask) for name, mask in turn["masks"].items() if name not in actions}
            scores.lengths[-1] += 1
            turn, *_, infos = game.step(actions | others)
            self._after_step()
            if self._render:
                game.render()
        if not turn["over"]:
            log.warning(_CUT_OFF_MESSAGE, seed, self._max_steps, self._limit_name)
        results = {}
        for role, policy in self._policies.items():
            own = [name for name in ours if self._seats.policies[name] is policy]
            acted = [name for name in own if name in lengths]
            if own:
                length = round(sum(lengths[name] for name in acted) / max(1, len(acted)))
                results[str(role)] = statistics.fmean(returns[name] for name in acted or own), length
        scores.returns[-1], scores.lengths[-1] = next(iter(results.values()))
        for role, (mean_return, length) in results.items() if len(self._policies) > 1 else ():
            own_scores = scores.roles.setdefault(role, Scores())
            own_scores.returns.append(mean_return)
            own_scores.lengths.append(length)
        return {"is_success": all(successes)} if successes else {}
