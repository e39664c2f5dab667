"""One seed of one row: where its files are, what it was started with, and how it ended."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline.errors import ConfigError
from pipeline.files import read_if_present, write_atomically
from pipeline.runs.folder import RunFolder
from pipeline.runs.summary import Result
from scoring.table import Row


@dataclass(frozen=True)
class Run:
    row: Row
    seed: int
    output: Path  # the table's folder

    def __str__(self) -> str:
        return f"{self.row.label}, seed {self.seed}"

    @property
    def folder(self) -> Path:
        return self.output / self.row.folder_name / f"seed{self.seed}"

    # The next two files are beside the folder, because a trainer that refuses its settings must leave no folder.
    @property
    def log(self) -> Path:
        return self.folder.with_suffix(".log")

    @property
    def _record(self) -> Path:
        return self.folder.with_suffix(".json")

    @property
    def evaluation(self) -> Path:
        return self.folder / ("judgement.json" if self.row.judge else f"evaluation_of_{self.row.evaluate}.json")

    def summary(self) -> Result | None:
        """Return the summary of a run that has reached a budget, or None if it has more to train."""
        result = Result.read(RunFolder(self.folder))
        return result if result and result.status in ("finished", "stopped") else None

    def result(self) -> Result | None:
        """Return the summary with the row's kind of score as its mean return, or None if there is more to do."""
        summary = self.summary()
        if not summary or not (self.row.evaluate or self.row.judge):
            return summary
        evaluation = read_if_present(self.evaluation)
        return replace(summary, mean_return=json.loads(evaluation)["mean_return"]) if evaluation else None

    def figures(self) -> dict[str, float]:
        """Return all that the row's judge has given, if it has one and the run is done."""
        return json.loads(self.evaluation.read_bytes())["figures"] if self.row.judge and self.result() else {}

    def record_settings(self) -> None:
        write_atomically(self._record, self._settings().encode())

    def require_same_settings(self) -> None:
        """Refuse a folder whose score would be printed under a row that has since been edited."""
        recorded = read_if_present(self._record)
        if self.folder.exists() and recorded not in (None, self._settings().encode()):
            raise ConfigError(
                f"{self.folder} was started with other settings, which are in {self._record.name} beside it. The row "
                f"now has {self._settings()}. Put them back, delete that folder, or choose another --output."
            )

    def _settings(self) -> str:
        row = self.row
        settings = {"trainer": row.trainer, "overrides": row.arguments, "minutes": row.minutes, "target": row.target}
        return json.dumps(settings)
