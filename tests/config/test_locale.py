"""Names that are not ASCII, in a locale that has only ASCII."""

import pytest

from tests.config.test_preset_versions import own_files
from tests.support.running import command

pytestmark = pytest.mark.cold  # an interpreter reads its locale as it starts


@pytest.fixture(autouse=True)
def ascii_locale(monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    monkeypatch.setenv("PYTHONUTF8", "0")
    own_files({"env/mine.yaml": "name: été\nid: CartPole-v1"})


@pytest.mark.parametrize("arguments", [[], ["-m", "hydra.sweep.dir=${env.name}"]], ids=["run", "sweep"])
def test_a_folder_that_the_locale_cannot_name_is_refused_with_the_cure(arguments):
    done = command("train", "--config-dir", "my", "env=mine", *arguments)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert "locale" in line
    assert "LC_ALL=C.UTF-8" in line


def test_a_name_that_the_locale_cannot_show_is_escaped():
    assert r"name: \xe9t\xe9" in command("train", "--config-dir", "my", "env=mine", "--cfg", "job").stdout
