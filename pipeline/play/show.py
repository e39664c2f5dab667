"""Drawing each step of an evaluation's episodes."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image

from pipeline.envs.game import names_of
from pipeline.envs.probe import spaces_by_agent
from pipeline.play.camera import Camera
from pipeline.play.layout import Layout, Moment
from pipeline.play.readings import ActionTable
from pipeline.policy import Decision


class Show(gym.Wrapper):
    """A wrapper that draws a canvas before each step, so that a frame goes with the decision made on it.

    Pass `note_decision` to `Evaluation` as `on_decision`, and call `draw` once more after an episode's last step.
    """

    def __init__(
        self,
        camera: Camera,
        present: Callable[[Image.Image], None],
        is_shown: Callable[[Any], bool] = lambda agent: True,
    ) -> None:
        super().__init__(camera.env)
        self._camera = camera
        self._present = present
        self._is_shown = is_shown  # whether the panel may show an agent's decisions
        self._tables: dict[Any, ActionTable] = {}  # by agent
        self._layout: Layout | None = None
        self._moment = Moment(episode=0)
        self._has_focus = False

    def note_decision(self, agent: Any, observation: Any, decision: Decision, details: dict[str, np.ndarray]) -> None:
        if decision.value is not None:
            self._moment.add_value(agent, decision.value)
        if not self._has_focus and self._is_shown(agent):  # of agents that act at once, the first is shown
            self._moment.focus(agent, observation, decision.action, details, self._tables[agent])
            self._has_focus = True

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._moment = Moment(self._moment.episode + 1)
        result = self.env.reset(seed=seed, options=options)
        spaces = spaces_by_agent(self.env)  # the reset may have rebuilt them
        self._tables = {agent: ActionTable(own[1], self._camera.action_names) for agent, own in spaces.items()}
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
        self._layout = self._layout or Layout(
            frame, max(self._tables.values(), key=len), self._moment.depth is not None
        )
        self._present(self._layout.draw(frame, self._moment))
