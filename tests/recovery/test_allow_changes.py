import json

import pytest

import pipeline
from pipeline.callbacks import BaseCallback

BASE = ["env=cartpole", "topology.inline=true", "callbacks=[]", "algo.lr_final_scale=1", "algo.lr=1e-3"]


def start(folder, steps, *overrides, callbacks=()):
    return pipeline.train(None, [*BASE, f"total_steps={steps}", *overrides], callbacks, run_dir=folder)


def last_row(folder):
    return json.loads((folder / "metrics.jsonl").read_text().splitlines()[-1])


class Halve(BaseCallback):
    def _on_step(self):
        self.agent.config.algo.lr = 5e-4
        return True


def test_an_allowed_change_takes_effect_and_is_recorded_with_its_step(tmp_path):
    first = start(tmp_path, 2000, callbacks=[Halve()])
    with pytest.raises(pipeline.ConfigError, match=r"add 'allow_changes=\[algo.lr\]'"):
        start(tmp_path, 4000, "algo.lr=2e-3")
    second = start(tmp_path, 4000, "algo.lr=2e-3", "allow_changes=[algo.lr]")
    assert last_row(tmp_path)["lr"] == last_row(tmp_path)["settings/algo.lr"] == 2e-3

    start(tmp_path, 6000, "algo.lr=2e-3", "+env.kwargs.sutton_barto_reward=true", "allow_changes=[env.kwargs]")
    assert json.loads((tmp_path / "changes.json").read_text()) == [
        {"steps": first.steps, "key": "algo.lr", "old": 1e-3, "new": 2e-3},
        {"steps": second.steps, "key": "env.kwargs.sutton_barto_reward", "old": None, "new": True},
    ]
    assert (tmp_path / "episodes.csv").read_text().splitlines()[-1].split(",")[3] == "-1.0"


def test_only_the_named_keys_may_change_and_some_never(tmp_path):
    start(tmp_path, 2000)
    with pytest.raises(pipeline.ConfigError, match=r"algo.gamma: \S+ then, 0.5 now"):
        start(tmp_path, 4000, "algo.gamma=0.5", "allow_changes=[algo.lr]")
    with pytest.raises(pipeline.ConfigError, match=r"Not even allow_changes lets this run change algo\.optimizer"):
        start(tmp_path, 4000, "algo.optimizer=rmsprop", "allow_changes=[algo]")
    with pytest.raises(
        pipeline.ConfigError, match=r"allow_changes: algo\.lrr is not a setting\. Did you mean algo\.lr"
    ):
        start(tmp_path, 4000, "allow_changes=[algo.lrr]")


def test_a_change_to_the_networks_shape_is_refused_by_name(tmp_path):
    start(tmp_path, 1000)
    with pytest.raises(pipeline.ConfigError, match=r"Not even allow_changes lets this run change model\.hidden"):
        start(tmp_path, 4000, "model.hidden=[8]", "allow_changes=[model.hidden]")
