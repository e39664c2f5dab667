"""Values that have the right type and still cannot work."""

import math
import re
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any

from pipeline.config.arguments import unquoted
from pipeline.config.schema import EPISODE_COLUMNS, Config

Rule = tuple[Callable[[Any], bool], str]


def _one_of(*choices: str) -> Rule:
    return (lambda value: value in choices), f"one of {', '.join(choices)}"


def _is_target(entry: Any) -> bool:
    return isinstance(entry, dict) and isinstance(entry.get("_target_"), str)


def _are_heads(heads: dict[str, Any]) -> bool:
    def has_weight(entry: dict[str, Any]) -> bool:
        weight = unquoted(entry.get("weight", 1))
        return type(weight) in (int, float) and 0 <= weight < math.inf

    return all(entry is None or (_is_target(entry) and has_weight(entry)) for entry in heads.values())


def _are_roles(roles: str | dict[str, Any]) -> bool:
    if isinstance(roles, str):
        return roles in ("shared", "by_name", "per_agent")
    names_fit = all(key != "" and "." not in str(key) for key in roles)  # a dot would split policies.ROLE
    return bool(roles) and names_fit and all(glob not in (None, []) for glob in roles.values())


def _are_new_columns(keys: list[str]) -> bool:
    return len({*EPISODE_COLUMNS, *keys}) == len(EPISODE_COLUMNS) + len(keys)


_POSITIVE: Rule = (lambda value: 0 < value < math.inf), "a number above 0"
_NOT_NEGATIVE: Rule = (lambda value: 0 <= value < math.inf), "0 or more"
_FRACTION: Rule = (lambda value: 0 <= value <= 1), "a number from 0 to 1"
_WIDTHS: Rule = (lambda widths: all(isinstance(n, int) and n > 0 for n in widths)), "a list of widths above 0"
_DEVICE: Rule = (lambda name: bool(re.fullmatch(r"auto|cpu|cuda(:\d+)?", name))), "auto, cpu, cuda or cuda:N"
_TARGETS: Rule = (lambda entries: all(map(_is_target, entries))), "a list like [{_target_: module.Class}]"

# Null passes every rule: the schema says where it is allowed.
RULES: dict[str, Rule] = {
    "total_steps": _POSITIVE,
    "max_seconds": _POSITIVE,
    "target_return": (math.isfinite, "a finite number"),
    "seed": ((lambda seed: 0 <= seed < 2**63), "a whole number from 0 to 2**63 - 1"),
    "device": _DEVICE,
    "env.library": _one_of("gymnasium", "envpool"),
    "env.num_envs": _POSITIVE,
    "env.seeds": _NOT_NEGATIVE,
    "env.preset_wrappers": _TARGETS,
    "env.wrappers": _TARGETS,
    "env.log_keys": (_are_new_columns, f"a list with no key twice, and none of {', '.join(EPISODE_COLUMNS)}"),
    "env.roles": (_are_roles, 'shared, by_name, per_agent, or a mapping like {prey: "agent_*"}, with no dot in a name'),
    "env.scripts": (
        lambda scripts: all(isinstance(path, str | None) for path in scripts.values()),
        'a mapping like {prey: "module:function"}',
    ),
    "model.critic": _one_of("own", "central"),
    "model.hidden": _WIDTHS,
    "model.lstm": _WIDTHS,
    "model.activation": _one_of("tanh", "relu", "elu"),
    "model.convolutions": _one_of("nature", "small"),
    "model.images": _one_of("auto", "by_shape", "none"),
    "model.core": (
        lambda core: core in ("stack", "nav"),
        "one of stack, nav. Another memory core is model=gru, model=ssm, model=attention or model.memory._target_",
    ),
    "model.auxiliary": (
        _are_heads,
        "a mapping like {name: {_target_: module.Class, weight: 1}}, with no weight under 0",
    ),
    "model.conv_features": _POSITIVE,
    "model.encoder": (_is_target, "a mapping like {_target_: module.Class}"),
    "model.memory": (_is_target, "a mapping like {_target_: module.Class}, or select model=gru"),
    "model.initial_std": _POSITIVE,
    "model.distribution": _one_of("gaussian", "tanh", "beta"),
    "model.critic_hidden": _WIDTHS,
    "algo.rollout": _POSITIVE,
    "algo.batch_size": _POSITIVE,
    "algo.minibatches": _POSITIVE,
    "algo.epochs": _POSITIVE,
    "algo.gamma": _FRACTION,
    "algo.returns": _one_of("gae", "vtrace", "nstep"),
    "algo.gae_lambda": _FRACTION,
    "algo.vtrace_rho": _POSITIVE,
    "algo.vtrace_c": _POSITIVE,
    "algo.clip": _POSITIVE,
    "algo.value_coef": _NOT_NEGATIVE,
    "algo.entropy_coef": _NOT_NEGATIVE,
    "algo.loss_reduction": _one_of("mean", "sum"),
    "algo.reward_clip": _POSITIVE,
    "algo.lr": _NOT_NEGATIVE,
    "algo.optimizer_eps": _POSITIVE,
    "algo.rmsprop_decay": _FRACTION,
    "algo.max_grad_norm": _POSITIVE,
    "algo.schedule": _one_of("linear", "cosine"),
    "algo.schedule_steps": _POSITIVE,
    "algo.lr_final_scale": _NOT_NEGATIVE,
    "algo.entropy_final_scale": _NOT_NEGATIVE,
    "algo.target_kl": _POSITIVE,
    "algo.value_clip": _POSITIVE,
    "algo.replay_size": _POSITIVE,
    "algo.replay_ratio": _POSITIVE,
    "algo.replay_start": _NOT_NEGATIVE,
    "algo.burn_in": _NOT_NEGATIVE,
    "algo.n_step": _POSITIVE,
    "algo.target_period": _POSITIVE,
    "algo.target_tau": ((lambda tau: 0 < tau <= 1), "a number above 0 and up to 1"),
    "algo.priority_exponent": _FRACTION,
    "algo.importance_exponent": _FRACTION,
    "algo.epsilon": _FRACTION,
    "algo.epsilon_exponent": _NOT_NEGATIVE,
    "algo.initial_temperature": _POSITIVE,
    "algo.target_entropy": (math.isfinite, "a finite number"),
    "topology.actors": _POSITIVE,
    "topology.envs_per_actor": _POSITIVE,
    "topology.predictors": _POSITIVE,
    "topology.predictor_device": _DEVICE,
    "topology.max_batch": _POSITIVE,
    "topology.learner_threads": _POSITIVE,
    "snapshots.interval": _NOT_NEGATIVE,
    "snapshots.envs": _POSITIVE,
    "snapshots.max_megabytes": _POSITIVE,
    "recovery.max_restarts": _NOT_NEGATIVE,
    "recovery.timeout_seconds": _POSITIVE,
    "recovery.checkpoint_seconds": _POSITIVE,
}


def problems(config: Config) -> Iterator[str]:
    """Yield every problem, so that a queued job is not refused for one after another."""
    for key, (allows, expected) in RULES.items():
        value = attrgetter(key)(config)
        if value is not None and not allows(value):
            yield f"{key}={value} is not allowed. Use {expected}."
    optimizer = config.algo.optimizer
    if optimizer not in ("adam", "rmsprop") and not _is_target(optimizer):
        yield (
            f"algo.optimizer={optimizer} is not allowed. Use one of adam, rmsprop, "
            "or a mapping like {_target_: torch.optim.AdamW, weight_decay: 0.01}."
        )
    elif isinstance(optimizer, dict) and "lr" in optimizer:
        yield f"algo.optimizer.lr is not allowed, since the schedule sets the rate. Use algo.lr={optimizer['lr']}."
    rollout = config.algo.rollout
    batch_size = config.algo.batch_size
    if rollout > 0 and batch_size > 0 and batch_size % rollout:
        yield (
            f"algo.batch_size={batch_size} is not a multiple of algo.rollout={rollout}. "
            f"Try algo.batch_size={math.ceil(batch_size / rollout) * rollout}."
        )
    if config.model.memory and config.model.core == "nav":
        yield "model.core=nav is made of LSTMs, so it cannot go with model.memory. Set one of them only."
    if config.model.critic_has_own_inputs and config.algo.uses_replay:
        yield lack_of_a_critic("algo=r2d2 or algo=sac")
    if config.topology.autotune and config.deterministic:
        yield "topology.autotune=true follows the clock, so it cannot go with deterministic=true. Turn one off."
    if config.topology.autotune and config.topology.inline:
        yield "topology.autotune=true has no processes to tune with topology.inline=true. Turn one off."
    if config.env.name == "gym" and config.env.id and config.env.factory:
        yield f"env.id={config.env.id} and env.factory={config.env.factory} are both set. Keep one."


def lack_of_a_critic(algorithm: str) -> str:
    return (
        "model.critic=central and model.critic_only are for a critic that is apart from the policy, which "
        f"{algorithm} does not have. Use algo=appo, or leave them out."
    )
