"""A copy of a run that a release stored, with the facts that make.py noted about it."""

from pathlib import Path
from typing import NamedTuple

import pipeline
from tests.released.make import HERE
from tests.support.running import OnStep, summary_of

RELEASES = sorted(path.parent.name for path in HERE.glob("*/interrupted.json"))


class Stored(NamedTuple):
    folder: Path
    facts: dict

    def resume(self, env, *overrides, look=lambda callback: None, callbacks=()):
        """Gives the result, and what `look` saw after the first gradient step."""
        before, updates = summary_of(self.folder)["steps"], pipeline.load_policy(self.folder).weights_version
        watch = OnStep(lambda callback: (callback.num_time_steps, look(callback)))
        result = pipeline.train(env, [*self.facts["overrides"], *overrides], [watch, *callbacks], self.folder)
        first_steps, seen = watch.seen[0]
        assert (result.status, before < first_steps <= before + 16) == ("finished", True)
        assert pipeline.load_policy(self.folder).weights_version > updates
        return result, seen
