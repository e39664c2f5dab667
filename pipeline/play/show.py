"""Turning the episodes of an evaluation into pictures."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image

from pipeline.envs.game import names_of
from pipeline.play.camera import Camera
from pipeline.play.picture import Layout, Moment
from pipeline.play.readings import ActionTable
from pipeline.policy import Decision


class Show(gym.Wrapper):
    """Makes a picture before each step, so that a frame goes with the decision made on it, and one at the end."""

    def __init__(self, camera: Camera, present: Callable[[Image.Image], None]) -> None:
        super().__init__(camera.env)
        self._camera, self._present = camera, present
        self._table = ActionTable(self.action_space, camera.action_names)
        self._layout: Layout | None = None
        self._moment = Moment(episode=0)
        self._has_focus = False

    def note_decision(self, agent: Any, observation: Any, decision: Decision, details: dict[str, np.ndarray]) -> None:
        self._moment.add_value(agent, decision.value)
        if not self._has_focus:  # of agents that act at once, the first is shown
            self._moment.focus(agent, observation, decision.action, details, self._table)
            self._has_focus = True

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._moment = Moment(self._moment.episode + 1)
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        self.take_picture()
        result: Any = self.env.step(action)
        moment, self._has_focus = self._moment, False
        moment.step += 1
        for agent, reward in (result[0]["rewards"] if names_of(self.env) else {None: result[1]}).items():
            moment.returns[agent] = moment.returns.get(agent, 0.0) + float(np.sum(reward))
        return result

    def take_picture(self) -> None:
        frame = self._camera.frame()
        self._layout = self._layout or Layout(frame, self._table, self._moment.depth is not None)
        self._present(self._layout.draw(frame, self._moment))
