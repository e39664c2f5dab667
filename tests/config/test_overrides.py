import pytest

from pipeline import ConfigError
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
