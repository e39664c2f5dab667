"""Real environments, recorded in this process, then restored and forked at step 20 in a new one."""

import json
from pathlib import Path
from typing import NamedTuple

import pytest

from pipeline.trajectories import Trajectory
from tests.support.running import forked_python
from tests.trajectories.recording import actions_of, record, whole_episodes

STEP = 20
LIMIT = "+env.kwargs.max_episode_steps=45"


class Case(NamedTuple):
    module: str
    overrides: str
    from_snapshot: int | None


CASES = {
    "CartPole": Case("gymnasium", f"env=gym env.id=CartPole-v1 {LIMIT} total_steps=1024", STEP),
    "LunarLander": Case("Box2D", f"env=lunarlander {LIMIT}", None),
    "HalfCheetah": Case("mujoco", f"env=mujoco {LIMIT}", STEP),
    "Pong": Case("ale_py", f"env=gym env.id=ALE/Pong-v5 {LIMIT} +env.kwargs.obs_type=grayscale", STEP),
    "Pong, native vector": Case("ale_py", "env=atari +env.kwargs.max_num_frames_per_episode=200", None),
}


class Visit(NamedTuple):
    case: Case
    episode: Trajectory
    found: dict
    forks: Path

    def fork(self, name):
        return Trajectory.load_existing(self.forks, name)


@pytest.fixture(scope="module", params=CASES)
def visit(request, tmp_path_factory):
    case, folder = CASES[request.param], tmp_path_factory.mktemp("visit")
    pytest.importorskip(case.module)
    overrides = ["topology.envs_per_actor=1", f"snapshots.interval={STEP}", *case.overrides.split()]
    run_dir = record(None, *overrides, run_dir=folder / "run")
    episode = max(whole_episodes(run_dir)[1:], key=len)
    done = forked_python("-m", "tests.trajectories.elsewhere", run_dir, episode.ep_id, STEP, cwd=folder)
    assert done.returncode == 0, done.stderr
    return Visit(case, episode, json.loads(done.stdout), folder / "forks")


def test_its_own_state_is_used_where_that_can_be_had(visit):
    assert visit.found["from_snapshot"] == visit.case.from_snapshot


def test_a_snapshot_holds_no_state_that_would_come_back_as_a_fresh_environment(visit):
    assert (visit.episode.snapshot(STEP).env_state is None) == (visit.case.from_snapshot is None)


def test_the_restored_environment_pays_the_recorded_rewards(visit):
    assert visit.found["rewards"] == [row.reward for row in visit.episode.rows[STEP + 1 :]] != []


def test_a_fork_with_the_same_actions_is_the_same_episode(visit):
    assert visit.fork("same").compare(visit.episode, ignoring=["frame_number"]) == []


def test_a_fork_with_other_actions_leaves_the_episode_after_its_step(visit):
    differences = visit.fork("reversed").compare(visit.episode)
    assert min(each.step for each in differences if each.field == "observation") > STEP


def test_a_fork_with_a_policy_replays_from_the_start(visit):
    fork = visit.fork("policy")
    assert (actions_of(fork)[:STEP], len(fork) > STEP, fork.verify()) == (actions_of(visit.episode)[:STEP], True, None)
