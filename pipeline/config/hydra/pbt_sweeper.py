"""The sweeper behind `hydra/sweeper=pbt`. It joins Hydra's overrides and launchers to `pipeline.population`."""

from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor
from functools import partial
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import JobStatus
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf, open_dict

from pipeline.config.arguments import number, whole_number
from pipeline.config.changes import volatile_keys
from pipeline.config.hydra.grammar import key_of, parse_overrides
from pipeline.config.hydra.settings import as_current_job, job_config, without_hydra
from pipeline.config.hydra.tuned_ranges import checked, first_values, split_overrides
from pipeline.config.population import PopulationRequest, TrainPopulation, Values
from pipeline.config.schema import Config
from pipeline.errors import ConfigError


class PopulationSweeper(Sweeper):
    """Checks the command, and hands it to the function that trains the population."""

    config: DictConfig
    hydra_context: HydraContext

    def __init__(
        self,
        train_population: TrainPopulation,
        population: Any,
        interval: Any,
        replace_fraction: Any,
        redraw_probability: Any,
        params: Mapping[str, str] | None,
    ) -> None:
        self._train_population = train_population
        self._numbers = population, interval, replace_fraction, redraw_probability
        self._params = [f"{key}={value}" for key, value in (params or {}).items()]

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.config = config
        self.hydra_context = hydra_context
        self._job_function = task_function

    def sweep(self, arguments: list[str]) -> None:
        # The numbers are checked here, since Hydra would wrap an error from the constructor in one of its own.
        population, interval, replace_fraction, redraw_probability = self._numbers
        ranges, fixed = split_overrides(parse_overrides([*self._params, *arguments]))
        members = _Members(self.hydra_context, self.config, self._job_function, fixed, first_values(ranges))
        request = PopulationRequest(
            folder=Path(self.config.hydra.sweep.dir).absolute(),
            size=whole_number("hydra.sweeper.population", population, least=2),
            interval=None if interval is None else whole_number("hydra.sweeper.interval", interval, least=1),
            replace_fraction=_fraction("hydra.sweeper.replace_fraction", replace_fraction, most=0.5),
            redraw_probability=_fraction("hydra.sweeper.redraw_probability", redraw_probability, most=1),
            ranges={key.lstrip("+"): each for key, each in checked(ranges, members.compose).items()},
            overrides=fixed,
            volatile=volatile_keys(OmegaConf.to_container(without_hydra(self.config))),
        )
        self._train_population(request, members)


def _fraction(name: str, value: Any, most: float) -> float:
    fraction = number(name, value)
    if not 0 <= fraction <= most:
        raise ConfigError(f"{name}={value} is not allowed. Use a number from 0 to {most}.")
    return fraction


class _Members:
    """A `MemberLauncher`, which turns the members' values into Hydra's jobs."""

    def __init__(
        self, context: HydraContext, settings: DictConfig, job_function: TaskFunction, fixed: list[str], first: Values
    ) -> None:
        self._context = context
        self._settings = settings
        self._job_function = job_function
        self._first = first
        self._typed_keys = {key.lstrip("+"): key for key in first}
        self._fixed = [override for override in fixed if key_of(override) != "allow_changes"]
        self._allowed = list(dict.fromkeys([*settings.allow_changes, *self._typed_keys]))

    def config(self, preset_version: int) -> Config:
        return self.compose(self._first, preset_version)

    def compose(self, values: Values, preset_version: int | None = None) -> Config:
        settings = self._context.config_loader.load_sweep_config(self._settings, self._overrides(values))
        with open_dict(settings):  # a user's value may name the job
            settings.hydra.job.num = settings.hydra.job.id = 0
        with as_current_job(settings):
            return job_config(settings, settings.hydra, preset_version)

    def launch(self, members: Mapping[str, Values], around_job: Callable[..., Any]) -> dict[str, Any]:
        job_function = partial(run_member, self._job_function, around_job)
        launcher = Plugins.instance().instantiate_launcher(self._context, job_function, self._settings)
        jobs = [[*self._overrides(values), f"hydra.sweep.subdir={name}"] for name, values in members.items()]
        try:
            returns = launcher.launch(jobs, initial_job_idx=0)
        except BrokenExecutor as error:
            if len(members) == 1:
                return dict.fromkeys(members, error)
            # joblib ends all jobs when the process of one dies, and does not say which. So each goes on alone.
            return {name: self.launch({name: values}, around_job)[name] for name, values in members.items()}
        # Reading a failed job's `return_value` would print its overrides, and raise.
        results = [each.return_value if each.status is JobStatus.COMPLETED else each._return_value for each in returns]
        return dict(zip(members, results, strict=True))

    def _overrides(self, values: Values) -> list[str]:
        tuned = [f"{self._typed_keys[key.lstrip('+')]}={value}" for key, value in values.items()]
        return [*self._fixed, *tuned, f"allow_changes=[{','.join(self._allowed)}]"]


def run_member(job_function: Callable[..., Any], around_job: Callable[..., Any], settings: DictConfig) -> Any:
    """Run one generation of one member. Queued submitit jobs hold this function by name."""
    return around_job(Path(HydraConfig.get().runtime.output_dir), partial(job_function, settings))
