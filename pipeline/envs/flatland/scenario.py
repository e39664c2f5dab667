"""The settings from which each episode's map, timetable and breakdowns are drawn."""

from dataclasses import dataclass

from pipeline.errors import ConfigError


@dataclass(frozen=True)
class Scenario:
    """The checked settings of Flatland's generators."""

    trains: int
    width: int
    height: int
    cities: int  # at most: Flatland places as many as fit
    rails_between_cities: int
    rail_pairs_in_city: int
    speeds: tuple[float, ...]  # cells per step; each train draws one
    malfunction_rate: float  # per train and step
    malfunction_steps: tuple[int, int]  # the shortest and the longest

    def require_room(self) -> None:
        """Refuse a map too small for two cities. The generator would too, with an error that names no setting."""
        side = 2 * (self.rail_pairs_in_city + 3)
        if ((self.width - 2) // side) * ((self.height - 2) // side) < 2:
            raise ConfigError(
                f"env.kwargs: width={self.width} and height={self.height} leave no room for two cities. "
                f"Use {2 * side + 2} or more for both."
            )
