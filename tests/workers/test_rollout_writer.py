"""env.log_keys, from an episode's final info to episodes.csv."""

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from pipeline import ConfigError, EnvError
from tests.support.running import episodes_of, train_inline
from tests.support.toys import Paid, vectorised


def logged(make, *keys):
    result = train_inline(make, f"env.log_keys=[{','.join(keys)}]")
    return {tuple(row[key] for key in keys) for row in episodes_of(result.run_dir)}


def test_numbers_flags_and_text_are_logged():
    info = {"score": np.float32(-1.5), "won": True, "map": "café, north"}
    assert logged(lambda: Paid(info=info), "score", "won", "map") == {("-1.5", "1", "café, north")}


def test_a_key_that_the_info_lacks_is_left_empty():
    assert logged(Paid, "score") == {("",)}


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_environments_final_info_is_logged(mode):
    assert logged(vectorised(lambda: Paid(info={"score": 3}), mode), "score") == {("3",)}


def test_a_value_too_long_to_log_is_refused_by_name():
    with pytest.raises(EnvError, match="story"):
        logged(lambda: Paid(info={"story": "x" * 1000}), "story")


def test_a_key_named_twice_is_refused():
    with pytest.raises(ConfigError, match="log_keys"):
        logged(Paid, "score", "score")
