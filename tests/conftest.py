import gc
import os
import signal
from contextlib import ExitStack, nullcontext

import pytest
from hypothesis import settings

from tests.support import hydra_cache
from tests.support.forking import linux, popen

LONGEST_FILES = [
    "cluster/test_slurm.py",
    "recovery/test_workers.py",
    "tools/test_chaos.py",
    "training/test_learning_probes.py",
    "export/test_export.py",
    "determinism/test_same_weights.py",
    "ranks/test_training.py",
    "training/test_endings.py",
    "training/test_delivery.py",
    "training/test_learning_cartpole.py",
    "training/test_learning_rows.py",
    "callbacks/test_evaluation.py",
    "cluster/test_sweeps.py",
    "vizdoom/test_engine.py",
    "test_examples.py",
]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # torch's idle threads would spin on the other tests' cores


def pytest_addoption(parser):
    parser.addoption("--cold", action="store_true", help="start every process as a new interpreter, and cache nothing")


def pytest_collection(session):
    """Start the fork servers, which import while this process collects. The controller of xdist needs none."""
    config = session.config
    if config.option.cold or config.option.collectonly or config.pluginmanager.has_plugin("dsession"):
        return
    hydra_cache.install()
    if linux.can_set_proc_entries():
        stack = ExitStack()
        config.add_cleanup(stack.close)
        popen.install({kind: stack.enter_context(popen.running_server(kind)) for kind in ("torch", "actor")})


@pytest.hookimpl(tryfirst=True)  # before xdist hands this worker any test
def pytest_collection_finish():
    gc.collect()
    gc.freeze()  # keeps the modules out of later collections, of which every run in processes starts one
    popen.wait_for_servers()  # or their imports would count against the first test's time limit


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Apply the `cold` marker, to the fixtures that the test sets up too."""
    with popen.cold_starts() if item.get_closest_marker("cold") else nullcontext():
        return (yield)


def pytest_collection_modifyitems(items):
    _start_with_the_longest(items)
    _skip_without_a_gpu(items)


def _start_with_the_longest(items):
    """A long file that started last would keep one worker busy after the others had finished."""
    places = {f"tests/{name}": place for place, name in enumerate(LONGEST_FILES)}
    items.sort(key=lambda item: places.get(item.nodeid.partition("::")[0], len(places)))


def _skip_without_a_gpu(items):
    marked = [item for item in items if item.get_closest_marker("gpu")]
    if marked:
        import torch

        for item in marked if not torch.cuda.is_available() else []:
            item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
