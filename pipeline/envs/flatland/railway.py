"""Building, resetting, saving and loading a `RailEnv`, so that each episode follows from its seed alone."""

import itertools
import warnings
from collections import Counter
from typing import Any

from flatland.core.effects_generator import EffectsGenerator
from flatland.core.env_observation_builder import DummyObservationBuilder
from flatland.envs.line_generators import sparse_line_generator
from flatland.envs.malfunction_effects_generators import MalfunctionEffectsGenerator
from flatland.envs.malfunction_generators import MalfunctionParameters, ParamMalfunctionGen
from flatland.envs.persistence import RailEnvPersister
from flatland.envs.rail_env import RailEnv
from flatland.envs.rail_grid_transition_map import RailGridTransitionMap
from flatland.envs.rewards import DefaultRewards

from pipeline.envs.flatland.generator import QuickSparseRailGen
from pipeline.envs.flatland.scenario import Scenario

_MAPS_CACHED = 64
_maps_made = itertools.count(1)  # in this process, which shares Flatland's caches


def build(scenario: Scenario) -> RailEnv:
    # On a small map, the first city often leaves no room for the second. Flatland then places them on a grid.
    warnings.filterwarnings("ignore", r".*(Created 1/|Changing to Grid mode)", module=r"flatland\.")
    shares = {speed: count / len(scenario.speeds) for speed, count in Counter(scenario.speeds).items()}
    return RailEnv(
        width=scenario.width,
        height=scenario.height,
        rail_generator=QuickSparseRailGen(
            max_num_cities=scenario.cities,
            max_rails_between_cities=scenario.rails_between_cities,
            max_rail_pairs_in_city=scenario.rail_pairs_in_city,
        ),
        line_generator=sparse_line_generator(shares),
        number_of_agents=scenario.trains,
        obs_builder_object=DummyObservationBuilder(),  # trees cost more than a step, and few steps need one
    )


def reset(env: RailEnv, scenario: Scenario, seed: int | None) -> None:
    """Begin an episode on a new map, with nothing left over from earlier episodes."""
    map_number = next(_maps_made)
    if map_number % _MAPS_CACHED == 0:
        _forget_old_maps()
    # `RailEnv.reset` would keep the breakdowns drawn in the first episode, every visit, and every seed.
    _renew_malfunctions(env, scenario)
    env.rewards = DefaultRewards()
    del env.seed_history[:-1]
    env.reset(random_seed=None if seed is None else int(seed))
    env.agent_positions.fill(-1)


def save(env: RailEnv) -> dict[str, Any]:
    return RailEnvPersister.get_full_state(env)


def load(env: RailEnv, saved: dict[str, Any]) -> None:
    # The persister replaces the generators with ones that give the saved map at every reset.
    generators = env.rail_generator, env.line_generator, env.timetable_generator
    RailEnvPersister.load(env, env_dict=dict(saved))
    env.rail_generator, env.line_generator, env.timetable_generator = generators
    env.malfunction_generator = getattr(env.effects_generator, "malfunction_generator", env.malfunction_generator)
    for train in env.agents:
        if train.current_configuration:
            env.agent_positions[train.current_configuration[0]] = train.handle


def _renew_malfunctions(env: RailEnv, scenario: Scenario) -> None:
    generator = ParamMalfunctionGen(MalfunctionParameters(scenario.malfunction_rate, *scenario.malfunction_steps))
    env.malfunction_generator = generator
    env.malfunction_process_data = generator.get_process_data()
    # A generator draws a million numbers when it is first asked, even at a rate of 0.
    env.effects_generator = MalfunctionEffectsGenerator(generator) if scenario.malfunction_rate else EffectsGenerator()


def _forget_old_maps() -> None:
    """Clear the caches of the map's methods, which all maps share. They would grow to gigabytes in a long run."""
    for name in dir(RailGridTransitionMap):
        member = getattr(RailGridTransitionMap, name)
        if hasattr(member, "cache_clear"):
            member.cache_clear()
