"""Building each role's model and algorithm, with the weights that it starts from, and the rings for them."""

import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pipeline.actor.layout import joined, ring_layout
from pipeline.actor.seating import Seating
from pipeline.config.roles import require_known_roles, role_config, role_settings
from pipeline.config.schema import Config
from pipeline.envs.probe import EnvFacts
from pipeline.envs.seeding import fresh_seed
from pipeline.errors import ConfigError
from pipeline.models.size import require_room
from pipeline.models.spec import Extensions, ModelSpec
from pipeline.ranks.collective import Collective
from pipeline.replay.layout import require_all_fit
from pipeline.runs.episodes import ROLE_COLUMN
from pipeline.topology.planning import Topology
from pipeline.training.initial_weights import InitialWeights, take_normalizers
from pipeline.training.startup import share_of_memory
from pipeline.transport.ring import RingLayout

if TYPE_CHECKING:  # whatever needs torch is imported where it is used
    import torch

    from pipeline.algorithms.interface import Algorithm
    from pipeline.models.interface import PolicyModel
    from pipeline.runs.checkpoints import Checkpoint


def model_spec(config: Config, facts: EnvFacts) -> ModelSpec:
    """Describe the network of one role, from its own configuration and facts."""
    central_space = None
    if config.model.critic == "central":
        if facts.central is None:
            raise ConfigError(
                "model.critic=central is for PettingZoo games. To show the critic more than a single agent sees, "
                "put that into a Dict observation, and name its keys in model.critic_only."
            )
        facts.central.require_usable()
        central_space = facts.central.space
    extensions = Extensions.find(config.model, config.algo._target_)
    return ModelSpec(facts.observation_space, facts.action_space, config.model, extensions, central_space)


def untrained_model(config: Config, facts: EnvFacts) -> "PolicyModel":
    from pipeline.models.build import build_model

    spec = model_spec(config, facts)
    require_room(spec, config.algo.batch_size)
    seed = config.seed if facts.role is None else fresh_seed(config.seed, zlib.crc32(facts.role.encode()))
    return build_model(spec, seed)


def build_learner(
    run_config: Config,
    initial: InitialWeights,
    facts: EnvFacts,  # of one role
    device: "torch.device",
    collective: Collective,
    resumed: "Checkpoint | None" = None,
) -> "Algorithm":
    """Build a role's model and algorithm, with the weights of `resumed` or of `init_from` if there are any."""
    from pipeline.accel.devices import place
    from pipeline.algorithms.build import build_algorithm
    from pipeline.algorithms.frozen import Frozen
    from pipeline.runs.restore import restore_fitting_layers, restore_weights

    config = role_config(run_config, facts.role)
    is_frozen = role_settings(run_config, facts.role).frozen
    weights = resumed.role(facts.role) if resumed else initial.of_role(facts.role)
    if weights and is_frozen:  # it is the network that was stored, whatever this run trains
        config.model = weights.config.model
        config.algo._target_ = weights.config.algo._target_
    elif weights:
        take_normalizers(config, weights)
        if not resumed:
            initial.require_same_model(config, weights, facts.role)
    model = untrained_model(config, facts)
    if weights and (resumed or config.init_strict):
        restore_weights(model, weights)
    elif weights:
        restore_fitting_layers(model, weights)
    if is_frozen:
        return Frozen(place(model, device, config.bf16), config, collective)
    algorithm = build_algorithm(config, model, device, collective)
    if algorithm.replay_source:
        algorithm.replay_source.allocate(facts, share_of_memory(collective))
    if resumed and weights and not role_settings(resumed.config, facts.role).frozen:
        algorithm.load_state_dict(weights.optimizer)
    return algorithm


def require_room_for_replay(algorithms: Sequence["Algorithm"], collective: Collective) -> None:
    """Refuse the buffers of several roles that fit in memory one by one, and not together."""
    layouts = [each.replay_source.buffer.layout for each in algorithms if each.replay_source]
    if len(layouts) > 1:
        require_all_fit(layouts, share_of_memory(collective))


def require_fitting_roles(config: Config, facts: EnvFacts, resumed: "Checkpoint | None" = None) -> None:
    """Refuse settings or a checkpoint that do not fit the roles which the environment has turned out to have."""
    roles = [role.role for role in facts.by_role]
    require_known_roles(config, roles)
    if len(roles) > 1 and ROLE_COLUMN in config.env.log_keys:
        raise ConfigError(f"With several roles, episodes.csv has a column {ROLE_COLUMN}. Take it out of env.log_keys.")
    if resumed and list(resumed.by_role) != roles:
        then, now = (", ".join(map(str, filter(None, names))) or "none" for names in (resumed.by_role, roles))
        raise ConfigError(
            f"The run had the roles {then}, and now has {now}. To resume it, use the game and env.roles as they were."
        )


def layout_for(
    algorithms: Sequence["Algorithm"], facts: EnvFacts, seating: Seating, topology: Topology, with_details: bool = False
) -> RingLayout:
    """Lay the rings out for each role's algorithm. Details are for episode callbacks that ask for predictions."""
    from pipeline.models.build import detail_shapes

    sections = [
        ring_layout(
            algorithm.config,
            role,
            algorithm.model.layout,
            seating,
            topology.rollouts_per_ring,
            detail_shapes(algorithm.model) if with_details else {},
            algorithm.keeps_final_observations,
        )
        for algorithm, role in zip(algorithms, facts.by_role, strict=True)
    ]
    return joined(sections, facts)
