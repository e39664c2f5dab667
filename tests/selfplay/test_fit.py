"""The limit on the size of a file that is offered as an opponent."""

import os

import pytest

from pipeline import ConfigError
from pipeline.runs.checkpoints import load_checkpoint
from pipeline.selfplay import fit
from tests.support.running import OnStep, train_inline


@pytest.mark.parametrize(("algo", "env"), [("appo", "CartPole-v1"), ("r2d2", "CartPole-v1"), ("sac", "Pendulum-v1")])
def test_a_whole_checkpoint_is_within_the_limit_and_a_far_larger_file_is_not_read(algo, env, monkeypatch):
    hook = OnStep(lambda callback: None)
    result = train_inline(env, f"algo={algo}", "model.hidden=[256,256]", "total_steps=64", callbacks=[hook])
    path = max(result.run_dir.glob("checkpoints/*.safetensors"), key=os.path.getsize)
    models = {None: (hook.agent.model, load_checkpoint(path).config.model)}
    monkeypatch.setattr(fit, "_SPARE_BYTES", 2**16)  # or that alone would admit a network of this size
    fit.require_fit(path, models)

    os.truncate(path, 2**30)
    with pytest.raises(ConfigError, match="too large"):
        fit.require_fit(path, models)
