import pytest
from gymnasium.spaces import Box, Discrete

from pipeline import ConfigError
from tests.support.running import train_inline
from tests.support.toys import Paid, Strict


@pytest.mark.parametrize(
    ("env", "overrides", "named"),
    [
        (Paid, ["model.hidden=[1000000000]"], r"model.hidden=\[1000000000\]"),
        (Paid, ["model.lstm=[10000000]"], r"model.lstm=\[10000000\]"),
        (Paid, ["model=gru", "model.memory.widths=[10000000]"], r"model.memory.widths=\[10000000\]"),
        (lambda: Strict(Box(0, 1, (3, 8, 8))), ["model.conv_features=1e12"], "model.conv_features=1000000000000"),
        (lambda: Strict(Discrete(2**31)), [], "observation.*2,147,483,648"),
        (lambda: Strict(action_space=Discrete(2**31)), [], "action.*2,147,483,648"),
    ],
)
def test_a_network_that_cannot_fit_in_memory_is_refused_with_its_size_and_the_limit(env, overrides, named):
    with pytest.raises(ConfigError, match=rf"at least [\d,.]+ GiB.* has [\d,.]+ GiB.*{named}"):
        train_inline(env, *overrides, "algo.batch_size=4096")
