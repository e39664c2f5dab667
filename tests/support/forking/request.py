"""What a fork server is asked to start."""

import sys
from dataclasses import dataclass

READY = b"ready"  # a server sends this before each request
MAX_REQUEST_BYTES = 2**18
MAX_DESCRIPTORS = 64


@dataclass(frozen=True)
class Program:
    """A Python command line, taken apart."""

    flags: list[str]
    kind: str  # "-m", "-c" or "script"
    target: str  # the module's name, the code or the script's path
    arguments: list[str]

    @property
    def module(self) -> str | None:
        return self.target if self.kind == "-m" else None

    @property
    def role(self) -> str | None:
        """The role of a worker of `pipeline`, or None for any other program."""
        return self.arguments[0] if self.module == "pipeline.workers" else None


@dataclass(frozen=True)
class Request:
    """A command line, and all that its process would inherit from the caller."""

    argv: list[str]
    program: Program
    environment: dict[str, str]
    cwd: str
    descriptors: list[int]  # the numbers that the descriptors sent with the request get in the new process
    new_session: bool
    process_group: int  # 0 for a new one
    blocked_signals: set[int]
    ignored_signals: set[int]
    cpus: set[int]
    limits: dict[int, tuple[int, int]]


def parse_program(argv: list[str]) -> Program | None:
    """Return None unless `argv` runs this interpreter, with no flags but -P and -u."""
    executable, *words = argv
    flags = []
    while words and words[0] in ("-P", "-u"):
        flags.append(words.pop(0))
    if executable != sys.executable or not words:
        return None
    if words[0] in ("-m", "-c"):
        return Program(flags, kind=words[0], target=words[1], arguments=words[2:])
    if words[0].startswith("-"):
        return None
    return Program(flags, kind="script", target=words[0], arguments=words[1:])
