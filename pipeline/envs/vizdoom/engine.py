"""Running ViZDoom's engine, a process of its own, so that it leaves nothing behind however its owner ends.

Left alone, it outlives a killed owner, keeps three files in /dev/shm, and writes into the working directory.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import vizdoom

_SHARED_FILES = ("/dev/shm/ViZDoomMQCtr", "/dev/shm/ViZDoomMQDoom", "/dev/shm/ViZDoomSM")  # each + an instance's id
# ViZDoom tells that random id only once the engine is up, which is too late for a kill during start-up. So launch.sh
# tells the keeper: a shell that kills the engine and removes its files once the owner closes its input or dies.
# The grep guards against a reused process id.
_KEEPER_SCRIPT = f"""trap '' INT TERM USR1 USR2 HUP
if read pid id && [ -n "$id" ]; then
    read nothing
    grep -qsF "$id" "/proc/$pid/cmdline" && kill -9 "$pid"
    rm -f {" ".join(f'"{name}$id"' for name in _SHARED_FILES)}
fi
rm -rf "$0"
"""


@contextmanager
def running(game: vizdoom.DoomGame) -> Iterator[None]:
    """Run the game's engine for the length of the `with` block."""
    folder = Path(tempfile.mkdtemp(prefix="pipeline-vizdoom-"))
    # The keeper has its own session and no worker's tag, so that it outlives the worker that it cleans up for.
    with subprocess.Popen(
        ["/bin/sh", "-c", _KEEPER_SCRIPT, folder],
        bufsize=0,
        stdin=subprocess.PIPE,
        env={"PATH": os.environ.get("PATH", os.defpath)},
        start_new_session=True,
    ) as keeper:
        assert keeper.stdin
        try:
            _start(game, folder, keeper.stdin.fileno())
            yield
        finally:
            game.close()
            with suppress(BrokenPipeError):
                keeper.stdin.write(b"\n")  # a process that was forked from this one may be holding the pipe open


def _start(game: vizdoom.DoomGame, folder: Path, keeper: int) -> None:
    """Start the engine through launch.sh, which writes its process id and instance id to the pipe `keeper`."""
    (folder / "launch").symlink_to(Path(__file__).absolute().with_name("launch.sh"))
    (folder / "vizdoom").symlink_to(vizdoom.exe_path)
    (folder / "keeper").symlink_to(f"/proc/{os.getpid()}/fd/{keeper}")
    game.set_vizdoom_path(str(folder / "launch"))
    game.set_doom_config_path(os.devnull)
    game.init()
    # Both sides have the files open now. Without names, they go even if the keeper is killed too.
    for name in _SHARED_FILES:
        Path(name + game.get_instance_id()).unlink(missing_ok=True)
    shutil.rmtree(folder)
