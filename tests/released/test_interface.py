"""What users' scripts, commands and configurations may name is what interface.txt records."""

import pytest

pytest.importorskip("flask")

from tests.released.interface import RECORD, interface

TO_RECORD = "run: python -m tests.released.interface"


@pytest.fixture(scope="module")
def now():
    return set(interface())


@pytest.fixture(scope="module")
def recorded():
    return set(RECORD.read_text().splitlines())


def test_nothing_public_is_removed_or_changed(now, recorded):
    assert not sorted(recorded - now), f"Put these back. If every old use still works, {TO_RECORD}"


def test_whatever_is_new_is_recorded(now, recorded):
    assert not sorted(now - recorded), f"These are new. To make them public for good, {TO_RECORD}"
