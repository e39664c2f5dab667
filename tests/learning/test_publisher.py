import math

import numpy as np
import pytest

from pipeline import TrainingError
from pipeline.modes.publisher import MailboxPublisher
from pipeline.transport.arena import Arena
from pipeline.transport.weights import WeightsMailbox
from tests.learning.algorithms import runtime_of
from tests.models.builders import build_model


@pytest.fixture
def ends():
    """The predictor has read the first weights, and the learner has taken one step since."""
    learner = runtime_of(build_model())
    with Arena() as arena:
        publisher = MailboxPublisher(arena, learner.algorithm.weights, learner.progress)
        mailbox = WeightsMailbox(publisher.connect(0))
        assert mailbox.take()
        with mailbox.reading():
            learner.progress.updates += 1
        yield learner, publisher, mailbox


def test_a_predictor_that_was_reading_gets_the_weights_on_the_next_call(ends):
    learner, publisher, mailbox = ends
    publisher.publish()
    assert mailbox.take()
    with mailbox.reading():
        learner.algorithm.weights.parameters.add_(1)
        learner.progress.updates += 1
        publisher.publish()
    publisher.publish()
    assert mailbox.take()
    with mailbox.reading() as (arrays, version):
        np.testing.assert_equal((dict(arrays), version), (learner.algorithm.weights.to_arrays(), 2))


@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("name", ["value_head.bias", "returns.scale"])
def test_weights_that_are_not_finite_are_never_published(ends, name, value):
    learner, publisher, mailbox = ends
    learner.algorithm.model.state_dict()[name].fill_(value)
    with pytest.raises(TrainingError, match="not finite"):
        publisher.publish()
    assert not mailbox.take()


def test_newer_weights_wait_for_the_interval_and_a_new_predictors_do_not():
    learner = runtime_of(build_model())
    with Arena() as arena:
        publisher = MailboxPublisher(arena, learner.algorithm.weights, learner.progress, least_seconds=math.inf)
        first = WeightsMailbox(publisher.connect(0))
        assert first.take()
        with first.reading():
            learner.progress.updates += 1
        publisher.publish()
        assert not first.take()
        assert WeightsMailbox(publisher.connect(1)).take()
