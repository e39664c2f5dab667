import sys
from pathlib import Path

from tests.support.running import command, execute


def test_the_installed_command_is_the_same_as_the_module():
    installed = execute(Path(sys.executable).with_name("pipeline"), "--help")
    assert (installed.returncode, installed.stdout) == (0, command("--help").stdout)


def test_a_misspelt_command_is_refused_with_the_nearest():
    done = command("trian")
    assert done.returncode != 0
    assert "Did you mean train?" in done.stderr
