"""What each rank runs: it trains, and writes down its own weights and what its callback saw."""

import json
import os
import sys
from pathlib import Path

import gymnasium as gym

import pipeline
from pipeline.callbacks import BaseCallback


class Numbered(gym.Wrapper):
    def __init__(self, env_index):
        super().__init__(gym.make("Pendulum-v1" if Path("continuous").exists() else "CartPole-v1"))
        self.number = env_index

    def step(self, action):
        if self.number == 5 and Path("crash").exists():
            raise RuntimeError("the pole snapped")
        return super().step(action)


def meddle(call, agent):
    """Change one thing at a time of all that only rank 0's callbacks see."""
    if call == 1:
        agent.config.algo.lr /= 10
    elif call == 3:
        agent.config.algo.max_grad_norm = 0.01
    elif call == 5:
        agent.model.value_head.bias.data.add_(1)
    elif call == 7:
        agent.model.returns.mean.add_(1)
    elif call == 9:
        agent.model.policy_head.requires_grad_(False)


class Census(BaseCallback):
    def _on_step(self):
        if self.n_calls == 2:
            Path(f"census{os.environ['RANK']}.json").write_text(json.dumps(self.training_env.get_attr("number")))
        if Path("meddle").exists():
            meddle(self.n_calls, self.agent)
        return not Path("stop").exists()


if __name__ == "__main__":
    from pipeline.algorithms.interface import Algorithm
    from pipeline.runs.checkpoints import weights_sha256

    learners, build = [], Algorithm.__init__
    Algorithm.__init__ = lambda self, *args: (learners.append(self), build(self, *args))[1]  # only to look at it later
    result = pipeline.train(Numbered, ["env=cartpole", "device=cpu", *sys.argv[2:]], [Census()], sys.argv[1])
    seen = {"weights": weights_sha256(learners[0].model.state_dict()), "steps": result.steps, "status": result.status}
    Path(f"rank{os.environ['RANK']}.json").write_text(json.dumps(seen))
