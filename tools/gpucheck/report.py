"""The check's report, in Markdown."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gpucheck.schedule import StepResult

_PASSED_LOG_LINES = 20
_FAILED_LOG_LINES = 300
_LINE_WIDTH = 400


@dataclass
class Report:
    device: str
    facts: dict[str, str]
    step_names: Sequence[str]  # of all the steps that should run
    results: list[StepResult] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not self._failed() and not self._unfinished()

    def verdict(self) -> str:
        if self.passed:
            return f"Passed on {self.device}: {', '.join(self.step_names)}."
        sentences = []
        if self._failed():
            sentences.append(f"Failed on {self.device}: {', '.join(self._failed())}.")
        if self._unfinished():
            sentences.append(f"Not finished on {self.device}: {', '.join(self._unfinished())}.")
        return " ".join(sentences)

    def markdown(self, seconds: float) -> str:
        lines = ["# tools/gpu-check", "", f"**{self.verdict()}** The check took {seconds:.0f} s.", ""]
        lines += [f"- {name}: {value}" for name, value in self.facts.items()]
        lines += ["", "| Step | Result | Seconds | Details |", "|---|---|---|---|"]
        for result in self.results:
            details = " ".join(result.text.split()).replace("|", r"\|")
            lines.append(f"| {result.name} | {outcome(result)} | {result.seconds:.0f} | {details} |")
        for result in self.results:
            count = _PASSED_LOG_LINES if result.passed else _FAILED_LOG_LINES
            tail = [line[:_LINE_WIDTH] for line in result.log[-count:]]
            lines += ["", f"## The end of the log of {result.name}", "", "````", *tail, "````"]
        return "\n".join(lines) + "\n"

    def _failed(self) -> list[str]:
        return [result.name for result in self.results if not result.passed]

    def _unfinished(self) -> Sequence[str]:
        return self.step_names[len(self.results) :]


def outcome(result: StepResult) -> str:
    return "passed" if result.passed else "FAILED"
