import math

import numpy as np
import pytest

from pipeline import TrainingError
from pipeline.algorithms.on_policy import Learner
from pipeline.config.schema import AlgoConfig
from pipeline.training.publisher import Publisher
from pipeline.transport.arena import Arena
from pipeline.transport.weights import WeightsMailbox, create_mailboxes
from tests.models.builders import build_model


@pytest.fixture
def ends():
    learner = Learner(build_model(), AlgoConfig(), spare_rows=True, seed=0)
    with Arena() as arena:
        addresses = create_mailboxes(arena, learner.weights.to_arrays(), 1)
        yield learner, Publisher(learner, addresses), WeightsMailbox(addresses[0])


def test_a_predictor_that_was_reading_gets_the_weights_on_the_next_call(ends):
    learner, publisher, mailbox = ends
    publisher.publish()
    assert mailbox.take()
    with mailbox.reading():
        learner.weights.parameters.add_(1)
        learner.updates += 1
        publisher.publish()
    publisher.publish()
    assert mailbox.take()
    with mailbox.reading() as (arrays, version):
        np.testing.assert_equal((dict(arrays), version), (learner.weights.to_arrays(), 1))


@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("name", ["value_head.bias", "returns.scale"])
def test_weights_that_are_not_finite_are_never_published(ends, name, value):
    learner, publisher, mailbox = ends
    learner.model.state_dict()[name].fill_(value)
    with pytest.raises(TrainingError, match="not finite"):
        publisher.publish()
    assert not mailbox.take()
