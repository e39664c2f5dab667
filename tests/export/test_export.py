"""Exporting takes seconds, so a few models share the features, and one process exports them all."""

import json
import pickle
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import pipeline
from pipeline.cli import export
from pipeline.config.parse import parse_config
from pipeline.envs.actions import ActionCodec
from pipeline.envs.spaces import leaves_of
from pipeline.models.build import build_model
from pipeline.models.spec import Extensions, ModelSpec
from pipeline.runs.checkpoints import Checkpoint, save_checkpoint
from tests.support import manual
from tests.support.running import ROOT, execute, forked_python

EPISODES, STEPS = 3, 20
VECTOR = Box(-2, 2, (4,))
CARTPOLE = gym.make("CartPole-v1")
WRAPPER = "gymnasium.wrappers.RecordEpisodeStatistics"


def encoder(name):
    return {"encoder": {"_target_": f"tests.export.subjects.{name}"}}


# Each: the observation space, the action space, the model's settings, and where masks come from.
MODELS = {
    "policy": (
        CARTPOLE.observation_space,
        CARTPOLE.action_space,
        {"hidden": [8], "lstm": [6, 5], "shared_encoder": False},
        None,
    ),
    "gru": (
        VECTOR,
        Discrete(3),
        {"memory": {"_target_": "pipeline.models.cores.gru.GRUStack", "widths": [5, 4]}},
        None,
    ),
    "nav": (
        Dict(
            camera=Box(0, 255, (36, 36, 3), np.uint8),
            grid=Box(-1, 1, (2, 5, 5)),
            depth=Box(0, 1, (4,)),
            body=Tuple([Box(-5, 5, (2,), np.float64), Discrete(4, start=2), Box(0, 9, (1,), np.uint16)]),
        ),
        Dict(
            aim=Box(np.float32([-3, 10]), np.float32([1, np.inf])),
            buttons=MultiBinary(2),
            gear=Tuple([Box(0, 9, (), np.int32), MultiDiscrete([3, 4], np.int32, start=[-1, 5])]),
        ),
        {
            "core": "nav",
            "lstm": [4, 6],
            "hidden": [],
            "convolutions": "small",
            "conv_features": 8,
            "targets": ["depth"],
        },
        "info['action_mask']",
    ),
    "own": (
        Dict(position=VECTOR, unused=Discrete(2), action_mask=Dict([("b", MultiBinary(3)), ("a", MultiBinary(5))])),
        Dict([("a", Discrete(5, start=-2)), ("b", Discrete(3))]),
        encoder("Eyes"),
        "observation['action_mask']",
    ),
}
REFUSED = {name: (VECTOR, Box(-1, 1, (1,)), encoder(name), None) for name in ("Branching", "Counting")}

# Calls the command once for each line of arguments, and gives what each printed and how it ended.
SEVERAL_COMMANDS = """
import gc, json, os, sys
gc.disable()  # it would take a tenth of the time
from pipeline.cli.main import main
for name, arguments in json.loads(sys.argv[1]).items():
    for number, stream in ((1, "out"), (2, "err")):
        os.dup2(os.open(f"{name}.{stream}", os.O_WRONLY | os.O_CREAT), number)
    sys.argv[1:] = ["export", *arguments]
    try:
        main()
    except SystemExit as ending:
        print(ending.code, file=sys.stderr)
    sys.stdout.flush()
"""


def save_run(folder, observation_space, action_space, settings, mask_source):
    """With weights and normalisers far from their first values, so that every one of them counts."""
    wrappers = [{"_target_": WRAPPER, "stats_key": "game"}]
    config = parse_config({"model": settings, "env": {"id": "CartPole-v1", "wrappers": wrappers}})
    model = build_model(ModelSpec(observation_space, action_space, config.model, Extensions.find(config.model)))
    weights, generator = model.state_dict(), torch.Generator().manual_seed(0)
    for name, tensor in weights.items():
        if name.endswith((".scale", ".running_var")):
            tensor.uniform_(0.2, 2, generator=generator)
        elif tensor.is_floating_point() and not name.endswith((".count", ".variance")):
            spread = 2 / tensor[0].numel() ** 0.5 if "weight" in name else 0.05
            tensor.add_(spread * torch.randn(tensor.shape, generator=generator))
    weights["returns.shift"].fill_(100)
    checkpoint = Checkpoint(config, observation_space, action_space, weights, {}, {"steps": 1000}, mask_source)
    save_checkpoint(folder / "checkpoints" / "rl_model_1000_steps.safetensors", checkpoint)


def record_episode(policy, mask_source, seed):
    """Random observations, rewards and masks, with what the policy made of them."""
    random, counts = np.random.default_rng(seed), ActionCodec(policy.action_space).choice_counts
    space = VECTOR if isinstance(policy.observation_space, Box) else policy.observation_space
    space.seed(seed)
    steps, decisions = [], []
    for step in range(STEPS):
        observation, reward = space.sample(), 10 * random.normal() if step else 0.0
        masks = [np.int8(random.permutation(count) < random.integers(1, count + 1)) for count in counts]
        mask = np.concatenate(masks) if mask_source == "info['action_mask']" else None
        if mask_source == "observation['action_mask']":
            observation["action_mask"] = dict(zip("ab", masks, strict=True))
        steps.append({"observation": observation, "reward": reward, "action_mask": mask})
        decisions.append(policy.act(observation, decisions[-1].state if step else None, False, mask, reward))
    return steps, decisions


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    for name, model in (MODELS | REFUSED).items():
        save_run(folder / name, *model)
    for name in REFUSED:
        (folder / f"{name}.onnx").write_text("an earlier export")
    commands = {name: [name, "--out", f"{name}.onnx"] for name in MODELS | REFUSED}
    done = forked_python("-c", SEVERAL_COMMANDS, json.dumps(commands), cwd=folder)
    printed = {name: [(folder / f"{name}.{stream}").read_text() for stream in ("out", "err")] for name in commands}
    assert done.returncode == 0, printed
    assert [printed[name][1] for name in MODELS] == [""] * len(MODELS)

    decisions = {}
    for name, (*_, mask_source) in MODELS.items():
        policy = pipeline.load_policy(folder / name)
        episodes, decisions[name] = zip(*(record_episode(policy, mask_source, i) for i in range(EPISODES)), strict=True)
        (folder / f"{name}.episodes").write_bytes(pickle.dumps(episodes))
    done = execute(sys.executable, Path(__file__).with_name("outsider.py"), *MODELS, cwd=folder)
    assert (done.returncode, done.stderr) == (0, "")
    played = {name: pickle.loads((folder / f"{name}.played").read_bytes()) for name in MODELS}
    return SimpleNamespace(folder=folder, printed=printed, decisions=decisions, played=played)


@pytest.mark.parametrize(("batch", "rows"), [("all", EPISODES), ("one", 1)])
@pytest.mark.parametrize("name", MODELS)
def test_without_this_package_the_file_acts_as_the_policy_over_whole_episodes(exported, name, batch, rows):
    played, episodes = exported.played[name][batch], exported.decisions[name][:rows]
    for leaf in leaves_of(MODELS[name][1], "action"):
        got = np.array([step[".".join(map(str, ("action", *leaf.path)))] for step in played]).swapaxes(0, 1)
        wanted = np.array([[leaf.pick(decision.action) for decision in episode] for episode in episodes])
        assert rows == 1 or len(np.unique(wanted)) > 1
        np.testing.assert_allclose(got, wanted.astype(leaf.space.dtype), atol=1e-4, strict=True)
        assert all(np.array(action) in leaf.space for episode in got for action in episode)
    values = [[decision.value for decision in episode] for episode in episodes]
    np.testing.assert_allclose(np.transpose([step["value"] for step in played]), values, atol=1e-3)


def test_c_and_h_are_the_policys_state_layer_by_layer(exported):
    last = exported.played["policy"]["one"][-1]
    parts = [last[f"next_{tower}{part}"][0] for tower in ("", "value_") for part in ("c0", "h0", "c1", "h1")]
    np.testing.assert_allclose(np.concatenate(parts), exported.decisions["policy"][0][-1].state, atol=1e-4)


def test_the_command_prints_raw_inputs_and_the_wrappers_to_apply(exported):
    inputs, rest = exported.printed["nav"][0].split("Outputs:")
    assert [" ".join(line.split()) for line in inputs.splitlines()] == [
        "Inputs:",
        "observation.camera uint8 [batch, 36, 36, 3]",
        "observation.grid float32 [batch, 2, 5, 5]",
        "observation.body.0 float64 [batch, 2]",
        "observation.body.1 int64 [batch]",
        "observation.body.2 uint16 [batch, 1]",
        "action_mask bool [batch, 11]",
        "c0 float32 [batch, 4]",
        "h0 float32 [batch, 4]",
        "c1 float32 [batch, 6]",
        "h1 float32 [batch, 6]",
        "previous_action float32 [batch, 14]",
        "previous_reward float32 [batch]",
    ]
    assert f"{WRAPPER}(env, stats_key='game')" in rest


@pytest.mark.parametrize("name", MODELS)
def test_the_one_file_is_valid_and_its_metadata_describes_its_graph(exported, name):
    import onnx

    content = (exported.folder / f"{name}.onnx").read_bytes()
    onnx.checker.check_model(model := onnx.load_from_string(content))
    description = json.loads({entry.key: entry.value for entry in model.metadata_props}["pipeline"])
    assert (description["format"], description["steps"]) == (1, 1000)
    for side, ports in (("inputs", model.graph.input), ("outputs", model.graph.output)):
        assert [
            (port.name, [axis.dim_param or axis.dim_value for axis in port.type.tensor_type.shape.dim])
            for port in ports
        ] == [(port["name"], ["batch", *port["shape"]]) for port in description[side]]
    assert list(exported.folder.glob(f"*{name}.onnx*")) == [exported.folder / f"{name}.onnx"]
    assert bytes(ROOT) not in content


def test_the_manuals_loop_gets_the_policys_return(exported):
    (loop,) = manual.blocks(manual.pages("export"), "python")
    policy, state, total, done = pipeline.load_policy(exported.folder / "policy"), None, 0.0, False
    observation, _ = CARTPOLE.reset(seed=0)
    while not done:
        action, _, state = policy.act(observation, state)
        observation, reward, terminated, truncated, _ = CARTPOLE.step(action)
        total, done = total + reward, terminated or truncated
    assert execute(sys.executable, "-c", loop, cwd=exported.folder).stdout == f"{total}\n"


@pytest.mark.parametrize(
    ("name", "cause"),
    [("Branching", r"data-dependent.*subjects\.py:\d+"), ("Counting", "is not what the policy gives")],
)
def test_an_encoder_that_cannot_be_exported_is_named_and_the_old_file_stays(exported, name, cause):
    out, error = exported.printed[name]
    assert out == ""
    assert re.fullmatch(rf"Error: model.encoder=tests.export.subjects.{name} cannot be exported: .*{cause}.*\n", error)
    assert (exported.folder / f"{name}.onnx").read_text() == "an earlier export"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "."], "is a folder"),
        (["--out", "run/checkpoints/rl_model_1000_steps.safetensors"], "is the checkpoint itself"),
        (["--out", "run/checkpoints/rl_model_1000_steps.safetensors/policy.onnx"], "cannot be written"),
        (["--out", "policy.onnx", "--checkpoint", "7"], "no checkpoint 7.*1000"),
    ],
)
def test_a_bad_argument_is_refused_by_name(arguments, message):
    save_run(Path("run"), *MODELS["policy"])
    with pytest.raises(pipeline.ConfigError, match=message):
        export.main(["run", *arguments])


def test_a_missing_extra_gives_the_command_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(pipeline.ConfigError, match=r"pip install '\.\[onnx\]'"):
        export.main(["run", "--out", "policy.onnx"])
