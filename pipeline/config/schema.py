"""Every setting, with its type and default. The files in conf/ hold only what differs from these.

The comment above a field is its meaning in docs/settings.md. After a change, run `python tools/settings_page.py`.
"""

from dataclasses import dataclass, field
from typing import Any

MAX_EPISODE_STEPS = 100_000  # in an evaluation; a greedy policy can loop for ever where there is no time limit
EPISODE_COLUMNS = ("steps", "seconds", "agent", "return", "length")  # of episodes.csv, before env.log_keys
REPLAY_ALGORITHMS = "pipeline.algorithms.r2d2.R2D2", "pipeline.algorithms.sac.SAC"  # the shipped ones


def is_shipped_algorithm(target: str | None) -> bool:
    return (target or "").replace(":", ".") in REPLAY_ALGORITHMS


@dataclass
class EnvConfig:
    # The preset's name, which names the default run folder.
    name: str = "gym"
    # A Gymnasium id. The form `module:Id` imports the module first.
    id: str | None = None
    # The library that `env.id` belongs to.
    library: str = "gymnasium"
    # A `module:function` or `module:Class` that returns a new environment. It replaces a preset's id.
    factory: str | None = None
    # Arguments for `gymnasium.make` or for the factory. Add one with `+env.kwargs.NAME=VALUE`.
    kwargs: dict[str, Any] = field(default_factory=dict)
    # Whether to use the id's native vector environment.
    vector: bool = False
    # The number of environments, over all actors. `topology.envs_per_actor` overrides it.
    num_envs: int | None = None
    # The preset's own wrappers, which are applied before `env.wrappers`.
    preset_wrappers: list[Any] = field(default_factory=list)
    # Your wrappers, which are applied in order, in training and in evaluation.
    wrappers: list[Any] = field(default_factory=list)
    # Keys of an episode's final `info` to add to `episodes.csv`, with up to 64 bytes of text each.
    log_keys: list[str] = field(default_factory=list)
    # Resets get seeds from 0 to this minus 1, in evaluation too. Use it where a seed picks a scenario. With 0 they get
    # no seed, and with null any seed below 2^30.
    seeds: int | None = None
    # Which agents of a game share a policy. Null is `shared` if their spaces agree, and otherwise `by_name`.
    roles: str | dict[str, Any] | None = None
    # The roles or agents that a function of yours plays, in place of a policy.
    scripts: dict[str, Any] = field(default_factory=dict)


@dataclass
class ModelConfig:
    # The widths of the MLP's layers.
    hidden: list[int] = field(default_factory=lambda: [64, 64])
    # The MLP's activation function.
    activation: str = "tanh"
    # The CNN for images: the Nature DQN's three layers, or A3C's two (16 filters of 8x8 and 32 of 4x4) with layer
    # normalisation of the dense layer.
    convolutions: str = "nature"
    # The width of the dense layer after the convolutions.
    conv_features: int = 512
    # One width for each stacked LSTM.
    lstm: list[int] = field(default_factory=list)
    # A recurrent memory core in place of the LSTMs: a shipped one, or your own.
    memory: dict[str, Any] | None = None
    # How the LSTMs are wired: as a plain stack, or as in the navigation agent, where each sees other inputs.
    core: str = "stack"
    # Whether the core is given the previous action. Null means true only with `model.core=nav`.
    previous_action: bool | None = None
    # Whether the core is given the previous reward. Null means true only with `model.core=nav`.
    previous_reward: bool | None = None
    # Whether an on-policy algorithm's policy and critic share the encoder and the core. If not, each has its own.
    shared_encoder: bool = True
    # Your own encoder (feature extractor), in place of the MLP and the convolutions.
    encoder: dict[str, Any] | None = None
    # Top-level keys of a Dict observation that the network never sees, such as an auxiliary loss's labels.
    targets: list[str] = field(default_factory=list)
    # Auxiliary heads, by name. Each adds a loss, or a bonus to the rewards.
    auxiliary: dict[str, Any] = field(default_factory=dict)
    # The rule that says which Box observations are images, and so get convolutions.
    images: str = "auto"
    # Whether Box observations other than pixels are standardised by their running moments, and clipped at 10.
    normalize_observations: bool = True
    # Whether each pixel is standardised by its own running moments, so that what moves stands out.
    normalize_pixels: bool = False
    # Whether an on-policy algorithm's critic predicts standardised returns, and SAC's critics scaled ones.
    normalize_returns: bool = True
    # The first standard deviation of continuous actions, whose bounds count as -1 and 1.
    initial_std: float = 1.0
    # The distribution of continuous actions.
    distribution: str = "gaussian"
    # Whether the network computes the standard deviation of continuous actions from its input.
    state_dependent_std: bool = False
    # The widths of the MLP in each of SAC's critics.
    critic_hidden: list[int] = field(default_factory=lambda: [256, 256])
    # With `central`, each agent's critic also sees the state of the whole game, as in MAPPO.
    critic: str = "own"
    # Top-level keys of a Dict observation that only the critic sees, for an asymmetric actor-critic.
    critic_only: list[str] = field(default_factory=list)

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
    # The steps of one agent that are trained on as a sequence. A memory's gradient reaches back no further.
    rollout: int = 32
    # The steps in the batch of one gradient step. It must be a multiple of `algo.rollout`.
    batch_size: int = 1024
    # The batches that are collected together, and shuffled by sequence. They make one round.
    minibatches: int = 1
    # The passes over a round's batches.
    epochs: int = 1
    # The discount factor.
    gamma: float = 0.99
    # How advantages and the critic's targets are estimated.
    returns: str = "gae"
    # The lambda of GAE, which V-trace uses too.
    gae_lambda: float = 0.95
    # V-trace's cap on the importance weight of a TD error.
    vtrace_rho: float = 1.0
    # V-trace's cap on the importance weight of the trace.
    vtrace_c: float = 1.0
    # PPO's clip range. Null gives the plain policy gradient.
    clip: float | None = 0.2
    # Whether advantages are standardised in each batch. If not, their unit is the returns' standard deviation.
    normalize_advantages: bool = True
    # The weight of the critic's squared error.
    value_coef: float = 0.5
    # The weight of the entropy bonus.
    entropy_coef: float = 0.003
    # How the losses of a batch's steps are combined.
    loss_reduction: str = "mean"
    # Rewards are clipped to plus or minus this for learning. Logged returns are never clipped.
    reward_clip: float | None = None
    # `adam`, `rmsprop`, or any optimiser's class, as in `{_target_: torch.optim.AdamW, weight_decay: 0.01}`.
    optimizer: str | dict[str, Any] = "adam"
    # The learning rate at the start of the schedule.
    lr: float = 1e-3
    # The epsilon of `adam` and `rmsprop`.
    optimizer_eps: float = 1e-5
    # The decay of `rmsprop`'s mean square.
    rmsprop_decay: float = 0.99
    # The whole gradient is clipped to this norm. Null does not clip it.
    max_grad_norm: float | None = 1.0
    # The shape of the schedules of the learning rate and the entropy bonus.
    schedule: str = "linear"
    # The schedules' length in steps. Null is `total_steps`, or else `max_seconds`. With neither, the rates stay
    # constant.
    schedule_steps: int | None = None
    # The learning rate at the schedule's end, as a multiple of `algo.lr`.
    lr_final_scale: float = 1.0
    # The entropy bonus at the schedule's end, as a multiple of `algo.entropy_coef`.
    entropy_final_scale: float = 1.0
    # The `module.Class` of the algorithm. Null is the on-policy learner of PPO, IMPALA and GA3C.
    _target_: str | None = None
    # Further arguments for the class in `algo._target_`.
    kwargs: dict[str, Any] = field(default_factory=dict)
    # A round's epochs stop early once the approximate KL is over 1.5 times this. Null never stops them.
    target_kl: float | None = None
    # A value that has moved this far from the one predicted in the rollout gets no gradient. Null does not clip.
    value_clip: float | None = None
    # The steps in the replay buffer of each rank.
    replay_size: int = 100_000
    # The steps trained on for each step collected. A ratio equal to `algo.batch_size` is one gradient step per step.
    replay_ratio: float = 8.0
    # The steps in the replay buffer before the first gradient step. The replay ratio does not count them.
    replay_start: int = 1000
    # The steps that a recurrent model replays without gradients, to refresh a stored state.
    burn_in: int = 0
    # The rewards in an n-step target, before it bootstraps.
    n_step: int = 1
    # The gradient steps between two updates of the target network.
    target_period: int = 1
    # The share of the way that an update moves the target network towards the model. 1 makes a copy.
    target_tau: float = 0.005
    # The exponent of prioritised replay. 0 samples uniformly.
    priority_exponent: float = 0.0
    # How much of the priorities' bias is undone by importance weights. 1 undoes all of it.
    importance_exponent: float = 0.6
    # R2D2's chance of a random action, for the agent that explores most.
    epsilon: float = 0.4
    # The other agents' chances go down to `algo.epsilon` to the power of 1 plus this.
    epsilon_exponent: float = 7.0
    # SAC's first weight of the entropy, which it then tunes.
    initial_temperature: float = 1.0
    # The entropy that SAC tunes its temperature for. Null is minus the action's size.
    target_entropy: float | None = None

    @property
    def uses_replay(self) -> bool:
        """Whether this is one of the shipped off-policy algorithms. A user's class says so itself."""
        return is_shipped_algorithm(self._target_)

    @property
    def sequences_per_batch(self) -> int:
        return self.batch_size // self.rollout

    @property
    def sequences_per_round(self) -> int:
        return self.sequences_per_batch * self.minibatches


@dataclass
class RoleConfig:
    """An entry of `policies`."""

    # The `model` settings that differ for this role.
    model: dict[str, Any] = field(default_factory=dict)
    # The `algo` settings that differ for this role.
    algo: dict[str, Any] = field(default_factory=dict)
    # Whether the role only acts, and is not trained.
    frozen: bool = False
    # A run folder or a checkpoint that this role starts from.
    init_from: str | None = None


@dataclass
class TopologyConfig:
    """The sizes of a run. One that is null is chosen from the job's CPUs and the environment."""

    # The number of actor processes, which step the environments.
    actors: int | None = None
    # The environments in each actor. Null shares `env.num_envs` among the actors.
    envs_per_actor: int | None = None
    # The number of predictor processes, which choose actions in batches.
    predictors: int | None = None
    # The predictors' device. Null is the learner's `device`.
    predictor_device: str | None = None
    # The most agents in one forward pass of a predictor. Null is 1,024, or an actor's group if that is larger.
    max_batch: int | None = None
    # The number of CPU threads that torch uses in the learner.
    learner_threads: int | None = None
    # Whether everything runs in the calling thread, so that `breakpoint()` works and exceptions propagate.
    inline: bool = False
    # Whether the numbers of actors, predictors and learner threads are tuned during the run.
    autotune: bool = False
    # False turns off recorded graphs, prefetching and the allocator's tuning, which is slower.
    accelerate: bool = True
    # Whether the ranks of `torchrun` or `srun` train one model. False makes each rank a separate run.
    distributed: bool = True


@dataclass
class RecoveryConfig:
    # The most restarts of workers within any hour, on each rank. 0 fails at the first crash.
    max_restarts: int = 10
    # The longest that one call of one environment, or one forward pass, may take. Null sets no limit.
    timeout_seconds: float | None = 300.0
    # The longest time without a checkpoint, whatever the callbacks. Null writes none by the clock.
    checkpoint_seconds: float | None = 120.0


@dataclass
class SnapshotsConfig:
    # The steps of an episode between two snapshots, from its start. Null and 0 record nothing.
    interval: int | None = None
    # How many environments are recorded, from the first.
    envs: int = 1
    # The cap on the recorded files. Beyond it, the oldest episodes are dropped.
    max_megabytes: float = 100.0


@dataclass
class Config:
    env: EnvConfig = field(default_factory=EnvConfig)
    model: ModelConfig = field(default_factory=ModelConfig)
    algo: AlgoConfig = field(default_factory=AlgoConfig)
    # The settings that differ for each role of a game, by the role's name.
    policies: dict[str, Any] = field(default_factory=dict)
    topology: TopologyConfig = field(default_factory=TopologyConfig)
    recovery: RecoveryConfig = field(default_factory=RecoveryConfig)
    snapshots: SnapshotsConfig = field(default_factory=SnapshotsConfig)
    # The callbacks, as specifications by name. `callbacks=[]` selects none.
    callbacks: Any = field(default_factory=dict)
    # The steps to train for, over all environments. The last batch may go past it.
    total_steps: int | None = 1_000_000
    # The seconds to train for, without start-up.
    max_seconds: float | None = None
    # Training stops once 100 episodes have ended, and the last 100 average at least this return.
    target_return: float | None = None
    # The seed of the first weights, the environments and the sampling.
    seed: int = 0
    # Whether the run is reproducible, so that the same seed gives the same weights.
    deterministic: bool = False
    # The learner's device. `auto` takes a GPU unless the network is a small MLP. `cuda` without a GPU is an error.
    device: str = "auto"
    # Whether the encoder of large images runs in bf16, on an Ampere or newer GPU.
    bf16: bool = True
    # A run folder or a checkpoint whose weights and normalisers a new run starts from.
    init_from: str | None = None
    # False takes only the layers that fit from `init_from`.
    init_strict: bool = True
    # The keys that may have new values when the run is resumed.
    allow_changes: list[str] = field(default_factory=list)
