import json
import math
import os
import pickle
from dataclasses import replace
from pathlib import Path

import pytest
import safetensors.torch
import torch
from safetensors import safe_open

from pipeline import ConfigError, TrainingError
from pipeline.config.schema import Config
from pipeline.runs import checkpoints
from pipeline.runs.checkpoint_file import CHECKPOINT_FORMAT
from pipeline.runs.checkpoints import Checkpoint, load_checkpoint, save_checkpoint, weights_sha256
from pipeline.runs.folder import checkpoint_name
from tests.models.builders import KINDS, build_model

PATH = Path("checkpoints/one.safetensors")


@pytest.fixture
def saved():
    model = build_model(**KINDS["mixed spaces"][0])
    spec, optimizer = model.spec, {"mean/value_head.weight": torch.randn(1, 8)}
    progress = {"steps": 12345, "recent_returns": [1.5]}
    config = Config(model=spec.config, seed=7)
    checkpoint = Checkpoint(config, spec.observation_space, spec.action_space, model.state_dict(), optimizer, progress)
    save_checkpoint(PATH, checkpoint)
    return checkpoint


def rewrite_header(**changes):
    with safe_open(PATH, "pt") as file:
        header = json.loads(file.metadata()["pipeline"])
    tensors = safetensors.torch.load(PATH.read_bytes())
    PATH.write_bytes(safetensors.torch.save(tensors, {"pipeline": json.dumps(header | changes)}))


def test_tensors_come_back_exactly(saved):
    loaded = load_checkpoint(PATH)
    torch.testing.assert_close((loaded.model, loaded.optimizer), (dict(saved.model), saved.optimizer), rtol=0, atol=0)


def test_the_configuration_spaces_and_progress_come_back(saved):
    assert replace(load_checkpoint(PATH), model={}, optimizer={}) == replace(saved, model={}, optimizer={})


def test_what_was_loaded_does_not_change_with_the_file(saved):
    loaded = load_checkpoint(PATH)
    with PATH.open("r+b") as file:
        file.write(bytes(PATH.stat().st_size))
    assert weights_sha256(loaded.model) == weights_sha256(saved.model)


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.9999])
def test_a_file_cut_short_is_refused(saved, share):
    content = PATH.read_bytes()
    PATH.write_bytes(content[: int(len(content) * share)])
    with pytest.raises(ConfigError, match=r"one\.safetensors is damaged"):
        load_checkpoint(PATH)


@pytest.mark.parametrize("part", ["weights", "optimiser", "progress", "checksum's name"])
def test_one_flipped_bit_is_refused(saved, part):
    landmark = {
        "weights": saved.model["value_head.weight"].numpy().tobytes(),
        "optimiser": saved.optimizer["mean/value_head.weight"].numpy().tobytes(),
        "progress": b"2345,",
        "checksum's name": b"sha256",
    }[part]
    content = bytearray(PATH.read_bytes())
    content[content.index(landmark)] ^= 1
    PATH.write_bytes(content)
    with pytest.raises(ConfigError, match="damaged"):
        load_checkpoint(PATH)


def test_a_newer_format_is_refused_with_the_cure(saved):
    rewrite_header(format=CHECKPOINT_FORMAT + 1)
    with pytest.raises(ConfigError, match=f"format {CHECKPOINT_FORMAT + 1}.*Upgrade"):
        load_checkpoint(PATH)


def test_another_programs_safetensors_file_is_refused():
    safetensors.torch.save_file({"weight": torch.ones(1)}, "other.safetensors")
    with pytest.raises(ConfigError, match=r"not a checkpoint.*lacks `pipeline`.*settings"):
        load_checkpoint(Path("other.safetensors"))


def test_a_pickle_is_refused_unopened():
    class LeavesAMark:
        def __reduce__(self):
            return Path.touch, (Path("mark"),)

    Path("model.pt").write_bytes(pickle.dumps(LeavesAMark()))
    with pytest.raises(ConfigError, match="not a checkpoint"):
        load_checkpoint(Path("model.pt"))
    assert not Path("mark").exists()


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_weights_that_are_not_finite_do_not_replace_a_checkpoint(saved, value):
    before = PATH.read_bytes()
    with pytest.raises(TrainingError, match="not finite"):
        save_checkpoint(PATH, replace(saved, model={**saved.model, "value_head.bias": torch.tensor([value])}))
    assert [path.read_bytes() for path in PATH.parent.iterdir()] == [before]


def test_a_state_that_overflows_the_header_comes_back(saved):
    progress = {"callbacks": '"' * 26_000_000}  # escaped twice, each takes four bytes of a header
    save_checkpoint(PATH, replace(saved, progress=progress))
    loaded = load_checkpoint(PATH)
    assert weights_sha256(loaded.model) == weights_sha256(saved.model)
    assert len(loaded.progress["callbacks"]) == 26_000_000


def test_a_path_need_not_be_utf_8(saved):
    path = PATH.rename(os.fsdecode(b"caf\xe9.safetensors"))
    assert load_checkpoint(path).progress == saved.progress


def test_a_checkpoint_that_a_live_run_prunes_gives_way_to_the_newer_one(saved, monkeypatch):
    older = PATH.rename(PATH.with_name(checkpoint_name(1)))
    newer = PATH.with_name(checkpoint_name(2))

    def prune_and_load(path):
        if older.exists():
            older.rename(newer)
        return load_checkpoint(path)

    monkeypatch.setattr(checkpoints, "load_checkpoint", prune_and_load)
    assert checkpoints.open_checkpoint(".")[0] == newer.absolute()


def test_a_flipped_bit_in_the_format_is_damage_and_an_earlier_checkpoint_is_used(saved):
    content = PATH.read_bytes()
    older = PATH.rename(PATH.with_name(checkpoint_name(1)))
    PATH.with_name(checkpoint_name(2)).write_bytes(content.replace(b'format\\": 2', b'format\\": 6'))
    assert checkpoints.open_checkpoint(".")[0] == older.absolute()


def test_a_sound_file_of_a_newer_format_is_not_taken_for_damaged(saved, monkeypatch):
    PATH.rename(PATH.with_name(checkpoint_name(1)))
    monkeypatch.setattr(checkpoints, "_USUAL_FORMAT", 6)
    save_checkpoint(PATH.with_name(checkpoint_name(2)), saved)
    with pytest.raises(ConfigError, match=r"format 6.*Upgrade"):
        checkpoints.open_checkpoint(".")
