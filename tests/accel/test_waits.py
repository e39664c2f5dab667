"""The CUDA code has no race between its streams and the host, and would have one without any one of its waits."""

import ast
from pathlib import Path
from unittest import mock

import pytest
import torch

import pipeline
from pipeline.accel.cuda import capture, to_host
from pipeline.accel.cuda_pass import CudaPass
from pipeline.accel.cuda_source import CudaSource
from pipeline.accel.flat import FlatWeights
from pipeline.data.ring_source import RingSource
from pipeline.data.round_buffer import RoundBuffer
from pipeline.transport.arena import Arena
from pipeline.transport.ring import Ring
from tests.models.builders import build_model
from tests.support.paper_cuda import races  # noqa: F401
from tests.support.rings import addresses_of, answers, layout_of

CPU = torch.device("cpu")
GPU = torch.device("cuda", 0)  # for code that only looks at its type
WAITS = {"wait_stream", "wait_event", "wait_for", "synchronize"}


def take_rounds(make_source, use):
    with Arena() as arena:
        layout = layout_of(build_model(), rollouts=4, steps=2)
        (address,) = addresses_of(arena, layout, 4)
        source = make_source([Ring(address)], [RoundBuffer(layout, 4, True, [], pinned=True)])
        source.open()
        actors_end = Ring(address)
        for _ in range(4):
            actors_end.filled.send()
        for _ in range(4):
            use(source.take().batch)
            source.look_ahead()
            source.release()


def prefetching():
    take_rounds(lambda rings, buffer: CudaSource(rings, buffer, CPU), lambda batch: batch.reward.sum())


def predicting():
    model = build_model(hidden=[])
    forward = CudaPass(model, layout_of(model), 2, 2, CPU)
    assert forward.graphs
    for size in (2, 1):
        answers(forward, model, False, size)


def downloading():
    to_host({"metrics": torch.ones(2) * 2}, GPU)["metrics"].tolist()


def capturing():
    total = torch.zeros(2)
    graph, _ = capture(lambda: total.add_(1))
    graph.replay()


def failing_before_a_capture():
    total = torch.zeros(2)

    def work():
        total.add_(1)
        raise ValueError

    with pytest.raises(ValueError):
        capture(work)
    total.zero_()  # as the learner undoes what the attempt has changed


def uploading_in_turn():
    """An algorithm may take no step on a round, and then never waits for the device."""
    take_rounds(RingSource, lambda batch: batch.to(GPU))


def loading_weights():
    weights = FlatWeights(build_model())
    mailbox = {name: tensor.cpu().numpy() for name, tensor in weights.tensors().items()}
    with mock.patch.object(torch.Tensor, "is_cuda", True):
        weights.load_arrays(mailbox)
    for array in mailbox.values():
        array[...] = 0


USES = [downloading, capturing, failing_before_a_capture, prefetching, predicting, uploading_in_turn, loading_weights]


def waits_in_the_source():
    """Yield the file and the line of each call that waits for a stream, in any file that speaks of CUDA."""
    for path in sorted(Path(pipeline.__file__).parent.rglob("*.py")):
        text = path.read_text()
        if "cuda" not in text:
            continue
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in WAITS:
                yield pytest.param((str(path), node.lineno), id=f"{path.name}: {ast.unparse(node)}")


@pytest.mark.parametrize("use", USES)
def test_there_is_no_race(use, races):  # noqa: F811
    use()
    assert not races.found, str(races.found[0])


@pytest.mark.parametrize("wait", list(waits_in_the_source()))
def test_there_is_a_race_without_any_one_wait(wait, races):  # noqa: F811
    """A new wait fails here until one of `USES` needs it."""
    races.ignored_wait = wait
    for use in USES:
        use()
        if races.found:
            return
    pytest.fail("No race was found.")
