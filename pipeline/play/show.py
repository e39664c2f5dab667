"""Drawing each step of an evaluation's episodes."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image

from pipeline.envs.game import names_of
from pipeline.play.camera import Camera
from pipeline.play.layout import Layout, Moment
from pipeline.play.readings import ActionTable
from pipeline.policy import Decision


class Show(gym.Wrapper):
    """A wrapper that draws a canvas before each step, so that a frame goes with the decision made on it.

    Pass `note_decision` to `Evaluation` as `on_decision`, and call `draw` once more after an episode's last step.
    """

    def __init__(self, camera: Camera, present: Callable[[Image.Image], None]) -> None:
        super().__init__(camera.env)
        self._camera = camera
        self._present = present
        self._table: ActionTable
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
        result = self.env.reset(seed=seed, options=options)
        self._table = ActionTable(self.action_space, self._camera.action_names)  # the reset may rebuild the space
        return result

    def step(self, action: Any) -> Any:
        self.draw()
        result: Any = self.env.step(action)
        moment = self._moment
        self._has_focus = False
        moment.step += 1
        observation, total_reward = result[:2]
        rewards = observation["rewards"] if names_of(self.env) else {None: total_reward}
        for agent, reward in rewards.items():
            moment.returns[agent] = moment.returns.get(agent, 0.0) + float(np.sum(reward))
        return result

    def draw(self) -> None:
        """Draw the current frame with its panel, and present it."""
        frame = self._camera.frame()
        self._layout = self._layout or Layout(frame, self._table, self._moment.depth is not None)
        self._present(self._layout.draw(frame, self._moment))
