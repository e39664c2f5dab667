"""The protocol of a ring and its slots, between a real writer, predictor and source, any of whom may be dropped.

A side dies just before or just after one of its semaphore operations, which is where it hands memory over.
"""

from contextlib import ExitStack, suppress

import numpy as np
import torch
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from pipeline.actor.episode_info import InfoNumbers
from pipeline.actor.layout import ring_layout
from pipeline.actor.seating import Seating
from pipeline.actor.single_writer import SingleWriter
from pipeline.actor.start import Start
from pipeline.config.schema import AlgoConfig, Config
from pipeline.data.ring_source import RingSource
from pipeline.data.round_buffer import RoundBuffer
from pipeline.envs.kinds import build_group
from pipeline.envs.probe import probe
from pipeline.envs.recipe import Recipe
from pipeline.models.layout import ModelLayout
from pipeline.predictor.predictor import Predictor, PredictorJob
from pipeline.predictor.routing import Part, Route
from pipeline.transport.arena import Arena
from pipeline.transport.gauges import create_gauges
from pipeline.transport.ring import Ring
from tests.support.probes import Counter
from tests.support.rings import addresses_of

STEPS, AGENTS = 2, 2
CONFIG = Config(algo=AlgoConfig(rollout=STEPS))
deaths = st.integers(0, 7)


class Died(BaseException):
    pass


class Fuse:
    """Ends one side at a chosen moment. There are two moments to each operation on a ring's semaphores."""

    def __init__(self):
        self.left = None

    def attach(self, ring):
        for channel in (ring.requests, ring.replies, ring.filled, ring.free):
            channel.take, channel.post = self.around(channel.take), self.around(channel.post)

    def around(self, operation):
        def guarded():
            self.tick()
            result = operation()
            self.tick()
            return result

        return guarded

    def tick(self):
        if self.left == 0:
            raise Died
        if self.left is not None:
            self.left -= 1


def name_of(observations):
    """Give each (environment, episode, step) a number of its own."""
    return observations @ np.float32([1000, 10_000, 1])


class Echo:
    """A router and its network, whose answers show which request they belong to."""

    def __init__(self, fuse, rings):
        self.meanwhile = lambda: None
        fuse.attach(rings[0])

    def route(self, requests):
        yield Route(self, AGENTS, [Part(requests[0], requests[0].ring, slice(None), slice(0, AGENTS))], requests, [0])

    def stage(self, ring, rollout, row, columns, rows):
        self.seen = ring.rows["observation0"][rollout % ring.layout.rollouts, row].copy()
        self.state = ring.state.copy()

    def run(self, size):
        self.meanwhile()
        return {"action": self.seen[:, 2:] % 3, "value": name_of(self.seen), "state": self.state + 1}


class RingMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack, self.address = ExitStack(), None

    @initialize(rollouts=st.integers(2, 3))
    def open(self, rollouts):
        self.arena = self.stack.enter_context(Arena())
        self.lives = 0
        self.facts = probe(self.recipe(), 0)
        layout = ring_layout(CONFIG, self.facts, ModelLayout({"count": 1}), Seating(), rollouts)
        (self.address,) = addresses_of(self.arena, layout, AGENTS)
        (self.gauge,) = create_gauges(self.arena, 1)
        self.source = RingSource([Ring(self.address)], [RoundBuffer(layout, AGENTS, True, [])])
        (self.reader,) = self.source.readers
        self.source.open()
        self.rounds, self.released, self.is_training, self.last_row = 0, 0, False, None
        self.first_rollouts = set()
        self.start_actor()
        self.start_predictor()

    def recipe(self):
        """Each actor's environments count their episodes from a number of their own."""
        first_episode = 30 * (self.lives % 20)

        def build(env_index):
            env = Counter(env_index)
            env.episode += first_episode
            return env

        return Recipe.from_config(CONFIG.env, build)

    def start_actor(self):
        """Do what `Recovery` does."""
        self.source.collect()
        self.reader.reopen()
        self.lives += 1
        self.first_rollouts.add(self.reader.arrived)
        ring, self.actor_fuse = Ring(self.address), Fuse()
        self.actor_fuse.attach(ring)
        envs = build_group(self.recipe(), self.facts, range(AGENTS), 0, self.stack)
        start = Start(self.reader.arrived, [])
        self.writer = SingleWriter(
            envs, ring, start, seed=0, reward_index=None, log_keys=[], info_numbers=InfoNumbers()
        )

    def start_predictor(self):
        def make_router(rings, owner, fallback):
            self.echo = Echo(self.predictor_fuse, rings)
            return self.echo

        self.predictor_fuse = Fuse()
        job = PredictorJob(
            device=torch.device("cpu"),
            accelerate=False,
            make_router=make_router,
            rings=[self.address],
            doorbell=self.address.doorbells.predictor,
            gauge=self.gauge,
        )
        self.predictor = Predictor(job, self.stack)

    @rule(turns=st.integers(1, 7))
    def both_work(self, turns):
        for _ in range(turns):
            self.actor_steps()
            self.predictor_steps()

    @rule()
    def actor_steps(self):
        self.writer.step()

    @rule()
    def predictor_steps(self):
        self.predictor.step()

    @rule(moment=deaths)
    def actor_dies(self, moment):
        self.actor_fuse.left = moment
        with suppress(Died):
            self.writer.step()
        self.start_actor()

    @rule(moment=deaths)
    def predictor_dies(self, moment):
        self.predictor_fuse.left = moment
        with suppress(Died):
            self.predictor.step()
        self.start_predictor()

    @rule(steps=st.integers(0, 4))
    def actor_is_replaced_during_a_forward_pass(self, steps):
        def replace_actor():
            self.start_actor()
            for _ in range(steps):
                self.writer.step()

        self.echo.meanwhile = replace_actor
        self.predictor.step()
        self.echo.meanwhile = lambda: None

    @rule()
    def learner_takes_or_releases(self):
        if self.is_training:
            self.source.release()
            self.released += 1
            self.is_training = False
        elif round_ := self.source.take():
            self.check_rollout(round_.batch)
            self.rounds += 1
            self.is_training = True

    def check_rollout(self, batch):
        seen, valid = batch.observations[0].numpy(), batch.valid.numpy()
        following = batch.next_observations[0].numpy()
        np.testing.assert_equal(batch.value.numpy(), name_of(seen), "an answer went to another request")
        np.testing.assert_equal(batch.next_value.numpy()[valid], name_of(following)[valid])
        np.testing.assert_equal(batch.initial_state.numpy()[:, 0], seen[0, :, 2], "a state was lost or used twice")
        np.testing.assert_equal(following[valid], (seen + np.float32([0, 0, 1]))[valid], "a step was lost")
        taken = [Counter.reward(*map(int, row), int(row[2]) % 3) for row in seen[valid]]
        assert batch.reward.numpy()[valid].tolist() == taken
        if self.rounds in self.first_rollouts:
            assert batch.first[0].all()
        else:
            np.testing.assert_equal(seen[0], self.last_row, "a rollout was lost or doubled")
        self.last_row = batch.last_observations[0][0].numpy().copy()

    @invariant()
    def the_actor_never_gets_ahead_of_the_ring(self):
        self.source.collect()
        assert self.reader.granted == self.released + self.address.layout.rollouts
        assert self.rounds <= self.reader.arrived <= self.reader.granted

    def teardown(self):
        """Whatever has happened, rollouts must keep coming, and then stop where the ring is full."""
        with self.stack:
            if self.address is None:
                return
            goal = self.rounds + 4
            for _ in range(20):
                self.both_work(STEPS + 1)
                self.learner_takes_or_releases()
            assert self.rounds >= goal, "the two sides wait for each other"
            self.both_work(20)
            assert self.source.at_rest()


TestProtocol = RingMachine.TestCase
TestProtocol.settings = settings(max_examples=60, stateful_step_count=30)
