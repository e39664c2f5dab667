"""Playing whole episodes with a policy, and scoring them."""

import itertools
import logging
import statistics
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from pipeline.envs.actions import ActionCodec
from pipeline.envs.faults import Fault, require_new_api
from pipeline.envs.game import learners_seat, names_of
from pipeline.envs.group import read_numbers, require_usable_rewards
from pipeline.envs.masks import find_mask_source, mask_fetcher
from pipeline.envs.probe import checked_reset, spaces_of
from pipeline.envs.troupe import RandomPlayer, Troupe
from pipeline.errors import EnvError
from pipeline.policy import Decision, Policy
from pipeline.runs.restore import require_spaces
from pipeline.trajectories.snapshot import AgentState

log = logging.getLogger(__name__)

_CUT_OFF = "The episode with seed %d was cut off after %d steps."
MAX_EPISODE_STEPS = 100_000  # a greedy policy can loop for ever where there is no time limit


@dataclass
class Scores:
    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    successes: list[bool | None] = field(default_factory=list)  # the final info's is_success

    def summary(self) -> dict[str, Any]:
        return {
            "episodes": len(self.returns),
            "mean_return": float(np.mean(self.returns)),
            "std_return": float(np.std(self.returns)),
            "returns": self.returns,
            "lengths": self.lengths,
        }


class Evaluation:
    """A policy on one environment."""

    def __init__(
        self,
        policy: Policy,
        sample: bool,
        max_steps: int = MAX_EPISODE_STEPS,
        render: bool = False,
        after_step: Callable[[], None] = lambda: None,
        on_decision: Callable[[Any, Any, Decision, dict[str, np.ndarray]], None] | None = None,
    ) -> None:
        """`on_decision` gets the agent (None outside a game), its observation, and what `Policy.inspect` gave."""
        self._policy, self._sample, self._max_steps, self._render = policy, sample, max_steps, render
        self._after_step, self._on_decision = after_step, on_decision
        self._state: np.ndarray | None = None
        self._troupe: Troupe | None = None

    def agent_state(self, at_start: bool) -> AgentState:
        """For episode callbacks."""
        policy = self._policy
        if self._troupe:
            return AgentState(self._troupe.state.copy(), list(self._troupe.sampling), policy.weights_version)
        fresh = np.zeros(policy.state_size, np.float32)
        return AgentState(
            fresh if at_start or self._state is None else self._state, policy.sampling, policy.weights_version
        )

    def run(self, env: gym.Env, name: str, seeds: range) -> Scores:
        """One episode per seed, which serves the environment and the sampling."""
        require_spaces((self._policy.observation_space, self._policy.action_space), spaces_of(env))
        scores = Scores()
        for seed in seeds:
            scores.returns.append(0.0)
            scores.lengths.append(0)
            try:
                info = (self._play_game if names_of(env) else self._play)(env, seed, scores)
            except Fault as fault:
                raise EnvError(f"{name}, step {scores.lengths[-1]} with seed {seed}: {fault}") from None
            scores.successes.append(bool(info["is_success"]) if "is_success" in info else None)
        return scores

    def _decide(self, agent: Any, observation: Any, state: np.ndarray | None, mask: Any, reward: float) -> Decision:
        if self._on_decision is None:
            return self._policy.act(observation, state, self._sample, mask, reward)
        decision, details = self._policy.inspect(observation, state, self._sample, mask, reward)
        self._on_decision(agent, observation, decision, details)
        return decision

    def _play(self, env: gym.Env, seed: int, scores: Scores) -> dict[str, Any]:
        """Gives the last info."""
        self._policy.seed(seed)
        observation, info = checked_reset(env, seed)
        fetch_mask = mask_fetcher(find_mask_source(env, env.observation_space, info), env)
        self._state, reward = None, 0.0
        for _ in range(self._max_steps):
            mask = fetch_mask(observation, info)
            action, _, self._state = self._decide(None, observation, self._state, mask, reward)
            scores.lengths[-1] += 1
            require_new_api(result := env.step(action), "step")
            observation, raw_reward, terminated, truncated, info = result
            require_usable_rewards(rewards := read_numbers([raw_reward], np.float64, "reward"))
            scores.returns[-1] += (reward := rewards.item())
            self._after_step()
            if self._render:
                env.render()
            if terminated or truncated:
                return info
        log.warning(_CUT_OFF, seed, self._max_steps)
        return info

    def _play_game(self, game: Any, seed: int, scores: Scores) -> dict[str, Any]:
        """Scores the mean of the policy's agents. After self-play it has one seat, and a random player the other."""
        self._policy.seed(seed)
        names, chance = names_of(game), RandomPlayer(ActionCodec(game.action_space), seed)
        ours = [names[learners_seat(seed)]] if self._policy.from_selfplay and len(names) == 2 else names
        self._troupe = troupe = Troupe(self._policy, names, self._sample, self._decide)
        returns, lengths, successes = dict.fromkeys(names, 0.0), Counter[Any](), []
        turn, infos = game.reset(seed=seed)
        for step in itertools.count():
            for name, reward in turn["rewards"].items():
                returns[name] += reward
            finals = (infos.get(name) or {} for name in turn["ended"] if name in ours)
            successes += [info["is_success"] for info in finals if "is_success" in info]
            if turn["over"] or step == self._max_steps:
                break
            actions = troupe.choose(turn, ours)
            lengths.update(actions.keys())
            others = {name: chance.choose(mask) for name, mask in turn["masks"].items() if name not in actions}
            scores.lengths[-1] += 1
            turn, *_, infos = game.step(actions | others)
            self._after_step()
            if self._render:
                game.render()
        if not turn["over"]:
            log.warning(_CUT_OFF, seed, self._max_steps)
        scores.returns[-1] = statistics.fmean(returns[name] for name in lengths or ours)
        scores.lengths[-1] = round(lengths.total() / max(1, len(lengths)))
        return {"is_success": all(successes)} if successes else {}
