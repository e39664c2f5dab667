"""A small DQN (Mnih et al., 2015), written as a user would: one file, named by `algo._target_`."""

import copy

import torch
from torch import nn

from pipeline.algorithms.interface import Algorithm, Update
from pipeline.algorithms.optimizers import Adam
from pipeline.models.backbone import Backbone

EPSILON = 0.2
CAPACITY = 512
WARM_UP = 96  # transitions before the first gradient step
SAMPLED = 64
TARGET_PERIOD = 10


class QNetwork(Backbone):
    def __init__(self, spec):
        super().__init__(spec)
        self.head = nn.Linear(self.feature_size, int(spec.action_space.n))

    def q_values(self, observations, state):
        (tower,), states = self.step_towers(observations, state)
        return self.head(tower.features), states

    def act(self, observations, state, mask=None, noise=None):
        q, states = self.q_values(observations, state)
        value, greedy = q.max(-1)
        action = greedy[:, None].float()
        if noise is not None:
            action = torch.where(noise < EPSILON, (noise / EPSILON * q.shape[1]).floor(), action)
        return {"action": action, "value": value, "state": self.next_state(states, action)}


class DQN(Algorithm):
    model_class = QNetwork

    def __init__(self, model, config, collective):
        super().__init__(model, config, collective)
        self.target = copy.deepcopy(model).requires_grad_(False)
        self.gradients = self.weights.attach_gradients()
        self.optimizer = Adam(self.weights.parameters)
        self.replay = {}

    def train(self, batch, progress):
        self.model.update_observation_moments(batch.observations, batch.valid)
        self.remember(batch)
        if len(self.replay["reward"]) < WARM_UP:
            return
        algo = self.hyperparameters
        for _ in range(algo.epochs):
            if progress.updates % TARGET_PERIOD == 0:
                self.target.load_state_dict(self.model.state_dict())
            chosen = torch.randint(len(self.replay["reward"]), (SAMPLED,))
            loss = self.loss({name: rows[chosen] for name, rows in self.replay.items()})
            self.gradients.zero_()
            loss.backward()
            self.optimizer.step(self.gradients, self.weights.trainable_spans(), algo, algo.lr, progress.updates + 1)
            yield Update(batch, {"td_loss": loss.item()})

    def remember(self, batch):
        usable = batch.has_next | batch.terminated
        new = {"seen": batch.observations[0], "next": batch.next_observations[0], "action": batch.action.long()}
        new |= {"reward": batch.reward, "terminated": batch.terminated}
        for name, rows in new.items():
            self.replay[name] = torch.cat([self.replay.get(name, rows[0, :0]), rows[usable]])[-CAPACITY:]

    def loss(self, rows):
        no_state = rows["reward"].new_zeros(SAMPLED, 0)
        q, _ = self.model.q_values([rows["seen"]], no_state)
        next_q, _ = self.target.q_values([rows["next"]], no_state)
        targets = rows["reward"] + self.hyperparameters.gamma * next_q.amax(-1) * ~rows["terminated"]
        return (q.gather(1, rows["action"])[:, 0] - targets).square().mean()

    def state_dict(self):
        parts = {"target": self.target.state_dict(), "adam": self.optimizer.state, "replay": self.replay}
        return {f"{part}/{name}": tensor for part, tensors in parts.items() for name, tensor in tensors.items()}

    def load_state_dict(self, state):
        parts = {"target": {}, "adam": {}, "replay": {}}
        for key, tensor in state.items():
            part, name = key.split("/")
            parts[part][name] = tensor.to(self.device)
        self.target.load_state_dict(parts["target"])
        self.optimizer.state = parts["adam"]
        self.replay = parts["replay"]


class Undeclared(DQN):
    class model_class(QNetwork):
        def act(self, observations, state, mask=None, noise=None):
            return super().act(observations, state, mask, noise) | {"q": self.q_values(observations, state)[0]}


class OnlyDraws(DQN):
    draws = []  # noqa: RUF012

    def train(self, batch, progress):
        self.draws.append(torch.rand(()).item())
        yield from ()
