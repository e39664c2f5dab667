import json

import pytest
from gymnasium.spaces import Discrete

import pipeline
from pipeline import EnvError
from pipeline.cli import eval as eval_command
from pipeline.trajectories import Trajectory
from tests.support.running import train_inline
from tests.support.toys import LENGTH, Paid


class Configured(Paid):
    """Like highway-env after `configure()`, it has its real spaces only once it has been reset."""

    action_space = Discrete(5)

    def __init__(self, actions=9):
        super().__init__()
        self.actions = actions

    def reset(self, *, seed=None, options=None):
        self.action_space = Discrete(self.actions)
        return super().reset(seed=seed)


def test_spaces_are_read_after_the_first_reset(capsys):
    evaluation = ["callbacks=[eval]", "callbacks.eval.args.n_eval_episodes=1"]
    run_dir = train_inline(Configured, "total_steps=32", "snapshots.interval=2", *evaluation).run_dir
    assert pipeline.load_policy(run_dir).action_space == Discrete(9)
    assert Trajectory.find(run_dir)[0].verify() is None
    capsys.readouterr()
    eval_command.main([str(run_dir), "--episodes=1", "--json"])
    assert json.loads(capsys.readouterr().out)["lengths"] == [LENGTH]


def test_environments_whose_spaces_differ_only_after_the_reset_are_refused():
    with pytest.raises(EnvError, match=r"Environment 2 .* has the spaces"):
        train_inline(lambda env_index: Configured(7 if env_index == 2 else 9))


def test_a_games_spaces_are_read_after_the_first_reset():
    pytest.importorskip("pettingzoo")
    from tests.games.worlds import Relay

    class Late(Relay):
        def action_space(self, agent):
            return Discrete(9 if hasattr(self, "steps") else 5)

    assert pipeline.load_policy(train_inline(Late, "total_steps=1").run_dir).action_space == Discrete(9)
