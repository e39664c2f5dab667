import gymnasium as gym
import pytest
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from pipeline import EnvError
from pipeline.config.schema import EnvConfig
from pipeline.envs.probe import probe
from pipeline.envs.recipe import Recipe
from tests.support.running import train_inline
from tests.support.toys import Paid

REWARD = "{_target_: gymnasium.wrappers.NormalizeReward}"
OBSERVATION = "{_target_: gymnasium.wrappers.NormalizeObservation}"


def test_normalising_wrappers_are_named_at_the_start_with_the_settings_to_use():
    log = (
        train_inline(Paid, f"env.wrappers=[{REWARD},{OBSERVATION}]", "total_steps=1").run_dir / "train.log"
    ).read_text()
    before_training = log.partition("Training Paid")[0]
    for said in ("NormalizeReward", "model.normalize_returns", "NormalizeObservation", "model.normalize_observations"):
        assert said in before_training


@pytest.mark.parametrize(
    ("factory", "said"),
    [
        (lambda: SyncVectorEnv([lambda: NormalizeObservation(Paid())]), "model.normalize_observations"),
        (lambda: gym.wrappers.vector.NormalizeReward(SyncVectorEnv([Paid])), "model.normalize_returns"),
        (lambda: gym.wrappers.ClipReward(Paid(), -1, 1), "algo.reward_clip"),
    ],
)
def test_such_a_wrapper_is_found_inside_a_factory(factory, said):
    [caution] = probe(Recipe.from_config(EnvConfig(), factory), 0).cautions
    assert said in caution


def test_a_deterministic_run_blames_the_wrapper_and_not_the_environment():
    with pytest.raises(EnvError, match="NormalizeReward") as refusal:
        train_inline(lambda: NormalizeReward(Paid()), "deterministic=true")
    assert "np_random" not in str(refusal.value)


def test_a_mask_that_cannot_hold_is_warned_of():
    class Boxed(Paid):
        action_space = gym.spaces.Box(0, 2, (), int)

        def reset(self, *, seed=None, options=None):
            return super().reset(seed=seed)[0], {"action_mask": [True, False, True]}

    [caution] = probe(Recipe.from_config(EnvConfig(), Boxed), 0).cautions
    assert "info['action_mask'] is ignored" in caution
