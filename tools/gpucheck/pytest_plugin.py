"""A pytest plugin that collects the suite without the project's extras, and can select the GPU tests' CPU variants."""

import re
from collections.abc import Generator

import pytest

_MISSING_PACKAGE = re.compile(r"^E +ModuleNotFoundError: No module named '(\w+)'$", re.MULTILINE)
_GPU_MARK_OR_FIXTURE = re.compile(r"\bgpu\b")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--cpu-variants", action="store_true", help="run only the CPU variants of the tests marked gpu")


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    """Leave out a file that needs a missing package. It stays an error if the file may hold GPU tests."""
    report = yield
    if report.passed or not isinstance(collector, pytest.Module):
        return report
    needs_package = report.skipped or _MISSING_PACKAGE.search(report.longreprtext)
    if needs_package and not _GPU_MARK_OR_FIXTURE.search(collector.path.read_text()):
        return pytest.CollectReport(report.nodeid, "passed", longrepr=None, result=[])
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """With --cpu-variants, keep the unmarked cases of each test function that has a case marked gpu."""
    if not config.getoption("--cpu-variants"):
        return
    gpu_functions = {_function_of(item) for item in items if item.get_closest_marker("gpu")}
    items[:] = [item for item in items if _function_of(item) in gpu_functions and not item.get_closest_marker("gpu")]


def _function_of(item: pytest.Item) -> str:
    return item.nodeid.partition("[")[0]
