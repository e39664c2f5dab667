"""Every setting, with its type and default. The files in conf/ hold only what differs from these."""

from dataclasses import dataclass, field
from typing import Any

MAX_EPISODE_STEPS = 100_000  # in an evaluation; a greedy policy can loop for ever where there is no time limit
EPISODE_COLUMNS = ("steps", "seconds", "agent", "return", "length")  # of episodes.csv, before env.log_keys
REPLAY_ALGORITHMS = "pipeline.algorithms.r2d2.R2D2", "pipeline.algorithms.sac.SAC"  # the shipped ones


@dataclass
class EnvConfig:
    name: str = "gym"  # the preset; names the default run folder
    id: str | None = None  # a Gymnasium id, or module:Id
    library: str = "gymnasium"  # whose id that is; or envpool
    factory: str | None = None  # module:function; replaces a preset's id
    kwargs: dict[str, Any] = field(default_factory=dict)
    vector: bool = False  # use the id's native vector environment
    num_envs: int | None = None  # over all actors; topology.envs_per_actor beats it
    preset_wrappers: list[Any] = field(default_factory=list)
    wrappers: list[Any] = field(default_factory=list)
    log_keys: list[str] = field(default_factory=list)  # keys of the final info, for episodes.csv
    seeds: int | None = None  # resets get seeds from 0 to this minus 1; 0 gives them none, and null any below 2**30
    # Which agents of a game share a policy: shared, by_name, per_agent or {ROLE: GLOB}. Null is shared if they can.
    roles: str | dict[str, Any] | None = None
    scripts: dict[str, Any] = field(default_factory=dict)  # {ROLE: module:function}: agents that a function plays


@dataclass
class ModelConfig:
    hidden: list[int] = field(default_factory=lambda: [64, 64])  # MLP widths
    activation: str = "tanh"  # of the MLP
    convolutions: str = "nature"  # or small: A3C's two layers
    conv_features: int = 512  # width of the dense layer after the convolutions
    lstm: list[int] = field(default_factory=list)  # one width per stacked LSTM
    memory: dict[str, Any] | None = None  # {_target_: module.Class, ...}: a core in place of the LSTMs
    core: str = "stack"  # or nav, whose LSTMs see different parts of the input
    previous_action: bool | None = None  # whether the core is given it; null is true for core=nav alone
    previous_reward: bool | None = None  # likewise
    shared_encoder: bool = True  # false gives the value an encoder and a core of its own
    encoder: dict[str, Any] | None = None  # {_target_: module.Class, ...}
    targets: list[str] = field(default_factory=list)  # keys of the observation that the network never sees
    auxiliary: dict[str, Any] = field(default_factory=dict)  # heads by name: {_target_: module.Class, weight: 1, ...}
    images: str = "auto"  # or by_shape, or none: which Boxes get convolutions
    normalize_observations: bool = True
    normalize_pixels: bool = False  # each by its own mean and deviation, so that what moves stands out
    normalize_returns: bool = True
    initial_std: float = 1.0  # of continuous actions, whose bounds count as -1 and 1
    distribution: str = "gaussian"  # of continuous actions; or tanh, or beta
    state_dependent_std: bool = False
    critic_hidden: list[int] = field(default_factory=lambda: [256, 256])  # the MLP widths of SAC's critics
    critic: str = "own"  # or central: it also sees the whole game
    critic_only: list[str] = field(default_factory=list)  # keys of the observation that only the critic sees

    @property
    def critic_has_own_inputs(self) -> bool:
        return self.critic == "central" or bool(self.critic_only)

    @property
    def has_core(self) -> bool:
        return bool(self.lstm or self.memory)

    @property
    def takes_previous_action(self) -> bool:
        return self.core == "nav" if self.previous_action is None else self.previous_action

    @property
    def takes_previous_reward(self) -> bool:
        return self.core == "nav" if self.previous_reward is None else self.previous_reward


@dataclass
class AlgoConfig:
    rollout: int = 32  # steps of one agent that are trained on as a sequence
    batch_size: int = 1024  # rows per gradient step
    minibatches: int = 1  # batches that are collected and shuffled together
    epochs: int = 1  # passes over them
    gamma: float = 0.99
    returns: str = "gae"
    gae_lambda: float = 0.95  # the trace's decay, in V-trace too
    vtrace_rho: float = 1.0  # cap on the importance weight of a TD error
    vtrace_c: float = 1.0  # cap on the importance weight of the trace
    clip: float | None = 0.2  # null gives the plain policy gradient
    normalize_advantages: bool = True
    value_coef: float = 0.5
    entropy_coef: float = 0.003
    loss_reduction: str = "mean"  # over a batch's steps
    reward_clip: float | None = None  # for learning; logged returns are never clipped
    optimizer: str | dict[str, Any] = "adam"  # or rmsprop, or {_target_: torch.optim.AdamW, ...}
    lr: float = 1e-3
    optimizer_eps: float = 1e-5
    rmsprop_decay: float = 0.99
    max_grad_norm: float | None = 1.0
    schedule: str = "linear"  # the way from the first value to the final one
    schedule_steps: int | None = None  # its length; null is the run's budget
    lr_final_scale: float = 1.0
    entropy_final_scale: float = 1.0
    _target_: str | None = None  # module.Class of an Algorithm; null is the on-policy one that the keys above set up
    kwargs: dict[str, Any] = field(default_factory=dict)  # further arguments of that class
    target_kl: float | None = None  # a round's epochs stop once the approximate KL is 1.5 times this
    value_clip: float | None = None  # how far a value may move from the predictor's, in the value head's units
    # The rest are for the algorithms that learn from replay.
    replay_size: int = 100_000  # steps that each rank keeps
    replay_ratio: float = 8.0  # rows trained on per row collected
    replay_start: int = 1000  # steps in the buffer before the first gradient step
    burn_in: int = 0  # steps that are replayed without gradients, to refresh a stored state
    n_step: int = 1  # rewards in a target before it bootstraps
    target_period: int = 1  # gradient steps between two moves of the target network
    target_tau: float = 0.005  # the share of the way that it moves; 1 is a copy
    priority_exponent: float = 0.0  # 0 samples uniformly
    importance_exponent: float = 0.6  # 1 undoes all of the priorities' bias
    epsilon: float = 0.4  # R2D2's chance of a random action, for the agent that explores most
    epsilon_exponent: float = 7.0  # the other agents' go down to epsilon ** (1 + this)
    initial_temperature: float = 1.0  # SAC's weight of the entropy, which it then tunes
    target_entropy: float | None = None  # what it tunes that for; null is minus the action's size

    @property
    def uses_replay(self) -> bool:
        return self._target_ in REPLAY_ALGORITHMS

    @property
    def sequences_per_batch(self) -> int:
        return self.batch_size // self.rollout

    @property
    def sequences_per_round(self) -> int:
        return self.sequences_per_batch * self.minibatches


@dataclass
class RoleConfig:
    """An entry of `policies`."""

    model: dict[str, Any] = field(default_factory=dict)  # the keys of `model` that differ for this role
    algo: dict[str, Any] = field(default_factory=dict)  # likewise
    frozen: bool = False  # it acts, and is not trained
    init_from: str | None = None  # a run folder or a checkpoint, for this role alone


@dataclass
class TopologyConfig:
    """The sizes of a run. One that is null is chosen from the job's CPUs and the environment."""

    actors: int | None = None
    envs_per_actor: int | None = None
    predictors: int | None = None
    predictor_device: str | None = None  # as `device`, which null shares with the learner
    max_batch: int | None = None  # agents per forward pass
    learner_threads: int | None = None
    inline: bool = False  # everything in the calling thread
    autotune: bool = False
    accelerate: bool = True  # false turns off recorded graphs, prefetching and the allocator's tuning
    distributed: bool = True  # the ranks of torchrun or srun train one model; false keeps them apart


@dataclass
class RecoveryConfig:
    max_restarts: int = 10  # of workers, in any hour; 0 fails at the first crash
    timeout_seconds: float | None = 300.0  # for one call of one environment; null never calls a worker hung
    checkpoint_seconds: float | None = 120.0  # the longest time without a checkpoint


@dataclass
class SnapshotsConfig:
    interval: int | None = None  # in an episode's own steps; null and 0 record nothing
    envs: int = 1  # how many environments are recorded
    max_megabytes: float = 100.0  # beyond this, the oldest episodes are dropped


@dataclass
class Config:
    env: EnvConfig = field(default_factory=EnvConfig)
    model: ModelConfig = field(default_factory=ModelConfig)
    algo: AlgoConfig = field(default_factory=AlgoConfig)
    policies: dict[str, Any] = field(default_factory=dict)  # {ROLE: RoleConfig}: what differs for a role
    topology: TopologyConfig = field(default_factory=TopologyConfig)
    recovery: RecoveryConfig = field(default_factory=RecoveryConfig)
    snapshots: SnapshotsConfig = field(default_factory=SnapshotsConfig)
    callbacks: Any = field(default_factory=dict)  # specifications by name, or in any form that the factory takes
    total_steps: int | None = 1_000_000
    max_seconds: float | None = None
    target_return: float | None = None
    seed: int = 0
    deterministic: bool = False
    device: str = "auto"  # auto, cpu, cuda or cuda:N
    bf16: bool = True  # for the encoder of image observations, on a GPU that has it
    init_from: str | None = None  # a run folder or a checkpoint
    init_strict: bool = True  # false takes only the layers that fit from it
    allow_changes: list[str] = field(default_factory=list)  # keys that a resume may give new values
