import pytest

from pipeline import ConfigError
from pipeline.callbacks import CallbackFactory
from pipeline.config.compose import compose


def test_a_misspelt_callback_option_gets_the_nearest_name():
    with pytest.raises(ConfigError, match="Did you mean eval"):
        compose(["callbacks=[checkpoint,evl]"])


@pytest.mark.parametrize("content", ["- id: ProgressBarCallback", "id: ProgressBarCallback"])
def test_two_files_that_would_replace_each_other_are_refused(tmp_path, content):
    (tmp_path / "callbacks").mkdir()
    for name in ("one", "two"):
        (tmp_path / "callbacks" / f"{name}.yaml").write_text(content)
    with pytest.raises(ConfigError, match="top key"):
        compose([f"hydra.searchpath=['file://{tmp_path}']", "callbacks=[one,two]"])


def test_a_number_may_come_from_an_environment_variable(monkeypatch):
    monkeypatch.setenv("TASK", "7")
    config, _ = compose(["seed=${oc.env:TASK}", "callbacks=[checkpoint]", "callbacks.checkpoint.args.save_freq='1e4'"])
    assert (config.seed, CallbackFactory.get_callbacks(config.callbacks).callbacks[0].save_freq) == (7, 10_000)
