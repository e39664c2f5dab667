"""Killing simulators that have left their worker's process group, as daemons do."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from pipeline.processes.protocol import TAG_VARIABLE


def kill_descendants(tag_prefix: str) -> None:
    """Kill every process that has inherited a worker's tag with this prefix."""
    wanted = f"\0{TAG_VARIABLE}={tag_prefix}".encode()
    for entry in Path("/proc").iterdir():
        if entry.name.isdecimal() and int(entry.name) != os.getpid():
            with suppress(OSError):  # it has gone, or is another user's
                if wanted in b"\0" + (entry / "environ").read_bytes():
                    os.kill(int(entry.name), signal.SIGKILL)
