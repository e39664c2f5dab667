"""Finding a ViZDoom scenario, and loading its rules."""

from pathlib import Path

import vizdoom

from pipeline.errors import ConfigError, did_you_mean

_SETTING = "env.kwargs.scenario"
_GAMES_WITHOUT_MAP01 = ("doom", "freedoom1")


def load_scenario(scenario: str) -> vizdoom.DoomGame:
    """Return a game that has not started. Its paths are absolute, since the engine runs in a folder of its own."""
    game = vizdoom.DoomGame()
    if not game.load_config(str(_find(scenario))):
        raise ConfigError(f"{_SETTING}={scenario} has lines that ViZDoom cannot read. It has printed which.")
    if not any(map(vizdoom.is_binary_button, game.get_available_buttons())):
        raise ConfigError(f"{_SETTING}={scenario} has no button to press. List some, such as MOVE_FORWARD.")
    game.set_doom_game_path(_wad(scenario, game.get_doom_game_path() or f"{vizdoom.root_path}/freedoom2.wad"))
    maps = game.get_doom_scenario_path()
    if maps:
        game.set_doom_scenario_path(_wad(scenario, maps))
    elif Path(game.get_doom_game_path()).stem in _GAMES_WITHOUT_MAP01 and game.get_doom_map() == "map01":
        game.set_doom_map("e1m1")  # the engine would wait for ever for the default map, which these games lack
    return game


def _find(scenario: str) -> Path:
    """Return the .cfg file of a shipped scenario, or of the user's own."""
    shipped = {path.stem: path for path in sorted(Path(vizdoom.scenarios_path).glob("*.cfg"))}
    if scenario in shipped:
        return shipped[scenario]
    own = Path(scenario).expanduser()
    if own.suffix == ".cfg" and own.is_file():
        return own.absolute()
    raise ConfigError(
        f"{_SETTING}={scenario} is not a scenario.{did_you_mean(scenario, shipped)} "
        f"Give the path of a .cfg file, or one of: {', '.join(shipped)}."
    )


def _wad(scenario: str, name: str) -> str:
    """Return the absolute path of a .wad file: as named, in the working directory, or in ViZDoom's folder."""
    for path in (Path(name), Path(Path(name).name), Path(vizdoom.root_path, Path(name).name)):
        if path.is_file():
            return str(path.absolute())
    raise ConfigError(
        f"{_SETTING}={scenario} needs {Path(name).name}, which was not found. Put it in the working directory."
    )
