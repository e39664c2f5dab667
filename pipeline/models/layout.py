"""What a model declares about its state and its outputs. It imports no torch, so that actors can read it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from pipeline.errors import ConfigError
from pipeline.transport.caches import Cache

LARGEST_STATE = 2**20  # floats of one agent, which the rings hold several times over
PREVIOUS_REWARD = "previous_reward"
CRITIC_STATE = "value_"  # the prefix of the parts of the state that belong to a critic's own core
DETAIL = "detail_"  # the prefix of the slots that hold what `PolicyModel.inspect` adds
_OBSERVATION = "observation"

Shapes = Mapping[str, tuple[int, ...]]  # of float32 arrays, without the batch axis


@dataclass(frozen=True)
class ModelLayout:
    """The rings, the policy and an export are all laid out from this."""

    # The widths of the parts of the flat state, in order. If the last part is PREVIOUS_REWARD, of width 1, then
    # whoever steps the environment writes the reward there.
    state: Mapping[str, int] = field(default_factory=dict)
    # What `act` gives beside `action`, `value` and `state`. Each is stored in every row, and reaches `Batch.extras`.
    extras: Shapes = field(default_factory=dict)
    # A model that declares caches must implement `PolicyModel.answer_with_updates`.
    caches: tuple[Cache, ...] = ()
    # Whether it unrolls faster if a row that is not valid comes before each reset.
    prefers_spare_rows: bool = False

    @property
    def state_size(self) -> int:
        return sum(self.state.values())

    @property
    def reward_index(self) -> int | None:
        """The place of the previous reward in the state, or None if the model does not take it."""
        return self.state_size - 1 if PREVIOUS_REWARD in self.state else None


def require_state_fits(size: int) -> None:
    """Raise `ConfigError` if a state of `size` floats is past the limit."""
    if size > LARGEST_STATE:
        raise ConfigError(
            f"The model's state has {size:,} floats for each agent, and the largest is {LARGEST_STATE:,}. "
            "Make model.memory smaller: use fewer or narrower layers, or a shorter window."
        )


def observation_field(leaf: int) -> str:
    """Return the name of the field of a row that holds one leaf of the observation."""
    return f"{_OBSERVATION}{leaf}"


def observation_fields(inputs: Iterable[str]) -> list[str]:
    """Pick the observation's fields from a ring's inputs."""
    return [name for name in inputs if name.startswith(_OBSERVATION)]
