import pytest

from tests.learning.harness import PROCESSES, train

CARTPOLE = {
    "env": "cartpole",
    "target_return": 200,
    "total_steps": 1_500_000,
    "model.hidden": "[64,64]",
    "algo.gamma": 0.99,
    "algo.rollout": 16,
    "algo.batch_size": 512,
    "algo.lr": 0.002,
    "topology.envs_per_actor": 32,
}
ALGORITHMS = {
    "appo": {"algo": "appo", "algo.returns": "gae", "algo.epochs": 2},
    "appo with vtrace": {"algo": "appo", "algo.returns": "vtrace", "algo.epochs": 2},
    "impala": {"algo": "impala"},
    "a3c": {"algo": "a3c", "algo.max_grad_norm": 40},
    "appo in processes": PROCESSES | {"algo": "appo", "algo.epochs": 2, "topology.envs_per_actor": 16},
}


@pytest.mark.parametrize("name", ALGORITHMS)
def test_cartpole_is_learnt(name):
    result = train(None, CARTPOLE | ALGORITHMS[name])
    assert result.status == "stopped"
    assert result.mean_return >= 200


@pytest.mark.gpu
@pytest.mark.parametrize("lstm", ["[]", "[64]"])
def test_cartpole_is_learnt_on_a_gpu_with_graphs(lstm):
    result = train(None, CARTPOLE | ALGORITHMS["appo in processes"] | {"device": "cuda", "model.lstm": lstm})
    assert result.status == "stopped"
    assert result.graphs == {"learner": "used", "predictor": "used"}
    assert "without graphs" not in (result.run_dir / "train.log").read_text()
