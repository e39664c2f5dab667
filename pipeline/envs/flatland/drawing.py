"""A picture of a `RailEnv`: its tracks, its trains and their targets."""

import colorsys
from functools import lru_cache

import numpy as np
from flatland.envs.agent_utils import EnvAgent
from flatland.envs.rail_env import RailEnv
from PIL import Image, ImageDraw, ImageFont

from pipeline.envs.flatland.choices import deadlocked
from pipeline.envs.flatland.network import OFFSETS, Cell, place_of, ways_on

Colour = tuple[int, int, int]

GROUND = (240, 240, 232)
_TRACK = (130, 130, 135)
_INK = (20, 20, 20)
_DEADLOCKED = (220, 0, 0)
_CELL = 48  # pixels as drawn; the picture is then reduced, which smooths its lines
_SIDE = 480  # pixels of the picture's longer side, unless a cell would then have fewer than _SMALLEST_CELL
_SMALLEST_CELL = 12
_CURVE = np.linspace(0, 1, 7)[:, None]


def colour_of(handle: int) -> Colour:
    """Return a train's colour. The hues step by the golden ratio, so that trains with near numbers differ most."""
    red, green, blue = colorsys.hsv_to_rgb((0.58 + 0.618 * handle) % 1, 0.7, 0.9)
    return round(255 * red), round(255 * green), round(255 * blue)


def draw(env: RailEnv) -> np.ndarray:
    """Draw the tracks, and each train that has not arrived with its target, as [height, width, 3] uint8."""
    image = _tracks(tuple(map(tuple, env.rail.grid.tolist()))).copy()
    pen = ImageDraw.Draw(image)
    trains = [train for train in env.agents if train.arrival_time is None]
    for rank, train in enumerate(trains):
        # Trains can share a target, so each later square lies inside the earlier ones.
        earlier = sum(_target(other) == _target(train) for other in trains[:rank])
        box = _box(_target(train), max(0.55 - 0.15 * earlier, 0.1))
        pen.rectangle(box, outline=colour_of(train.handle), width=_CELL // 7)
    stuck = deadlocked(env)
    for train in sorted(trains, key=lambda train: train.current_configuration is not None):
        _draw_train(pen, train, train.handle in stuck)
    cell = max(_SIDE // max(env.width, env.height), _SMALLEST_CELL)
    return np.asarray(image.resize((env.width * cell, env.height * cell), Image.Resampling.BOX))


@lru_cache(maxsize=1)
def _tracks(grid: tuple[tuple[int, ...], ...]) -> Image.Image:
    image = Image.new("RGB", (len(grid[0]) * _CELL, len(grid) * _CELL), GROUND)
    pen = ImageDraw.Draw(image)
    for (cell, heading), ways in ways_on(grid).items():
        for _, leaving in ways:
            middle = _middle(cell)
            entry = middle - _step(heading) / 2
            end = middle + _step(leaving) / 2
            points = (1 - _CURVE) ** 2 * entry + 2 * _CURVE * (1 - _CURVE) * middle + _CURVE**2 * end
            pen.line(points.ravel().tolist(), _TRACK, width=_CELL // 9, joint="curve")
    return image


def _draw_train(pen: ImageDraw.ImageDraw, train: EnvAgent, is_stuck: bool) -> None:
    """Draw an arrow with the train's number. It is hollow before departure, and ringed if the train cannot move."""
    cell, heading = place_of(train)
    middle = _middle(cell)
    ahead = _step(heading)
    aside = _step((heading + 1) % 4)
    if is_stuck or train.malfunction_handler.in_malfunction:
        pen.ellipse(_box(cell, 0.8), outline=_DEADLOCKED if is_stuck else _INK, width=_CELL // 9)
    corners = [(-0.45, -0.38), (0.2, -0.38), (0.6, 0), (0.2, 0.38), (-0.45, 0.38)]
    outline = [tuple(middle + along * ahead + across * aside) for along, across in corners]
    colour = colour_of(train.handle)
    pen.polygon(outline, colour if train.current_configuration else GROUND, colour, width=_CELL // 12)
    pen.text(tuple(middle), str(train.handle), _INK, ImageFont.load_default(0.7 * _CELL), anchor="mm")


def _target(train: EnvAgent) -> Cell:
    return min(train.targets)[0]


def _middle(cell: Cell) -> np.ndarray:
    """Return the x and y of a cell's centre, in pixels."""
    return (np.array(cell[::-1]) + 0.5) * _CELL


def _step(heading: int) -> np.ndarray:
    """Return the change of x and y from one cell to the next, in pixels."""
    return np.array(OFFSETS[heading][::-1]) * _CELL


def _box(cell: Cell, radius: float) -> list[float]:
    return [*(_middle(cell) - radius * _CELL), *(_middle(cell) + radius * _CELL)]
