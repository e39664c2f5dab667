"""No request is lost, doubled or answered to the wrong agent, however agents, workers and batches are laid out.

The weights are frozen, so each agent's whole history can be acted again, alone, and must come out the same.
"""

import copy
from collections import defaultdict
from itertools import count, islice
from typing import NamedTuple

import pytest
import torch

from pipeline.envs.seeding import AgentRandomness
from pipeline.models.actor_critic import Prediction
from tests.support.ledger import SCALE, Ledger, episode_length, receipt
from tests.support.running import OnStep, episodes_of, metrics_of, train_in_processes

SEED = 5
FROZEN = [
    f"seed={SEED}",
    "algo.lr=0",
    "model.lstm=[8,8]",
    "model.normalize_observations=false",
    "model.normalize_returns=false",
    "topology.envs_per_actor=null",
]
FIELDS = ["valid", "action", "log_prob", "value", "reward", "ended", "next_value"]


class Layout(NamedTuple):
    agents: int
    overrides: str
    max_batch: int = 1024


LAYOUTS = {
    # Actors of 6, 6 and 5 agents: groups of 3, 3, 3, 3, 3 and 2, or more of them under the lower max_batch.
    "3 actors, 2 predictors": Layout(17, "topology.actors=3 topology.predictors=2 total_steps=6000", max_batch=5),
    "2 actors, 3 predictors": Layout(11, "topology.actors=2 topology.predictors=3 total_steps=3000", max_batch=2),
    "1 agent, a big batch": Layout(1, "topology.inline=true algo.batch_size=256 total_steps=700"),
    "7 agents": Layout(7, "topology.inline=true total_steps=700"),
    "100 agents, one sequence a batch": Layout(100, "topology.inline=true algo.batch_size=8 total_steps=1700"),
    "rollouts of one step": Layout(3, "topology.inline=true algo.rollout=1 algo.batch_size=2 total_steps=100"),
}


class Audit(NamedTuple):
    layout: Layout
    result: object
    histories: dict  # by agent: each field over all of its rows, in the order in which the learner got them
    replays: dict  # by agent: a Prediction over the same rows


def counters(history):
    return (history["observation"][:, :3] * SCALE).long()


def histories_of(batches):
    pieces = defaultdict(list)
    for batch in batches:
        rows = {"observation": batch.observations[0], **{name: getattr(batch, name) for name in FIELDS}}
        for column in range(batch.valid.shape[1]):
            piece = {name: values[:, column] for name, values in rows.items()}
            pieces[int(counters(piece)[0, 0])].append(piece)
    return {agent: {name: torch.cat([p[name] for p in own]) for name in own[0]} for agent, own in pieces.items()}


@torch.no_grad()
def replay(model, agent, history):
    noise = torch.from_numpy(AgentRandomness(SEED, range(agent, agent + 1)).noise(0, len(history["valid"]), 2))
    blank, outputs = torch.zeros(1, model.state_size), []
    for observation, step, draw in zip(history["observation"], counters(history)[:, 2], noise, strict=True):
        outputs.append(model([observation[None]], outputs[-1].state if step else blank, None, draw))
    return Prediction(*map(torch.cat, zip(*outputs, strict=True)))


def script(agent):
    """What an agent sees, the final observations included."""
    for episode in count():
        for step in range(episode_length(agent, episode) + 1):
            yield [agent, episode, step]


@pytest.fixture(scope="module", params=LAYOUTS.values(), ids=LAYOUTS)
def audit(request, tmp_path_factory):
    layout = request.param
    batches = OnStep(lambda callback: copy.deepcopy(callback.locals["batch"]))
    result = train_in_processes(
        Ledger,
        *FROZEN,
        *layout.overrides.split(),
        f"env.num_envs={layout.agents}",
        f"topology.max_batch={layout.max_batch}",
        f"+env.kwargs.longest_sleep={0 if 'inline' in layout.overrides else 0.004}",
        callbacks=[batches],
        run_dir=tmp_path_factory.mktemp("run"),
    )
    histories = histories_of(batches.seen)
    replays = {agent: replay(batches.agent.model, agent, history) for agent, history in histories.items()}
    return Audit(layout, result, histories, replays)


def test_every_agent_is_trained_on(audit):
    assert sorted(audit.histories) == list(range(audit.layout.agents))


def test_every_row_reaches_the_learner_once_and_in_order(audit):
    for agent, history in audit.histories.items():
        assert counters(history).tolist() == list(islice(script(agent), len(history["valid"])))


def test_only_final_observations_are_not_valid(audit):
    for history in audit.histories.values():
        expected = [step < episode_length(agent, episode) for agent, episode, step in counters(history).tolist()]
        assert history["valid"].tolist() == expected


def test_each_environment_received_the_action_that_the_learner_sees(audit):
    for history in audit.histories.values():
        valid = history["valid"]
        torch.testing.assert_close(history["reward"][valid], receipt(*history["action"][valid].T))


@pytest.mark.parametrize("field", ["action", "log_prob", "value"])
def test_each_answer_is_to_that_agents_own_observation_and_memory(audit, field):
    for agent, history in audit.histories.items():
        valid, expected = history["valid"], getattr(audit.replays[agent], field)
        torch.testing.assert_close(history[field][valid], expected[valid], atol=1e-5, rtol=1e-4)


def test_each_step_bootstraps_from_the_observation_that_it_returned(audit):
    for agent, history in audit.histories.items():
        valid, following = history["valid"][:-1], audit.replays[agent].value[1:]
        torch.testing.assert_close(history["next_value"][:-1][valid], following[valid], atol=1e-5, rtol=1e-4)


def test_the_steps_reported_are_the_valid_rows(audit):
    assert audit.result.steps == sum(int(history["valid"].sum()) for history in audit.histories.values())


def test_each_episode_is_logged_once_under_its_agent(audit):
    rows = episodes_of(audit.result.run_dir)
    for agent, history in audit.histories.items():
        expected = [episode_length(agent, episode) for episode in range(int(history["ended"].sum()))]
        assert sorted(int(row["length"]) for row in rows if int(row["agent"]) == agent) == sorted(expected)


def test_prediction_batches_keep_to_max_batch(audit):
    assert 0 < max(row.get("prediction_batch", 0) for row in metrics_of(audit.result.run_dir)) <= audit.layout.max_batch
