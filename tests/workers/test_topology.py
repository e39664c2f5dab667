from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st

from pipeline import ConfigError
from pipeline.algorithms.r2d2 import R2D2
from pipeline.config.schema import AlgoConfig, Config, EnvConfig, ModelConfig, TopologyConfig
from pipeline.envs.probe import EnvFacts
from pipeline.topology.placement import chosen_device
from pipeline.topology.planning import OnGpu, lag_warning, plan_topology
from tests.support.toys import UNIT

PICTURE = Box(0, 255, (84, 84, 3), np.uint8)


def plan(cpus, space=UNIT, on_gpu=False, num_envs=None, fixed_size=None, build_seconds=0.001, sequences=32, **asked):
    config = Config(
        env=EnvConfig(num_envs=num_envs),
        algo=AlgoConfig(rollout=8, batch_size=8 * sequences, minibatches=1),
        topology=TopologyConfig(**asked),
    )
    facts = EnvFacts(space, Discrete(2), None, fixed_size is not None, fixed_size, True, build_seconds)
    return plan_topology(config, facts, cpus, on_gpu if isinstance(on_gpu, OnGpu) else OnGpu(on_gpu, on_gpu))


def groups_of(topology):
    return [group for own in topology.groups for group in own]


machines = {
    "cpus": st.integers(1, 256),
    "space": st.sampled_from([UNIT, PICTURE]),
    "on_gpu": st.booleans(),
    "num_envs": st.none() | st.integers(1, 500),
    "build_seconds": st.sampled_from([0.0, 0.01, 20.0]),
    "max_batch": st.none() | st.integers(1, 64),
}
topologies = st.builds(plan, **machines)


@given(topologies)
def test_every_agent_is_in_exactly_one_group(topology):
    assert [agent for group in groups_of(topology) for agent in group] == list(range(topology.agents))


@given(topologies)
def test_every_group_has_agents_and_fits_one_forward_pass(topology):
    assert all(1 <= len(group) <= topology.max_batch for group in groups_of(topology))


@given(topologies)
def test_every_predictor_has_a_group(topology):
    assert 1 <= topology.predictors <= len(groups_of(topology))


@given(
    st.builds(plan, **machines | {"cpus": st.integers(4, 64)}) | st.builds(plan, **machines | {"on_gpu": st.just(True)})
)
def test_an_actor_has_several_groups_where_a_prediction_can_run_beside_it(topology):
    assert all(len(own) > 1 or len(own[0]) == 1 for own in topology.groups)


@pytest.mark.parametrize(("asked", "groups"), [({}, 1), ({"actors": 1}, 2), ({"actors": 8}, 2), ({"predictors": 2}, 2)])
def test_an_actor_has_one_group_where_the_actors_fill_a_small_machine(asked, groups):
    assert {len(own) for own in plan(2, **asked).groups} == {groups}


@given(st.integers(1, 300), st.integers(1, 300))
def test_the_rings_hold_a_round_beside_a_partly_used_rollout(agents, sequences):
    topology = plan(2, num_envs=agents, sequences=sequences)
    assert (topology.rollouts_per_ring - 1) * agents >= sequences


@pytest.mark.parametrize("on_gpu", [False, True])
@pytest.mark.parametrize("space", [UNIT, PICTURE], ids=["vector", "picture"])
@pytest.mark.parametrize("cpus", [8, 32, 128])
def test_a_large_job_uses_its_cpus_and_no_more(cpus, space, on_gpu):
    topology = plan(cpus, space, on_gpu)
    assert cpus / 2 < topology.actors + topology.predictors + topology.learner_threads <= cpus


@given(st.integers(1, 256), st.integers(1, 500))
def test_the_number_of_cpus_never_changes_num_envs(cpus, num_envs):
    assert plan(cpus, num_envs=num_envs).agents == num_envs


def test_what_the_user_sets_is_kept():
    topology = plan(2, num_envs=64, actors=5, envs_per_actor=7, predictors=3, max_batch=2, learner_threads=4)
    kept = topology.actors, topology.agents, topology.predictors, topology.max_batch, topology.learner_threads
    assert kept == (5, 35, 3, 2, 4)


def test_environments_that_are_slow_to_build_are_few():
    assert plan(8, build_seconds=20).agents <= 8


def test_a_vector_environment_of_a_fixed_size_is_one_group():
    assert {len(group) for group in groups_of(plan(8, fixed_size=12))} == {12}


@pytest.mark.parametrize(
    ("asked", "named"),
    [
        ({"actors": 1, "envs_per_actor": 2, "predictors": 3}, "topology.predictors=3"),
        ({"actors": 5, "num_envs": 4}, "topology.actors=5"),
        ({"fixed_size": 4, "envs_per_actor": 6}, "topology.envs_per_actor=6"),
        ({"fixed_size": 4, "max_batch": 3}, "topology.max_batch=3"),
    ],
)
def test_a_topology_that_cannot_be_built_is_refused_by_name(asked, named):
    with pytest.raises(ConfigError, match=named):
        plan(8, **asked)


def test_the_predictor_and_the_learner_are_each_sized_for_their_own_device():
    cpu_predictor, cpu_learner = (plan(16, PICTURE, OnGpu(learner, not learner)) for learner in (True, False))
    assert (cpu_predictor.predictors, cpu_predictor.learner_threads, cpu_predictor.actors) == (4, 1, 11)
    assert (cpu_learner.predictors, cpu_learner.learner_threads, cpu_learner.actors) == (1, 8, 7)


@pytest.mark.parametrize("space", [UNIT, PICTURE], ids=["vector", "picture"])
def test_a_predictor_on_a_gpu_gets_large_groups_within_the_limit_on_lag(space):
    assert min(map(len, groups_of(plan(16, space, on_gpu=True)))) >= 16
    assert plan(16, space, on_gpu=True, sequences=4).agents == 4 * 32


@pytest.mark.parametrize(
    ("space", "model", "ranks", "earlier", "device"),
    [
        (UNIT, {}, 1, {}, "cpu"),
        (UNIT, {"hidden": [512, 512]}, 1, {}, "auto"),
        (Discrete(5000), {}, 1, {}, "auto"),
        (UNIT, {"lstm": [64]}, 1, {}, "auto"),
        (PICTURE, {}, 1, {}, "auto"),
        (UNIT, {}, 2, {}, "auto"),
        (UNIT, {}, 1, {"steps": 1}, "auto"),
        (UNIT, {}, 1, {"sizes": {"device": "cpu"}}, "cpu"),
    ],
)
def test_auto_keeps_a_small_mlp_on_the_cpu_and_a_resumed_run_where_it_was(space, model, ranks, earlier, device):
    facts = EnvFacts(space, Discrete(2), None, False, None, True, 0.0)
    assert chosen_device(Config(model=ModelConfig(**model)), facts, ranks, earlier) == device


class OwnR2D2(R2D2):
    pass


@pytest.mark.parametrize(
    ("target", "replays"),
    [
        (None, False),
        ("pipeline.algorithms.on_policy:OnPolicy", False),
        ("pipeline.algorithms.sac.SAC", True),
        ("pipeline.algorithms.sac:SAC", True),
        (f"{__name__}:OwnR2D2", True),
    ],
)
def test_any_algorithm_with_replay_gets_more_threads_and_no_warning_of_lag(target, replays):
    config = Config(env=EnvConfig(num_envs=4096), algo=AlgoConfig(_target_=target))
    topology = plan_topology(config, EnvFacts(UNIT, Discrete(2), None, False, None, True, 0.0), 16, OnGpu(False, False))
    assert (topology.learner_threads, lag_warning(config, topology) is None) == (8 if replays else 4, replays)


@pytest.mark.parametrize(("own", "warns"), [({}, False), ({"algo": {"epochs": 64}}, True)])
@pytest.mark.parametrize("frozen", [False, True])
def test_the_warning_of_lag_follows_each_trained_roles_own_settings(own, warns, frozen):
    config = Config(algo=AlgoConfig(rollout=8, batch_size=256, epochs=1), policies={"prey": own | {"frozen": frozen}})
    topology = replace(plan(2, num_envs=256), seats=((1, 0), (1, 0)))
    warning = lag_warning(config, topology, ["hunter", "prey"])
    assert ("policies.prey.algo.batch_size=" in (warning or "")) == (warns and not frozen)
