"""Flatland's trains as a game. Only the modules inside import flatland-rl, so this one loads without it."""

from collections.abc import Sequence
from typing import Any

from pipeline.config.arguments import flag, number, whole_number
from pipeline.envs.flatland.scenario import Scenario
from pipeline.errors import ConfigError
from pipeline.imports import require_extra


def make_flatland(
    trains: int = 3,
    width: int = 25,
    height: int = 25,
    cities: int = 2,
    rails_between_cities: int = 2,
    rail_pairs_in_city: int = 2,
    speeds: Sequence[float] = (1.0,),
    malfunction_rate: float = 0.0,
    malfunction_steps: Sequence[int] = (20, 50),
    depth: int = 2,
    prediction_steps: int = 0,
    shaped: bool = True,
    routes: bool = False,
) -> Any:
    """Check the settings of `env=flatland`, and build its environment.

    The defaults are those of the first release, because stored runs leave out the later settings.
    """
    require_extra("flatland", "flatland.envs", "env=flatland")
    from pipeline.envs.flatland.trains import Trains

    scenario = Scenario(
        trains=whole_number("env.kwargs.trains", trains, least=1),
        width=whole_number("env.kwargs.width", width, least=1),
        height=whole_number("env.kwargs.height", height, least=1),
        cities=whole_number("env.kwargs.cities", cities, least=2),
        rails_between_cities=whole_number("env.kwargs.rails_between_cities", rails_between_cities, least=1),
        rail_pairs_in_city=whole_number("env.kwargs.rail_pairs_in_city", rail_pairs_in_city, least=1),
        speeds=_speeds(speeds),
        malfunction_rate=_rate(malfunction_rate),
        malfunction_steps=_durations(malfunction_steps),
    )
    scenario.require_room()
    depth = whole_number("env.kwargs.depth", depth, least=0)
    prediction_steps = whole_number("env.kwargs.prediction_steps", prediction_steps, least=0)
    routes = flag("env.kwargs.routes", routes)
    if not depth and not routes:
        raise ConfigError("env.kwargs: depth=0 and routes=false leave nothing to observe. Use depth=2 or routes=true.")
    if prediction_steps and not depth:
        raise ConfigError(
            f"env.kwargs.prediction_steps={prediction_steps} is for the tree, and depth=0 has none. "
            "Add env.kwargs.depth=2."
        )
    return Trains(scenario, depth, prediction_steps, shaped=flag("env.kwargs.shaped", shaped), routes=routes)


def _speeds(speeds: Any) -> tuple[float, ...]:
    name = "env.kwargs.speeds"
    values = tuple(number(name, speed, above=0) for speed in speeds) if isinstance(speeds, list | tuple) else ()
    if not values or max(values) > 1:
        raise ConfigError(f"{name}={speeds} is not allowed. List cells per step, each up to 1, as in [1,0.5].")
    return values


def _rate(rate: Any) -> float:
    name = "env.kwargs.malfunction_rate"
    value = number(name, rate)
    if not 0 <= value <= 1:
        raise ConfigError(f"{name}={rate} is not allowed. Use breakdowns per train and step, from 0 to 1.")
    return value


def _durations(steps: Any) -> tuple[int, int]:
    name = "env.kwargs.malfunction_steps"
    values = [whole_number(name, each, least=0) for each in steps] if isinstance(steps, list | tuple) else []
    if len(values) != 2 or values[0] > values[1]:
        raise ConfigError(f"{name}={steps} is not allowed. Give the shortest and the longest, as in [20,50].")
    return values[0], values[1]
