"""Pong straight from the emulator, so that both peers step the same code under either Gymnasium."""

from typing import Any

import ale_py
import cv2
import gymnasium as gym
import numpy as np
from ale_py.roms import get_rom_path

SIDE = 84
SKIP = 4
STACK = 4


class Pong(gym.Env):
    """Pong with grey, skipped and stacked frames, channels first. It reads only the frames that are pooled."""

    def __init__(self) -> None:
        cv2.setNumThreads(0)
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        self._emulator = ale_py.ALEInterface()
        self._emulator.setFloat("repeat_action_probability", 0.0)
        self._emulator.loadROM(str(get_rom_path("pong")))
        self._actions = self._emulator.getMinimalActionSet()
        self._screens = np.zeros((2, *self._emulator.getScreenDims()), np.uint8)
        self._frames: list[np.ndarray] = []
        self.action_space = gym.spaces.Discrete(len(self._actions))
        self.observation_space = gym.spaces.Box(0, 255, (STACK, SIDE, SIDE), np.uint8)

    def reset(self, **_: Any) -> tuple[np.ndarray, dict]:
        self._emulator.reset_game()
        for screen in self._screens:
            self._emulator.getScreenGrayscale(screen)
        self._frames = [self._frame()] * STACK
        return np.array(self._frames), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        move = self._actions[int(action)]
        reward = sum(self._emulator.act(move) for _ in range(SKIP - len(self._screens)))
        for screen in self._screens:
            reward += self._emulator.act(move)
            self._emulator.getScreenGrayscale(screen)
        self._frames = [*self._frames[1:], self._frame()]
        return np.array(self._frames), float(reward), self._emulator.game_over(), False, {}

    def _frame(self) -> np.ndarray:
        pooled = np.maximum(self._screens[0], self._screens[1])
        return cv2.resize(pooled, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
