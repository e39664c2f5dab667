"""Writing the record of a worker's failure, from which `pipeline replay` brings a crash back."""

import json
import shlex
from itertools import islice
from pathlib import Path

from pipeline.actor.actor import ActorJob
from pipeline.envs.actions import ActionCodec
from pipeline.envs.calls import PastCall
from pipeline.envs.seeding import AgentRandomness
from pipeline.files import write_atomically
from pipeline.modes.interface import FailedEpisode
from pipeline.processes.protocol import WorkerFailure
from pipeline.trajectories.cells import Cells
from pipeline.trajectories.crash import CAUSE, Crash
from pipeline.trajectories.origin import Origin


class CrashRecords:
    """One rank's records, each in a numbered folder."""

    def __init__(self, folder: Path, rank: int) -> None:
        self._folder = folder
        self._suffix = f"_rank{rank}" if rank else ""

    def write(self, failure: WorkerFailure, failed: FailedEpisode | None, calls: list[PastCall]) -> str:
        """Write a record, and return a line for the log that says where it is."""
        try:
            names = (path.name.partition("_")[0] for path in self._folder.glob("*"))
            number = 1 + max((int(name) for name in names if name.isdecimal()), default=0)
            folder = self._folder / f"{number:04d}_{failure.role}{failure.number}{self._suffix}"
            write_atomically(folder / CAUSE, f"{failure.error}\n".encode(errors="replace"))
            if failed is None or failed.episode.actions is None or not isinstance(failure.job, ActorJob):
                return f"\nThis is kept in {folder}."
            _crash(failure.job, failed, calls).save(folder)
        except OSError as error:
            return f"\nNo record of it could be written: {error}"
        return f"\nTo see it again: pipeline replay {shlex.quote(str(folder))} --pdb"


def _crash(job: ActorJob, failed: FailedEpisode, calls: list[PastCall]) -> Crash:
    facts = job.facts
    seed = AgentRandomness(job.seed, range(failed.env, failed.env + 1)).episode_seed(0, failed.episode.number)
    columns = iter(failed.episode.actions or ())
    by_agent = {}
    for role in facts.by_role:
        codec = ActionCodec(role.action_space)
        cells = Cells(role.observation_space, role.action_space)
        own = list(islice(columns, role.trained_seats + role.frozen_seats))
        for name, place in zip(role.names or (None,), job.seating.places(role, seed) or [0], strict=True):
            by_agent[name] = [json.loads(cells.write_action(action)) for action in codec.each(own[place])]
    own_calls = [(-1, past.call) for past in calls if failed.env in past.agents]  # all come before the reset
    origin = Origin(job.recipe, failed.env)
    if facts.names:
        return Crash(origin, seed, [by_agent[name] for name in facts.names], own_calls, failed.episode.steps)
    return Crash(origin, seed, by_agent[None], own_calls)
