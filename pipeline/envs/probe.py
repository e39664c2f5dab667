"""Building one environment to learn what the rings and the network must hold."""

import inspect
import time
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
from gymnasium.vector import AutoresetMode, VectorEnv

from pipeline.envs.acting import random_players
from pipeline.envs.actions import ActionCodec
from pipeline.envs.ale import reloads_rom_when_seeded
from pipeline.envs.cautions import wrapper_cautions
from pipeline.envs.central import CentralInput, find_central_input
from pipeline.envs.faults import require_new_api, seed_setting_noted
from pipeline.envs.frame_stacks import find_stack_axes
from pipeline.envs.game import Turn, names_of
from pipeline.envs.images import has_large_images
from pipeline.envs.masks import MaskSource, find_mask_source, observation_has_mask
from pipeline.envs.pettingzoo import ParallelGame
from pipeline.envs.recipe import Recipe
from pipeline.envs.spaces import leaves_of
from pipeline.envs.unbatch import autoreset_mode
from pipeline.errors import EnvError

_MOST_STEPS_TO_SEE_ROLES = 1000


@dataclass(frozen=True)
class EnvFacts:
    """What a run needs to know of its environment, or of one role of a game."""

    observation_space: gym.Space
    action_space: gym.Space
    mask_source: MaskSource | None
    vector: bool
    fixed_size: int | None  # of a vector environment whose factory chooses its size itself
    spare_rows: bool  # a final observation takes a step of its own, and so has a row
    build_seconds: float
    names: tuple[Any, ...] = ()  # a game's possible agents
    frozen_seats: int = 0  # columns of a game that are played by networks that are not trained
    cautions: tuple[str, ...] = ()  # warnings for the user
    seed_once: bool = False  # seeding is slow, so only recorded episodes and each environment's first get a seed
    stack_axes: tuple[tuple[int, int], ...] = ()  # the place of each leaf that is a stack of frames, and its axis
    learner_seats: int | None = None  # columns of a game that are trained on, if that is not one for each agent
    role: str | None = None  # the name of the role that these facts are of
    roles: tuple["EnvFacts", ...] = ()  # each role's own. The spaces above are then the first role's
    central: CentralInput | None = None  # of a game
    # How a game's steps fall into rollouts. 1 has no gaps, and a request after every step. It is kept for the
    # deterministic runs that began with it, whose results depend on it.
    game_layout: int = 2

    @property
    def by_role(self) -> tuple["EnvFacts", ...]:
        """The facts of each policy of the run. Without roles there is one, and these are its facts."""
        return self.roles or (self,)

    @property
    def trained_seats(self) -> int:
        """The number of agents per environment that are trained on."""
        if self.roles:
            return sum(role.trained_seats for role in self.roles)
        return self.learner_seats or len(self.names) or 1

    def has_large_images(self, rule: str) -> bool:
        return any(has_large_images(role.observation_space, rule) for role in self.by_role)


def probe(recipe: Recipe, seed: int) -> EnvFacts:
    recipe.preload()
    started = time.perf_counter()
    with closing(recipe.build(0)) as env:
        build_seconds = time.perf_counter() - started
        with seed_setting_noted():
            first, info = checked_reset(env, seed % 2**30)
        observation_space, action_space = spaces_of(env)  # some environments rebuild them in `reset`
        if names_of(env):
            return _game_facts(env, first, build_seconds)
        leaves_of(observation_space, "observation")
        has_choices = bool(ActionCodec(action_space).choice_counts)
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


def _game_facts(game: Any, first: Turn, build_seconds: float) -> EnvFacts:
    turn = first
    while not (turn["acting"] or turn["over"]):
        turn, *_ = game.step({})
    acts_together = type(game) is ParallelGame and turn["acting"].keys() == set(game.env.agents) & set(game.names)
    central = find_central_input(game, acts_together)
    masks = _first_masks(game, turn)
    roles = []
    for role, names in game.roles.items():
        observation_space, action_space = game.spaces_of_agent(names[0])
        leaves_of(observation_space, "observation")
        mask_source = MaskSource.INFO if masks.get(role) else None
        if observation_has_mask(observation_space):
            mask_source = MaskSource.OBSERVATION
        observation = next((first["acting"][name] for name in names if name in first["acting"]), None)
        facts = EnvFacts(
            observation_space,
            action_space,
            mask_source=mask_source if ActionCodec(action_space).choice_counts else None,
            vector=False,
            fixed_size=None,
            spare_rows=False,
            build_seconds=build_seconds,
            names=names,
            stack_axes=find_stack_axes(observation_space, observation),
            role=role,
            central=central,
        )
        roles.append(facts)
    if None in game.roles:
        return roles[0]
    return replace(roles[0], names=game.names, role=None, roles=tuple(roles))


def _first_masks(game: Any, turn: Turn) -> dict[str | None, bool]:
    """Play at random until every role has had a turn, and return whether each was given a mask in its first.

    A role that does not act soon enough is taken to be like the others.
    """
    players = random_players({name: game.spaces_of_agent(name)[1] for name in game.names}, 0)
    found: dict[str | None, bool] = {}
    for step in range(_MOST_STEPS_TO_SEE_ROLES):
        for role, names in game.roles.items():
            masks = [turn["masks"][name] for name in names if name in turn["masks"]]
            if masks:
                found.setdefault(role, any(mask is not None for mask in masks))
        if len(found) == len(game.roles):
            break
        actions = {name: players[name].choose(mask) for name, mask in turn["masks"].items()}
        turn, *_ = game.reset(seed=step) if turn["over"] else game.step(actions)
    return dict.fromkeys(game.roles, any(found.values())) | found


def spaces_of(env: gym.Env | VectorEnv) -> tuple[gym.Space, gym.Space]:
    """Return one agent's observation space and action space."""
    prefix = "single_" if isinstance(env, VectorEnv) else ""
    names = f"{prefix}observation_space", f"{prefix}action_space"
    for name in names:
        if getattr(env, name, None) is None:
            raise EnvError(f"{type(env.unwrapped).__name__} has no {name}. Set it in __init__, or in reset.")
    return getattr(env, names[0]), getattr(env, names[1])


def spaces_by_agent(env: Any) -> dict[Any, tuple[gym.Space, gym.Space]]:
    """Return the two spaces of each agent. An environment that is no `Game` has one agent, None."""
    return {name: env.unwrapped.spaces_of_agent(name) for name in names_of(env)} or {None: spaces_of(env)}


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
