"""The doctor's warning about a GPU that admits one process, with a script in the place of nvidia-smi."""

from types import SimpleNamespace

import pytest
import torch

from pipeline.config.schema import Config
from pipeline.doctor import machine
from pipeline.doctor.findings import Level


@pytest.fixture
def config(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: SimpleNamespace(uuid="12ab"))
    return Config(device="cuda")


def set_mode(folder, mode):
    script = folder / "nvidia-smi"
    script.write_text(f'#!/bin/sh\n[ "$1" = --id=GPU-12ab ] && echo {mode}\n')
    script.chmod(0o755)


def test_an_exclusive_gpu_is_a_warning_until_the_predictor_is_elsewhere(config, tmp_path):
    set_mode(tmp_path, "Exclusive_Process")
    (finding,) = machine.check_gpu_sharing(config)
    assert finding.level == Level.WARNING
    assert "topology.predictor_device=cpu" in finding.text
    config.topology.predictor_device = "cpu"
    assert not list(machine.check_gpu_sharing(config))


def test_nothing_is_said_of_a_shared_gpu_or_without_nvidia_smi(config, tmp_path):
    assert not list(machine.check_gpu_sharing(config))
    set_mode(tmp_path, "Default")
    assert not list(machine.check_gpu_sharing(config))
