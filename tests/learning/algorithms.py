"""The on-policy algorithm outside a run, on batches that a test makes."""

from pipeline.algorithms.interface import Progress
from pipeline.algorithms.on_policy import OnPolicy
from pipeline.config.schema import AlgoConfig, Config
from pipeline.data.episodes import Episodes
from pipeline.data.source import Round
from pipeline.envs.probe import EnvFacts
from pipeline.ranks.collective import Collective
from pipeline.training.policy_runtime import PolicyRuntime
from tests.models.builders import KINDS

ALGORITHMS = {
    "appo": {"returns": "gae", "clip": 0.2, "normalize_advantages": True},
    "impala": {"returns": "vtrace", "clip": None},
    "a3c": {
        "returns": "nstep",
        "clip": None,
        "normalize_advantages": False,
        "loss_reduction": "sum",
        "optimizer": "rmsprop",
    },
}
CASES = list(zip(KINDS, [*ALGORITHMS, "appo", "impala", "appo", "appo", "impala"], strict=True))
# RMSProp that never leaves its first mean of 1 is plain gradient descent.
DESCENT = {"optimizer": "rmsprop", "rmsprop_decay": 1.0, "optimizer_eps": 1e-12}


def runtime_of(model, collective=None, **algo):
    settings = {"rollout": 6, "batch_size": 24, "minibatches": 1, "epochs": 1, "lr": 0.01, "entropy_coef": 0.01}
    config = Config(model=model.spec.config, algo=AlgoConfig(**settings | algo))
    facts = EnvFacts(model.spec.observation_space, model.spec.action_space, None, False, None, True, 0.0)
    return PolicyRuntime(facts, OnPolicy(model, config, collective or Collective()), Progress(), None)


def updates_on(runtime, batch):
    return runtime.train(Round(batch, Episodes(), int(batch.valid.sum())))


def train_round(runtime, batch):
    return [update.metrics for update in updates_on(runtime, batch)]
