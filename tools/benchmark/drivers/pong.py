"""ALE's native vector Pong, with the options of `env=atari`.

ALE's Gymnasium class needs a newer Gymnasium than Sample Factory's, so both peers use the C++ class under it.
"""

import gymnasium as gym
import numpy as np
from ale_py._ale_py import ALEVectorInterface  # `ale_py` exports it only beside a newer Gymnasium
from ale_py.roms import get_rom_path

SIDE = 84
STACK = 4


class Pongs:
    """Several games, of which each starts again in the step that ends it."""

    def __init__(self, count: int, threads: int, seed: int) -> None:
        rom = get_rom_path("pong")
        assert rom is not None
        self._games = ALEVectorInterface(
            rom_path=rom,
            num_envs=count,
            frame_skip=4,
            stack_num=STACK,
            img_height=SIDE,
            img_width=SIDE,
            grayscale=True,
            maxpool=True,
            noop_max=30,
            use_fire_reset=True,
            episodic_life=False,
            life_loss_info=False,
            reward_clipping=False,
            max_episode_steps=108_000,
            repeat_action_probability=0.25,
            full_action_space=False,
            batch_size=0,
            num_threads=threads,
            thread_affinity_offset=-1,
            autoreset_mode="SameStep",
        )
        self._indices = np.arange(count)
        self._seed = seed
        self._paddle_strengths = np.ones(count, np.float32)
        self.action_space = gym.spaces.Discrete(len(self._games.get_action_set()))
        self.observation_space = gym.spaces.Box(0, 255, (STACK, SIDE, SIDE), np.uint8)

    def reset(self) -> np.ndarray:
        return self._games.reset(self._indices, self._seed + self._indices)[0]

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return the observations, rewards, terminations and truncations."""
        self._games.send(actions, self._paddle_strengths)
        observations, rewards, terminated, truncated, _ = self._games.recv()
        return observations, rewards.astype(np.float32), terminated, truncated
