"""A virtual environment for each peer, as their requirements clash with ours and with each other's."""

import subprocess
import sys

from benchmark.job import JobError
from benchmark.peers import Peer


def ensure_installed(peer: Peer, cure: str = "Leave it out with --peers or --no-peers.") -> None:
    """Build the peer's environment, unless a complete one with the same pins is already there."""
    stamp = peer.venv / "installed.txt"
    recipe = "\n".join([str(peer.venv), sys.version, *peer.installs])
    if stamp.exists() and stamp.read_text() == recipe:
        return
    print(f"Installing {peer.name} into {peer.venv} ...", file=sys.stderr)
    _run(peer, cure, [sys.executable, "-m", "venv", "--clear", str(peer.venv)])
    for arguments in peer.installs:
        _run(peer, cure, [peer.python, "-m", "pip", "install", "--quiet", *arguments.split()])
    # This proves the installation, and keeps a cold disk cache out of the first round's start-up.
    _run(peer, cure, [peer.python, "-c", f"import ale_py, cv2, benchmark.drivers.{peer.driver}"])
    # The stamp is written last, so that an interrupted installation is started afresh.
    stamp.write_text(recipe)


def _run(peer: Peer, cure: str, command: list[str]) -> None:
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if result.returncode != 0:
        raise JobError(f"{result.stdout[-2000:]}\nCould not install {peer.name}: `{' '.join(command)}` failed. {cure}")
