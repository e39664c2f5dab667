"""What a command asks of population-based training, and what that training needs from Hydra."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from pipeline.config.ranges import Range
from pipeline.config.schema import Config

Values = Mapping[str, str]  # of the tuned settings, by key, each written as in an override


@dataclass(frozen=True)
class PopulationRequest:
    """The checked arguments of `pipeline train -m hydra/sweeper=pbt`."""

    folder: Path
    size: int
    interval: int | None  # steps in a generation; None is a tenth of total_steps
    replace_fraction: float
    redraw_probability: float
    ranges: Mapping[str, Range]
    overrides: Sequence[str]  # those that all members share
    volatile: frozenset[str]  # settings that may differ between two starts of one command


class MemberLauncher(Protocol):
    """Composes the members' settings, and runs their jobs with the launcher that the command chose."""

    def config(self, preset_version: int) -> Config:
        """Return the configuration that all members share, with each tuned setting at the start of its range."""

    def launch(self, members: Mapping[str, Values], around_job: Callable[..., Any]) -> dict[str, Any]:
        """Run a job for each member, by its folder's name, and return what each gave, or the exception that ended it.

        `around_job` is pickled. It is given the run folder and a function that trains there with further callbacks.
        """


TrainPopulation = Callable[[PopulationRequest, MemberLauncher], None]
