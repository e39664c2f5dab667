"""Leaving a recorded episode at one of its steps, with other actions or another policy."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

import gymnasium as gym

from pipeline.envs.acting import SeatPolicies, policies_by_agent
from pipeline.envs.probe import spaces_by_agent
from pipeline.envs.spaces import same_layout
from pipeline.errors import ConfigError
from pipeline.files import write_atomically
from pipeline.trajectories.record import Record
from pipeline.trajectories.replay import Player, open_near, require_step
from pipeline.trajectories.snapshot import AgentState


def write_fork(
    record: Record,
    fork: Record,
    step: int,
    actions: Iterator[Any],
    *,
    policy: Any,
    sample: bool,
    rebuild_memory: bool,
    max_steps: int,
) -> None:
    """Save as `fork` the episode `record` up to `step`, then `actions`, then the actions of `policy` unless it is None.

    `policy` may be a mapping with one for each role. Nothing is written unless all of it could be played.
    """
    require_step(record, step)
    # The policy sees the recorded steps from `watch_from` on, to bring its memory up to `step`.
    watch_from = step
    agent = None
    if policy is not None:
        policies = policy if isinstance(policy, Mapping) else {getattr(policy, "role", None): policy}
        state_size = max(each.state_size for each in policies.values())
        watch_from, agent = (0, None) if rebuild_memory else _recorded_memory(record, step, state_size)
    needs_whole_episode = policy is not None and agent is None
    with closing(Player(record) if needs_whole_episode else open_near(record, step)) as player:
        seats = None
        if policy is not None:
            seats = SeatPolicies(policies_by_agent(policies, player.at.env), sample)
            _require_same_spaces(seats.policies, player.at.env)
            if agent is not None:
                seats.restore_memory(agent.state, agent.sampling)
            for watched in range(watch_from, step):
                player.play_to(watched)
                _policy_action(seats, player)
        player.play_to(step)
        _copy_past(record, fork, step)
        _play_on(fork, player, actions, seats, last_step=step + max_steps)
    for at in record.snapshot_steps():
        if at <= step:
            write_atomically(fork.snapshot_path(at), record.snapshot_path(at).read_bytes(), durable=False)
    fork.persist()


def _recorded_memory(record: Record, step: int, state_size: int) -> tuple[int, AgentState | None]:
    """Return the step and the agent of the latest snapshot up to `step`, or (0, None) if it has none of that size."""
    latest = record.latest_snapshot_step(step)
    if latest is None:
        return 0, None
    agent = record.snapshot(latest).agent
    if agent is None or agent.state.shape[-1] != state_size:
        return 0, None
    return latest, agent


def _require_same_spaces(policies: Mapping[Any, Any], env: gym.Env) -> None:
    for agent, spaces in spaces_by_agent(env).items():
        if policies[agent] is None:
            raise ConfigError(f"No policy is given for {agent}. Give one for each role: policy={{ROLE: ...}}.")
        for name, theirs in zip(("observation_space", "action_space"), spaces, strict=True):
            ours = getattr(policies[agent], name)
            if not same_layout(ours, theirs):
                raise ConfigError(
                    f"The policy's {name} is {ours}, and the episode's is {theirs}. "
                    "Use a policy that was trained with the same spaces."
                )


def _policy_action(seats: SeatPolicies, player: Player) -> Any:
    """Show the policy the step that `player` has reached, and return its action."""
    if seats.is_game:
        return seats.act_in_turn(player.at.observation)
    return seats.act(player.at.observation, player.at.action_mask, player.reward)


def _copy_past(record: Record, fork: Record, step: int) -> None:
    fork.seed = record.seed
    fork.agent_id = record.agent_id
    fork.origin = record.origin
    fork.rows = copy.deepcopy(record.rows[: step + 1])
    fork.rows[-1].action = ""
    fork.calls = [(after, call) for after, call in record.calls if after < step]


def _play_on(fork: Record, player: Player, actions: Iterator[Any], seats: SeatPolicies | None, last_step: int) -> None:
    """Add steps to `fork` until its episode ends, it reaches `last_step`, or there is no action left."""
    while not fork.rows[-1].ended and len(fork) < last_step:
        # The policy is asked even when an action is given, so that its memory follows those steps too.
        policy_action = _policy_action(seats, player) if seats else None
        action = next(actions, policy_action)
        if action is None:
            return
        missing = player.agents_without_action(action)
        if missing:
            raise ConfigError(f"{missing} must act at step {len(fork)}, and actions has {action}. Add an action.")
        cell = player.cells.write_action(action)
        fork.rows[-1].action = cell
        # Take the action as a replay will read it, so that a float64 action cannot give another result then.
        fork.rows.append(player.take(player.cells.read_action(cell)))
