"""Specifications, in Python and as OmegaConf objects."""

from pathlib import Path

import pytest
from omegaconf import OmegaConf

from pipeline import ConfigError
from pipeline.callbacks import CallbackFactory, CallbackList, CheckpointCallback, ProgressBarCallback
from tests.callbacks.subjects import Signature, train

SIGNATURE = "tests.callbacks.subjects.Signature"


def signing(word):
    return {"id": SIGNATURE, "args": {"word": word}}


def nesting(callbacks):
    return {"id": "EveryNTimesteps", "args": {"n_steps": 1, "callbacks": callbacks}}


FORMS = {
    "list": ([signing("a"), signing("b")], ["a", "b"]),
    "nested lists": ([signing("a"), [signing("b"), [signing("c")]], []], ["a", "b", "c"]),
    "lone mapping": (signing("a"), ["a"]),
    "no args": ([{"id": SIGNATURE}], ["unnamed"]),
    "null args": ({"id": SIGNATURE, "args": None}, ["unnamed"]),
    "by name": ({"second": signing("b"), "removed": None, "first": [signing("a")]}, ["b", "a"]),
    "list in an event": (nesting([signing("a"), signing("b")]), ["a", "b"]),
    "lone mapping in an event": (nesting(signing("a")), ["a"]),
    "empty": ([], []),
}


@pytest.mark.parametrize("convert", [lambda specs: specs, OmegaConf.create], ids=["Python", "OmegaConf"])
@pytest.mark.parametrize("form", FORMS)
def test_a_form_loads_in_order(form, convert):
    specs, words = FORMS[form]
    family = CallbackFactory.get_callbacks(convert(specs)).with_nested()
    assert [callback.word for callback in family if isinstance(callback, Signature)] == words


def test_train_takes_instances_and_specifications_and_runs_them_before_the_configurations():
    given = (Signature("a"), [signing("b")], OmegaConf.create([signing("c")]))
    train(given, f"+callbacks.mine={{id:{SIGNATURE},args:{{word:d}}}}")
    assert Path("run/signatures.txt").read_text().split() == ["a", "b", "c", "d"]


def test_one_specification_still_gives_a_list():
    assert isinstance(CallbackFactory.get_callbacks(signing("a")), CallbackList)


def test_interpolations_are_resolved():
    settings = OmegaConf.create({"name": "a", "callback": signing("${name}")})
    assert CallbackFactory.get_callback(settings.callback).word == "a"


def test_an_import_path_may_use_a_colon():
    assert isinstance(CallbackFactory.get_callback({"id": "tests.callbacks.subjects:Signature"}), Signature)


@pytest.mark.parametrize("name", ["Mine", "CheckpointCallback"])
def test_register_adds_or_replaces_an_id(name, monkeypatch):
    monkeypatch.setattr(CallbackFactory, "_classes", dict(CallbackFactory._classes))  # undone afterwards
    CallbackFactory.register(name, ProgressBarCallback)
    assert isinstance(CallbackFactory.get_callback({"id": name}), ProgressBarCallback)


def test_an_unknown_id_is_a_value_error():
    with pytest.raises(ValueError, match="one of: CheckpointCallback"):
        CallbackFactory.get_callback({"id": "Zzz"})


def checkpoint(**arguments):
    return {"id": "CheckpointCallback", "args": arguments}


@pytest.mark.parametrize(
    ("specs", "message"),
    [
        ({"id": "ChekpointCallback"}, "Did you mean CheckpointCallback"),
        (checkpoint(save_frq=1), "Did you mean save_freq"),
        (nesting(checkpoint(save_frq=1)), "EveryNTimesteps: .*Did you mean save_freq"),
        ({"id": "CheckpointCallback", "arg": {"save_freq": 1}}, "Did you mean args"),
        ({"id": "CheckpointCallback", "args": [1]}, "Give a mapping"),
        ({"id": "tests.callbacks.subjects.Signatur"}, "Did you mean Signature"),
        ({"id": "tests.callbacks.subjects.endless"}, "is not a callback"),
        ({"eval": {"args": {"eval_freq": 5}}}, r"\+callbacks=eval"),
        ("checkpoint", "is not a callback"),
        (CheckpointCallback, "Give an instance"),
        (checkpoint(), "missing a required argument: 'save_freq'"),
        (checkpoint(save_freq="often"), "save_freq=often is not allowed"),
        (checkpoint(save_freq=-1), "save_freq=-1 is not allowed"),
        (checkpoint(save_freq=1, keep_last=0), "keep_last=0 is not allowed"),
        (checkpoint(save_freq=1, save_replay_buffer=True), "saves its replay by itself"),
        (checkpoint(save_freq=1, name_prefix="a/b"), "Put folders in save_path"),
        ({"id": "EvalCallback", "args": {"stop_logic": "XOR"}}, "Use OR or AND"),
        (nesting({"id": "TrajectorySnapshotCallbacks"}), "cannot be nested"),
    ],
)
def test_a_mistake_is_refused_with_its_cure(specs, message):
    with pytest.raises(ConfigError, match=message):
        CallbackFactory.get_callbacks(specs)


@pytest.mark.parametrize("spec", [{"id": "ChekpointCallback"}, checkpoint(save_frq=1)])
def test_a_mistake_is_refused_before_there_is_a_run_folder(spec):
    with pytest.raises(ConfigError):
        train([spec])
    assert not Path("run").exists()
