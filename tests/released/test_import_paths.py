"""The import paths that stored files, queued jobs and users' scripts name still resolve."""

import importlib
import pkgutil

import pytest

CALLABLES = [
    # The pickles of recorded environments and of crashes name these.
    "pipeline.envs.wrappers:KeepElements",
    "pipeline.envs.depth:DepthLabels",
    "pipeline.envs.envpool:Pool",
    "pipeline.envs.flatland:make_flatland",
    "pipeline.envs.vizdoom:make",
    # The snapshots of a vector environment name this.
    "pipeline.envs.spaces:Leaf",
    # The configuration in a checkpoint names this.
    "pipeline.models.depth:DepthHeads",
    # A job that waits in a Slurm queue names these, in its pickle and in its logging configuration.
    "pipeline.cli.train:train_job",
    "pipeline.runs.logs:ConsoleHandler",
]
MODULES = ["pipeline.policy", "pipeline.runs.summary", "pipeline.callbacks.agent"]


@pytest.mark.parametrize("path", CALLABLES)
def test_a_stored_path_names_a_class_or_a_function(path):
    assert callable(pkgutil.resolve_name(path))


@pytest.mark.parametrize("module", MODULES)
def test_a_public_module_can_be_imported(module):
    assert importlib.import_module(module).__name__ == module
