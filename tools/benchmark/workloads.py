"""What every trainer is asked to do."""

from dataclasses import dataclass, replace
from typing import Self

ROLLOUT = 32  # steps per agent and rollout, on most speed workloads
BATCH_SIZE = 1024  # steps per gradient step, likewise
PEER_ENVS = {"W1": 256, "W2": 256, "W3": 32, "W4": 256}  # one rollout from each makes a peer's iteration
SAC_ENVS = 16  # on O1, which takes one gradient step for each of their steps
TARGET_RETURN = 475
PENDULUM_TARGET_RETURN = -200
TARGET_EPISODES = 100  # how many of the latest episodes must average the target


@dataclass(frozen=True)
class Workload:
    """One training task, which every trainer runs with equivalent settings."""

    name: str
    title: str
    overrides: tuple[str, ...]  # for `pipeline train`; each peer's driver holds its equivalent
    solves: bool  # whether it is timed to the target return, and not per step
    target_return: float = TARGET_RETURN
    is_off_policy: bool = False  # it has no bound, and a peer runs it with its driver for SAC
    peers: tuple[str, ...] = ("sample-factory", "sb3")  # those that have a driver for it
    rollout: int = ROLLOUT
    batch_size: int = BATCH_SIZE

    def with_overrides(self, *more: str) -> Self:
        return replace(self, overrides=(*self.overrides, *more))


def _speed(name: str, title: str, overrides: str, rollout: int = ROLLOUT, batch_size: int = BATCH_SIZE) -> Workload:
    shared = f"algo=appo algo.rollout={rollout} algo.batch_size={batch_size} algo.epochs=1 callbacks=[]"
    words = *overrides.split(), *shared.split()
    return Workload(name, title, words, solves=False, rollout=rollout, batch_size=batch_size)


def _off_policy(name: str, title: str, overrides: str, solves: bool) -> Workload:
    return Workload(name, title, tuple(overrides.split()), solves, PENDULUM_TARGET_RETURN, True, peers=("sb3",))


def _learning(name: str, title: str, preset: str) -> Workload:
    return Workload(name, title, (f"env={preset}", f"target_return={TARGET_RETURN}"), solves=True)


# Stable-Baselines3's defaults, so that steps per second are also gradient steps per second.
_SAC_SPEED = (
    f"env=gym env.id=Pendulum-v1 env.num_envs={SAC_ENVS} algo=sac model.hidden=[256,256] model.activation=relu "
    "model.critic_hidden=[256,256] algo.batch_size=256 algo.replay_ratio=256 algo.replay_start=100 callbacks=[]"
)
_SAC_LEARNING = f"env=pendulum algo=sac target_return={PENDULUM_TARGET_RETURN}"
_POPGYM = (
    "env=popgym env.id=popgym-RepeatPreviousMedium-v0 env.num_envs=256 "
    "model=gru model.hidden=[32] model.memory.widths=[256]"
)

WORKLOADS = {
    workload.name: workload
    for workload in (
        _speed("W1", "CartPole, MLP", "env=gym env.id=CartPole-v1 model=feedforward model.hidden=[64,64]"),
        _speed("W2", "CartPole, LSTM", "env=gym env.id=CartPole-v1 model=lstm model.hidden=[64] model.lstm=[256]"),
        _speed("W3", "Pong, CNN and LSTM", "env=atari env.id=ALE/Pong-v5 model=lstm model.lstm=[256]"),
        replace(_speed("W4", "POPGym, GRU", _POPGYM, rollout=128, batch_size=2048), peers=("sample-factory",)),
        replace(_speed("G1", "simple_spread, LSTM", "env=mpe model=lstm algo.minibatches=1"), peers=()),
        _learning("L1", "solving CartPole", "cartpole"),
        _learning("L2", "solving CartPole without velocities", "cartpole_novel"),
        _off_policy("O1", "SAC's gradient steps", _SAC_SPEED, solves=False),
        _off_policy("O2", "solving Pendulum with SAC", _SAC_LEARNING, solves=True),
    )
}
