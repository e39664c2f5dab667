"""The `stored` fixture, which runs a test once for each release."""

import json
import shutil
from pathlib import Path

import pytest

from tests.released.make import HERE
from tests.released.stored import RELEASES, Stored


@pytest.fixture(params=RELEASES)
def release(request):
    """Return the folder that holds one release's runs."""
    return HERE / request.param


@pytest.fixture
def stored(release):
    """Return a function that copies one of the release's runs, by name, into the test's folder."""

    def copy(name):
        folder = shutil.copytree(release / name, Path(name).absolute())
        return Stored(folder, json.loads((release / f"{name}.json").read_text()))

    return copy
