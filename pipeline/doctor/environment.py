"""The trials of an environment, as findings."""

import math
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from gymnasium.spaces import Box

from pipeline.config.schema import AlgoConfig, Config
from pipeline.determinism.repeatability import require_repeatable
from pipeline.doctor.findings import Finding, Level, from_error
from pipeline.doctor.trial_process import TrialProcess
from pipeline.doctor.trials import Restoration, Timing, Trials
from pipeline.envs.images import as_image
from pipeline.envs.probe import EnvFacts
from pipeline.envs.spaces import Leaf, leaves_of
from pipeline.errors import PipelineError
from pipeline.topology.planning import Topology

_SLOW_BUILD_SECONDS = 0.1
_SIDE_BY_SIDE_STEPS = 200
_SIDE_BY_SIDE_SECONDS = 0.1  # for the steps of one episode
_MOST_ROLLOUTS_PER_EPISODE = 3
_HOOKS_CURE = "For a direct restore, give the environment snapshot_state() and restore_snapshot_state(state)."


def describe(name: str, facts: EnvFacts, images: str) -> Iterator[Finding]:
    kind = ""
    if facts.vector:
        kind = ", a vector environment"
    elif facts.names:
        kind = f", a game of {len(facts.names)} agents"
    yield Finding(Level.OK, "Environment", f"{name}{kind}, built in {_duration(facts.build_seconds)}.")
    for role in facts.by_role:
        agents = [f"role {role.role}: {', '.join(map(str, role.names))}"] if role.role else []
        observations = [
            f"{_leaf_text(leaf)}, taken as an image" if as_image(leaf, images) else _leaf_text(leaf)
            for leaf in leaves_of(role.observation_space, "observation")
        ]
        actions = [_leaf_text(leaf) for leaf in leaves_of(role.action_space, "action")]
        masks = [f"masks: from {role.mask_source}"] if role.mask_source else []
        yield Finding(Level.OK, "Spaces", "\n".join(agents + observations + actions + masks))
    if facts.cautions:
        yield Finding(Level.WARNING, "Set-up", "\n".join(facts.cautions))


def _leaf_text(leaf: Leaf) -> str:
    """Describe a leaf in one line. A Box's own text would list every bound."""
    space = leaf.space
    if not isinstance(space, Box):
        return f"{leaf.name}: {space}"
    return f"{leaf.name}: Box {list(leaf.shape)} {space.dtype}, from {space.low.min():.4g} to {space.high.max():.4g}"


def _duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:,.1f} s"
    return f"{seconds * 1e3:,.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:,.1f} us"


class EnvChecks:
    """The checks of an environment that could be built."""

    def __init__(self, process: TrialProcess, facts: EnvFacts, config: Config) -> None:
        self._process = process
        self.facts = facts
        self.must_repeat = config.deterministic
        self.timing: Timing | None = None

    def check_steps(self, topology: Topology | None) -> Finding:
        facts = self.facts
        # Never more than the run would have: a factory may know no higher env_index.
        size = max(len(group) for own in topology.groups for group in own) if topology else facts.fixed_size or 1
        if not facts.vector:
            size = min(topology.envs if topology else 1, 2 if facts.build_seconds > _SLOW_BUILD_SECONDS else 8)
        try:
            timing = self._process.run(partial(Trials.time_steps, facts=facts, size=size))
        except PipelineError as error:
            return from_error("Steps", error)
        self.timing = timing
        return Finding(
            Level.OK,
            "Steps",
            f"{_duration(timing.seconds / timing.steps)} each, or {timing.steps / timing.seconds:,.0f} a second in one "
            f"actor, over {timing.steps:,} random steps and {timing.episodes:,} whole episode(s).",
        )

    def check_rollout(self, algo: AlgoConfig) -> Finding:
        """Compare a recurrent model's rollout with the episodes. It needs `timing`."""
        assert self.timing is not None
        length = self.timing.episode_steps
        text = f"algo.rollout={algo.rollout}, and episodes of random actions last {length:,.0f} steps or more."
        if length <= _MOST_ROLLOUTS_PER_EPISODE * algo.rollout:
            return Finding(Level.OK, "Rollout", text)
        rollout = 2 ** math.ceil(math.log2(length))
        batch_size = math.ceil(algo.batch_size / rollout) * rollout
        return Finding(
            Level.WARNING,
            "Rollout",
            f"{text}\nNo gradient crosses a rollout's start, so the model will hardly learn to remember for longer. "
            f"If the task needs that, try algo.rollout={rollout} algo.batch_size={batch_size}.",
        )

    def check_separate_worlds(self) -> Finding:
        """Step two environments side by side. It needs `timing`."""
        assert self.timing is not None
        affordable = int(_SIDE_BY_SIDE_SECONDS * self.timing.steps / self.timing.seconds)
        steps = max(3, min(_SIDE_BY_SIDE_STEPS, affordable))
        seconds = 10 + 4 * self._extra_seconds()
        trial = partial(Trials.step_side_by_side, facts=self.facts, steps=steps, seconds=seconds)
        try:
            is_decided = self._process.run(trial, seconds)
        except PipelineError as error:
            return from_error("Side by side", error)
        if not is_decided:
            return Finding(Level.SKIPPED, "Side by side", "It needs two single environments whose episodes repeat.")
        return Finding(Level.OK, "Side by side", "Two environments in one process do not disturb each other.")

    def check_repeats(self) -> Finding:
        """Check that episodes repeat. If they must, `facts` become those of the environment taken singly."""
        trial = partial(Trials.apply, check=require_repeatable, facts=self.facts)
        try:
            singly = self._process.run(trial, self._extra_seconds())
        except PipelineError as error:
            if self.must_repeat:
                return from_error("Repeats", error)
            cause = str(error).removesuffix(" Or use deterministic=false.")
            return Finding(Level.WARNING, "Repeats", f"{cause}\nOnly deterministic=true and replays need it to repeat.")
        if self.must_repeat:
            self.facts = singly
        return Finding(Level.OK, "Repeats", "The same seed and actions give the same episode.")

    def check_snapshots(self, are_taken: bool) -> Finding:
        """Take snapshots and restore one. A run never restores one, so only the taking can make it fail."""
        with tempfile.TemporaryDirectory(prefix="pipeline-doctor-") as name:
            level = Level.PROBLEM if are_taken else Level.WARNING
            folder = Path(name)
            try:
                self._process.run(partial(Trials.record, facts=self.facts, folder=folder), self._extra_seconds())
                self._process.close()  # a state may seem whole in the process that made it, and not be
                level = Level.WARNING
                result = self._process.run(partial(Trials.restore, folder=folder), self._extra_seconds())
            except PipelineError as error:
                return from_error("Snapshots", error, level)
        return _restoration(result, are_taken)

    def _extra_seconds(self) -> float:
        return 4 * self.facts.build_seconds + (10 * self.timing.slowest_seconds if self.timing else 0)


def _restoration(result: Restoration, are_taken: bool) -> Finding:
    if not result.why_not_from_state:
        text = f"One of {result.snapshot_bytes:,} bytes restores in a new process, and goes on as recorded."
        return Finding(Level.OK, "Snapshots", text)
    if not result.why_not_by_replay:
        text = f"They restore only by replaying the episode: {result.why_not_from_state}. {_HOOKS_CURE}"
        return Finding(Level.WARNING if are_taken else Level.OK, "Snapshots", text)
    return Finding(
        Level.WARNING,
        "Snapshots",
        f"They do not restore: {result.why_not_from_state}, and in a replay {result.why_not_by_replay}. "
        "Have the environment draw only from self.np_random, and keep nothing between episodes.",
    )
