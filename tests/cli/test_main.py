import re
import sys
from pathlib import Path

import pytest

from tests.support.running import command, execute

pytestmark = pytest.mark.cold


def test_the_installed_command_is_the_same_as_the_module():
    installed = execute(Path(sys.executable).with_name("pipeline"), "--help")
    assert (installed.returncode, installed.stdout) == (0, command("--help").stdout)


def test_a_misspelt_command_is_refused_with_the_nearest():
    done = command("trian")
    assert done.returncode != 0
    assert "Did you mean train?" in done.stderr


def test_the_version_is_printed():
    assert re.fullmatch(r"pipeline \d+\.\d+\S*\n", command("--version").stdout)


@pytest.mark.parametrize("name", ["train", "eval", "play", "replay"])
def test_help_has_defaults_and_an_example_and_imports_no_torch(name):
    done = execute(sys.executable, "-X", "importtime", "-m", "pipeline", name, "--help")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "pipeline.errors" in imported) == (0, True)
    assert imported.isdisjoint({"torch", "gymnasium"})
    assert re.search(rf"(?s)default.*examples?:\s+pipeline {name} |examples?:\s+pipeline {name} .*default", done.stdout)
