"""Building one environment to learn what the rings and the network must hold."""

import inspect
import time
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
from gymnasium.vector import AutoresetMode, VectorEnv

from pipeline.envs.actions import ActionCodec
from pipeline.envs.ale import reloads_rom_when_seeded
from pipeline.envs.cautions import wrapper_cautions
from pipeline.envs.faults import require_new_api, seed_setting_noted
from pipeline.envs.frame_stacks import find_stack_axes
from pipeline.envs.game import Turn, names_of
from pipeline.envs.masks import MaskSource, find_mask_source, observation_has_mask
from pipeline.envs.recipe import Recipe
from pipeline.envs.spaces import leaves_of
from pipeline.envs.unbatch import autoreset_mode
from pipeline.errors import EnvError


@dataclass(frozen=True)
class EnvFacts:
    """What a run needs to know of its environment."""

    observation_space: gym.Space
    action_space: gym.Space
    mask_source: MaskSource | None
    vector: bool
    fixed_size: int | None  # of a vector environment whose factory chooses its size itself
    spare_rows: bool  # a final observation takes a step of its own, and so has a row
    build_seconds: float
    names: tuple[Any, ...] = ()  # a game's possible agents
    frozen_seats: int = 0  # how many of a game's seats are played by networks that are not trained
    cautions: tuple[str, ...] = ()  # warnings for the user
    seed_once: bool = False  # seeding is slow, so only recorded episodes and each environment's first get a seed
    stack_axes: tuple[tuple[int, int], ...] = ()  # the place of each leaf that is a stack of frames, and its axis

    @property
    def trained_seats(self) -> int:
        """The number of agents per environment that are trained on."""
        return len(self.names) - self.frozen_seats if self.names else 1


def probe(recipe: Recipe, seed: int) -> EnvFacts:
    recipe.preload()
    started = time.perf_counter()
    with closing(recipe.build(0)) as env:
        build_seconds = time.perf_counter() - started
        with seed_setting_noted():
            first, info = checked_reset(env, seed % 2**30)
        observation_space, action_space = spaces_of(env)  # some environments rebuild them in `reset`
        leaves_of(observation_space, "observation")
        has_choices = bool(ActionCodec(action_space).choice_counts)
        names = names_of(env)
        if names:
            return EnvFacts(
                observation_space,
                action_space,
                mask_source=_game_mask_source(env, first) if has_choices else None,
                vector=False,
                fixed_size=None,
                spare_rows=False,
                build_seconds=build_seconds,
                names=names,
                stack_axes=find_stack_axes(observation_space, next(iter(first["acting"].values()), None)),
            )
        mask_source = find_mask_source(env, observation_space, info)
        cautions = wrapper_cautions(env, recipe)
        if mask_source and not has_choices:
            cautions.append(
                f"The mask in {mask_source} is ignored, because only discrete actions can be masked. "
                "Declare the action space as Discrete or MultiDiscrete, and not as a Box."
            )
        return EnvFacts(
            observation_space,
            action_space,
            mask_source=mask_source if has_choices else None,
            vector=isinstance(env, VectorEnv),
            fixed_size=env.num_envs if isinstance(env, VectorEnv) and not recipe.sized else None,
            spare_rows=not isinstance(env, VectorEnv) or autoreset_mode(env) is AutoresetMode.NEXT_STEP,
            build_seconds=build_seconds,
            cautions=tuple(cautions),
            seed_once=reloads_rom_when_seeded(env) and recipe.seeds is None,
            stack_axes=find_stack_axes(observation_space, first),
        )


def _game_mask_source(game: Any, turn: Turn) -> MaskSource | None:
    while not (turn["acting"] or turn["over"]):
        turn, *_ = game.step({})
    if observation_has_mask(game.observation_space):
        return MaskSource.OBSERVATION
    return MaskSource.INFO if any(mask is not None for mask in turn["masks"].values()) else None


def spaces_of(env: gym.Env | VectorEnv) -> tuple[gym.Space, gym.Space]:
    """Return one agent's observation space and action space."""
    prefix = "single_" if isinstance(env, VectorEnv) else ""
    names = f"{prefix}observation_space", f"{prefix}action_space"
    for name in names:
        if getattr(env, name, None) is None:
            raise EnvError(f"{type(env.unwrapped).__name__} has no {name}. Set it in __init__, or in reset.")
    return getattr(env, names[0]), getattr(env, names[1])


def checked_reset(env: gym.Env | VectorEnv, seed: int) -> tuple[Any, dict[str, Any]]:
    try:
        inspect.signature(env.unwrapped.reset).bind(seed=seed)
    except TypeError:
        raise EnvError(
            f"{type(env.unwrapped).__name__}.reset() takes no seed, as in the old Gym API. Update it to "
            "Gymnasium's reset(self, *, seed=None, options=None), or wrap it with shimmy."
        ) from None
    result = env.reset(seed=seed)
    require_new_api(result, "reset")
    return result
