"""Checking that an exported file gives the same outputs as the policy that it came from."""

import math
from typing import Any

import numpy as np
import onnxruntime
import torch
from gymnasium.spaces import Box

from pipeline.envs.actions import ActionCodec
from pipeline.envs.spaces import Leaf, leaves_of, nest
from pipeline.export.graph import distribution_output
from pipeline.export.ports import Ports
from pipeline.policy import Policy

_BATCHES = (1, 3)
_STEPS = 3
_TOLERANCE = 1e-3  # of an output's largest magnitude
_TIES = 1  # rows that may differ, since rounding decides between two equally likely actions
_FATAL_ONLY = 4  # onnxruntime's log level; its errors are raised as well

Feed = dict[str, np.ndarray]  # [B, ...] by the name of a port


def made_up_inputs(policy: Policy, ports: Ports, batch: int, random: np.random.Generator) -> Feed:
    """Return random inputs for the first step of a batch of episodes."""
    leaves = {leaf.path: leaf for leaf in leaves_of(policy.observation_space, "observation")}
    feed = {port.name: np.zeros((batch, *port.shape)) for port in ports.state}
    feed |= {port.name: _random_values(leaves[port.path], batch, random) for port in ports.observations}
    feed |= {port.name: random.normal(size=batch) for port in ports.reward}
    if ports.mask:
        draws = [random.random((batch, count)) for count in ActionCodec(policy.action_space).choice_counts]
        flags = np.concatenate([draw >= np.median(draw, axis=1, keepdims=True) for draw in draws], axis=1)
        for port in ports.mask:
            own, flags = np.split(flags, [math.prod(port.shape)], axis=1)
            feed[port.name] = own.reshape(batch, *port.shape)
    return {port.name: feed[port.name].astype(port.dtype) for port in ports.inputs}


def differing_output(content: bytes, policy: Policy, ports: Ports) -> str | None:
    """Return the name of an output that is not what `policy.act` gives, over a few random steps, or None."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    random = np.random.default_rng(0)
    names = [port.name for port in ports.outputs]
    got: list[list[np.ndarray]] = []
    wanted: list[list[Any]] = []
    for batch in _BATCHES:
        state: Feed = {}
        for _ in range(_STEPS):
            feed = made_up_inputs(policy, ports, batch, random) | state
            outputs = dict(zip(names, session.run(names, feed), strict=True))
            state = {port.name: outputs[port.after_step().name] for port in ports.state}
            for row in range(batch):
                got.append([outputs[name][row] for name in names])
                wanted.append(_act(policy, ports, {name: values[row] for name, values in feed.items()}))

    exact = [not isinstance(leaf.space, Box) for leaf in leaves_of(policy.action_space, "action")]
    for index, name in enumerate(names):
        exported = np.array([row[index] for row in got], np.float64)
        expected = np.array([row[index] for row in wanted], np.float64)
        if name == "logits":  # an illegal action's would swamp the tolerance
            exported, expected = np.exp(exported), np.exp(expected)
        is_discrete_action = index < len(exact) and exact[index]
        allowed = 0 if is_discrete_action else _TOLERANCE * max(1, np.abs(expected).max())
        is_close = np.abs(exported - expected) <= allowed  # false for NaN too
        differing_rows = ~is_close.reshape(len(exported), -1).all(axis=1)
        if np.count_nonzero(differing_rows) > _TIES:
            return name
    return None


def _act(policy: Policy, ports: Ports, row: Feed) -> list[Any]:
    """Return what the policy gives for each output, for one row of inputs."""
    observed = {port.path: row[port.name] for port in ports.observations}
    leaves = leaves_of(policy.observation_space, "observation")
    out, details = policy.inspect(
        nest(policy.observation_space, [observed.get(leaf.path) for leaf in leaves]),
        np.hstack([np.zeros(0), *(row[port.name] for port in (*ports.state, *ports.reward))]),
        action_mask=row.get("action_mask"),
        reward=float(row[ports.reward[0].name]) if ports.reward else 0.0,
    )
    states = np.split(out.state, np.cumsum([port.shape[0] for port in ports.state], dtype=int))[:-1]
    codec = ActionCodec(policy.action_space)
    batched = {name: torch.from_numpy(values)[None] for name, values in details.items()}
    return [
        *(leaf.pick(out.action) for leaf in codec.leaves),
        *(out.value for _ in ports.value),
        *states,
        *(distribution_output(port.name, batched, codec)[0].numpy() for port in ports.distribution),
    ]


def _random_values(leaf: Leaf, batch: int, random: np.random.Generator) -> np.ndarray:
    """Return a batch of random values of a leaf, near zero.

    The space's own samples would overflow the network where its bounds stand for "no limit".
    """
    size = (batch, *leaf.shape)
    if not isinstance(leaf.space, Box):
        lowest, counts = leaf.choices()
        return lowest + random.integers(counts, size=size)
    reach = 2 if leaf.dtype.kind == "f" else 255
    low = leaf.space.low.astype(np.float64)
    high = leaf.space.high.astype(np.float64)
    middle = np.clip(0, low, high)
    values = random.uniform(np.maximum(low, middle - reach), np.minimum(high, middle + reach), size)
    return values if leaf.dtype.kind == "f" else values.round()
