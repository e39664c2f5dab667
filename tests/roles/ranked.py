"""What each of two ranks runs: self-play between unequal sides. It writes down the weights of its own roles."""

import json
import os
from pathlib import Path

from pipeline.algorithms.interface import Algorithm
from pipeline.callbacks import SelfplayCallback
from pipeline.runs.checkpoints import weights_sha256
from tests.roles.runs import train

if __name__ == "__main__":
    learners, build = [], Algorithm.__init__
    Algorithm.__init__ = lambda self, *args: (learners.append(self), build(self, *args))[1]  # only to look at it later
    size = f"topology.envs_per_actor={4 + 3 * int(os.environ['RANK'])}"  # the ranks' roles must keep in step even so
    train(
        "Tug", "run", "total_steps=2000", "+env.kwargs.unequal=true", size, callbacks=[SelfplayCallback(save_freq=500)]
    )
    weights = [weights_sha256(learner.model.state_dict()) for learner in learners]
    Path(f"rank{os.environ['RANK']}.json").write_text(json.dumps(weights))
