import sys

import pytest

from pipeline import ConfigError
from pipeline.envs.registry import find_spec


@pytest.mark.parametrize(
    ("env_id", "module", "extra"),
    [("LunarLander-v3", "Box2D", "box2d"), ("HalfCheetah-v5", "mujoco", "mujoco"), ("ALE/Pong-v5", "ale_py", "atari")],
)
def test_an_id_whose_extra_is_missing_gives_the_install_command(monkeypatch, env_id, module, extra):
    monkeypatch.setitem(sys.modules, module, None)  # Python's own way to make a module absent
    with pytest.raises(ConfigError, match=rf"pip install .*\[{extra}\]"):
        find_spec(env_id)
