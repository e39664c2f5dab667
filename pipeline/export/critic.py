"""Taking a critic that has inputs of its own out of a policy, so that nothing of it reaches an export."""

from dataclasses import replace

from pipeline.models.build import build_model
from pipeline.models.spec import Extensions, ModelSpec
from pipeline.runs.checkpoints import Checkpoint


def without_critic(saved: Checkpoint) -> Checkpoint:
    """Return the checkpoint of a network with the policy's tower alone. It acts the same, and its value is noise."""
    stored = saved.config.model
    targets = [*stored.targets, *stored.critic_only]
    model = replace(stored, critic="own", critic_only=[], targets=targets, shared_encoder=True)
    extensions = Extensions.find(model, saved.config.algo._target_)
    weights = build_model(ModelSpec(saved.observation_space, saved.action_space, model, extensions)).state_dict()
    weights |= {name: saved.model[name] for name in weights if not name.startswith("value_head.")}
    return replace(saved, config=replace(saved.config, model=model), model=weights, central_space=None)
