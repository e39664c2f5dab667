import pytest
import torch

from pipeline.learning.cuda_backward import CudaBackward
from pipeline.learning.schedules import Rates
from tests.learning.test_learner import ALGORITHMS, DESCENT, learner_of
from tests.models.builders import KINDS, Dense, build_model, play
from tests.support.paper_cuda import gpu  # noqa: F401


def learner_on(device, settings, spare_rows=True, graphs=True, change=lambda eager: eager, **algo):
    learner = learner_of(build_model(**settings).to(device), spare_rows, epochs=2, minibatches=2, **algo | DESCENT)
    eager = change(learner._differentiate)
    learner.differentiate = CudaBackward(eager, learner.model, learner._gradients) if graphs else eager
    return learner


def train(learner, settings, masked=False, spare_rows=True):
    """Two rounds, with rates that change at every update."""
    figures = []
    for seed in (1, 2):
        torch.manual_seed(seed)
        sequences = play(build_model(seed=seed, **settings), agents=8, masked=masked, spare_rows=spare_rows)
        for batch, fresh in learner.minibatches(sequences):
            figures.append(learner.update(batch, fresh, Rates(0.01, 0.1 * learner.updates)))
    return figures, learner.model.state_dict()


@pytest.mark.parametrize(("kind", "algorithm"), list(zip(KINDS, [*ALGORITHMS, "appo", "impala"], strict=True)))
def test_graphs_train_as_eager_launches_do(gpu, kind, algorithm):  # noqa: F811
    (settings, masked), spare_rows = KINDS[kind], algorithm != "impala"
    graphed, eager = (learner_on(gpu, settings, spare_rows, on, **ALGORITHMS[algorithm]) for on in (True, False))
    results = [train(learner, settings, masked, spare_rows) for learner in (graphed, eager)]
    assert set(graphed.differentiate.graphs) == {True, False}
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-4)


def test_a_graph_that_baked_a_value_in_is_dropped(gpu, caplog):  # noqa: F811
    def bake(eager):
        return lambda batch, fresh, coef, version: eager(batch, fresh, 5.0 if torch.is_tensor(coef) else coef, version)

    dropped, eager = learner_on(gpu, {}, change=bake), learner_on(gpu, {}, graphs=False)
    torch.testing.assert_close(train(dropped, {}), train(eager, {}))
    assert not dropped.differentiate.graphs
    assert caplog.text.count("without CUDA graphs") == 1


@pytest.mark.gpu
@pytest.mark.parametrize("encoder", [None, Dense])
def test_only_the_built_in_networks_are_captured(encoder):
    learner = learner_of(build_model(encoder=encoder).to("cuda"))
    assert isinstance(learner.differentiate, CudaBackward) == (encoder is None)
