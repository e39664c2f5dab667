import numpy as np
import pytest

from pipeline.accel.cpu_pass import CpuPass
from pipeline.accel.flat import FlatWeights
from pipeline.predictor.forward_pass import ForwardPass
from tests.models.builders import KINDS, build_model
from tests.workers.passes import CAPACITY, answers, shape_of


@pytest.mark.parametrize("kind", KINDS)
def test_graphs_give_the_bits_of_the_eager_pass_and_follow_new_weights(kind):
    settings, masked = KINDS[kind]
    model, newer = build_model(**settings), build_model(seed=1, **settings)
    weights, graphed = FlatWeights(model), CpuPass(model, shape_of(model, masked), CAPACITY)
    for expected in (build_model(**settings), newer):
        weights.load_arrays(FlatWeights(expected).to_arrays())
        eager = ForwardPass(expected, shape_of(model, masked), CAPACITY)
        for size in (3, 1, 3):
            np.testing.assert_equal(answers(graphed, model, masked, size), answers(eager, model, masked, size))
    assert graphed.graphs[1] and graphed.graphs[3]


def test_a_large_batch_has_no_graph_and_its_requests_survive_the_attempt():
    model = build_model(hidden=[512])
    graphed, eager = (kind(model, shape_of(model, False), 1024) for kind in (CpuPass, ForwardPass))
    np.testing.assert_equal(answers(graphed, model, False, 1024), answers(eager, model, False, 1024))
    assert graphed.graphs == {1024: None}
