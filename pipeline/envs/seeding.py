"""Randomness as a function of (seed, global agent number, counter), so that no worker has a say in it."""

import numpy as np

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
# The independent streams that one seed gives.
_EPISODES = 0
_NOISE = 1
_FRESH = 2


def _mix(keys: np.ndarray, counters: np.ndarray) -> np.ndarray:
    """Return output number `counters` of the SplitMix64 generators that start at `keys`."""
    x = keys + (counters.astype(np.uint64) + np.uint64(1)) * _GOLDEN
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def fresh_seed(seed: int, occasion: int) -> int:
    """Return a seed derived from `seed`, for something that starts again and should not repeat its first start."""
    key = _mix(np.array([seed], np.uint64), np.array([_FRESH]))
    return int(_mix(key, np.array([occasion]))[0]) >> 1


def limited_seed(seed: int | None, seeds: int | None) -> int | None:
    """Return the seed that an environment gets in place of `seed`. `seeds` is the value of `env.seeds`."""
    if seed is None or seeds is None:
        return seed
    return seed % seeds if seeds else None


class AgentRandomness:
    """The episode seeds and the sampling noise of a range of agents."""

    def __init__(self, seed: int, agents: range) -> None:
        streams = _mix(np.array([seed], np.uint64), np.array([_EPISODES, _NOISE]))
        self._episode_keys, self._noise_keys = _mix(streams[:, None], np.array(agents))  # [agents] each

    def episode_seeds(self, episodes: np.ndarray) -> list[int]:
        """Return the seed of one episode per agent. A seed has 30 bits, so that an int32 can count up from it."""
        return (_mix(self._episode_keys, episodes) >> np.uint64(34)).tolist()

    def episode_seed(self, index: int, episode: int) -> int:
        """Return the seed of one episode of the agent at `index` in the range."""
        return int(_mix(self._episode_keys[index : index + 1], np.array([episode]))[0]) >> 34

    def noise(self, first_row: int, rows: int, size: int) -> np.ndarray:
        """Return the noise of consecutive rows: [rows, agents, size] float32, uniform and strictly inside (0, 1)."""
        return self._uniform(np.arange(first_row * size, (first_row + rows) * size).reshape(rows, 1, size))

    def noise_at(self, rows: np.ndarray, size: int) -> np.ndarray:
        """Return the noise of one row per agent, [agents, size], with the values that `noise` gives those rows."""
        return self._uniform(rows[:, None] * size + np.arange(size))

    def _uniform(self, counters: np.ndarray) -> np.ndarray:
        bits = _mix(self._noise_keys[:, None], counters) >> np.uint64(41)
        return (bits.astype(np.float32) + np.float32(0.5)) * np.float32(2.0**-23)
