import numpy as np

from pipeline.envs.seeding import AgentRandomness


def test_an_agents_noise_does_not_depend_on_its_group_or_rollout():
    whole = AgentRandomness(7, range(8)).noise(0, 10, 3)
    np.testing.assert_array_equal(AgentRandomness(7, range(3, 5)).noise(4, 2, 3), whole[4:6, 3:5])


def test_noise_is_uniform():
    noise = AgentRandomness(0, range(100)).noise(0, 100, 10)
    np.testing.assert_allclose(np.histogram(noise, 10, (0, 1))[0] / noise.size, 0.1, atol=0.005)


def test_neighbouring_seeds_agents_and_episodes_share_no_environment_seed():
    seeds = [AgentRandomness(run, range(8)).episode_seeds(np.full(8, n)) for run in range(8) for n in range(8)]
    assert len(np.unique(seeds)) == 8**3
