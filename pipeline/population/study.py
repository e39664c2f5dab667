"""Training a population, one generation after another.

Each decision is recorded before it is acted on, and each action can be repeated, so a kill at any moment loses no
more than the members' training since their last checkpoints.
"""

import dataclasses
import logging
import math
from random import Random

from pipeline.config.population import MemberLauncher, PopulationRequest
from pipeline.errors import ConfigError, TrainingError
from pipeline.population.folders import BEST, member_locked, member_name, population_locked, replace_by_copy
from pipeline.population.member import MemberJob
from pipeline.population.mutation import first_draws, mutated
from pipeline.population.opening import open_record
from pipeline.population.record import Generation, Member, Outcome
from pipeline.population.selection import choose_parents, is_over, ranking
from pipeline.population.table import write_table
from pipeline.runs.folder import RunFolder
from pipeline.runs.summary import Result

log = logging.getLogger(__name__)

_DEFAULT_GENERATIONS = 10


def train_population(request: PopulationRequest, launcher: MemberLauncher) -> None:
    """Train a new population to its end, or the one that the folder holds."""
    _Study(request, launcher)  # so that a refused command makes no folder
    with population_locked(request.folder):
        _Study(request, launcher).run()


class _Study:
    def __init__(self, request: PopulationRequest, launcher: MemberLauncher) -> None:
        self._request = request
        self._launcher = launcher
        self._folder = request.folder
        self._record, config = open_record(request, launcher)
        self._generations = self._record.generations
        if config.total_steps is None:
            raise ConfigError("A population's generations are counted in steps. Give total_steps, not null.")
        self._total_steps = config.total_steps
        self._interval = request.interval or math.ceil(config.total_steps / _DEFAULT_GENERATIONS)
        self._seed = config.seed

    def run(self) -> None:
        if not self._generations:
            draws = first_draws(self._request.ranges, self._request.size, self._random())
            self._begin([Member(None, values) for values in draws])
        self._save()
        while True:
            generation = self._generations[-1]
            if not generation.is_copied:
                self._take_over(generation)
            if not generation.outcomes:
                self._train(generation)
            if is_over(generation.outcomes, self._total_steps):
                break
            self._begin(self._successors(generation))
        self._copy_best(generation)

    @property
    def _index(self) -> int:
        return len(self._generations) - 1

    def _random(self) -> Random:
        """Return the generator for the next generation, which decides alike in every start."""
        return Random(f"{self._seed} {len(self._generations)}")

    def _save(self) -> None:
        self._record.write(self._folder)
        write_table(self._record, self._folder)

    def _begin(self, members: list[Member]) -> None:
        reached = self._generations[-1].until if self._generations else 0
        until = min((reached // self._interval + 1) * self._interval, self._total_steps)
        self._generations.append(Generation(until, members))
        self._save()

    def _successors(self, generation: Generation) -> list[Member]:
        request = self._request
        random = self._random()
        parents = choose_parents(generation.outcomes, self._total_steps, request.replace_fraction, random)
        members = [Member(parent, dict(generation.members[parent].values)) for parent in parents]
        for number, member in enumerate(members):
            if member.parent != number:
                member.values = mutated(member.values, request.ranges, request.redraw_probability, random)
        return members

    def _take_over(self, generation: Generation) -> None:
        for number, member in enumerate(generation.members):
            if member.parent is None or member.parent == number:
                continue
            log.info("Member %d takes over from member %d, with %s", number, member.parent, _listed(member))
            source = self._folder / member_name(member.parent)
            target = self._folder / member_name(number)
            with member_locked(source), member_locked(target):
                replace_by_copy(source, target, f"generation_{self._index - 1}_{target.name}", share_checkpoints=True)
        generation.is_copied = True
        self._save()

    def _train(self, generation: Generation) -> None:
        until = min(generation.until, self._total_steps)
        log.info("Generation %d trains until step %s", self._index, f"{until:,}")
        members = {member_name(number): member for number, member in enumerate(generation.members)}
        starts = {name: self._start_of(member) for name, member in members.items()}
        due = {name: member.values for name, member in members.items() if starts[name].steps < self._total_steps}
        job = MemberJob(self._index, until, self._total_steps, {name: starts[name].episodes for name in due})
        results = self._launcher.launch(due, job) if due else {}
        outcomes = [self._outcome_of(name, results.get(name, start), start) for name, start in starts.items()]
        if all(outcome.has_failed for outcome in outcomes):
            raise TrainingError(
                f"Every member failed in generation {self._index}. Mend the errors above, and give the same command "
                "again. For other settings, choose another hydra.sweep.dir."
            )
        for member, outcome in zip(generation.members, outcomes, strict=True):
            member.outcome = outcome
        self._save()
        scores = (f"{name}: {_shown(outcome)}" for name, outcome in zip(members, outcomes, strict=True))
        log.info("Generation %d has ended. %s", self._index, ", ".join(scores))

    def _start_of(self, member: Member) -> Outcome:
        """Return how the member's run stood when this generation began."""
        if member.parent is None:
            return Outcome(steps=0, episodes=0)
        return dataclasses.replace(self._generations[-2].outcomes[member.parent])

    def _outcome_of(self, name: str, result: object, start: Outcome) -> Outcome:
        if isinstance(result, Outcome):
            return result
        summary = Result.read(RunFolder(self._folder / name))
        if summary and summary.status == "interrupted":
            raise TrainingError(
                f"{name} was interrupted by {summary.reason}. To resume, give the same command again, with "
                f"hydra.sweep.dir={self._folder}"
            )
        log.warning("%s has failed, and has no score: %s", name, result)
        reached = summary or start
        return Outcome(reached.steps, reached.episodes, has_failed=True)

    def _copy_best(self, generation: Generation) -> None:
        ranked = ranking(generation.outcomes)
        if not ranked:
            raise ConfigError(
                "No episode ended in the last generation, so no member has a score. "
                "Raise total_steps and hydra.sweeper.interval, and give the command again."
            )
        source = self._folder / member_name(ranked[0])
        target = self._folder / BEST
        if self._record.best_from != self._index or not target.exists():
            with member_locked(source):
                replace_by_copy(source, target, f"{BEST}_before_generation_{self._index}", share_checkpoints=False)
            self._record.best_from = self._index
            self._save()
        score = _shown(generation.outcomes[ranked[0]])
        log.info(
            "The best is member %d, with a score of %s and %s", ranked[0], score, _listed(generation.members[ranked[0]])
        )
        log.info("Its copy is in %s", target)


def _listed(member: Member) -> str:
    return " ".join(f"{key}={value}" for key, value in member.values.items())


def _shown(outcome: Outcome) -> str:
    if outcome.score is None:
        return "failed" if outcome.has_failed else "no episode ended"
    return f"{outcome.score:,.2f}"
