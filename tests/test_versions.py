"""The package refuses the versions of Python and of its dependencies with which it is known to fail."""

import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from tests.support.running import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def test_python_3_14_is_refused():
    assert list(SpecifierSet(PROJECT["requires-python"]).filter(["3.11.0", "3.13.9", "3.14.0"])) == ["3.11.0", "3.13.9"]


@pytest.mark.parametrize(
    ("extra", "name", "version"), [("selfplay", "openskill", "6.1.3"), ("onnx", "onnxscript", "0.5.7")]
)
def test_a_dependency_that_does_not_work_is_refused(extra, name, version):
    requirements = [Requirement(line) for line in PROJECT["optional-dependencies"][extra]]
    (allowed,) = [requirement.specifier for requirement in requirements if requirement.name == name]
    assert version not in allowed
