"""What one environment of a group did wrong, before it is known which one that is in the run."""

from typing import Any

import numpy as np

from pipeline.errors import EnvError

LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class Fault(EnvError):
    def __init__(self, index: int, problem: str) -> None:
        super().__init__(problem)
        self.index = index  # within the group

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.index, str(self))


def require_finite(values: np.ndarray, field: str) -> None:
    """`values` is [agents, ...]."""
    finite = np.isfinite(values)
    if not finite.all():
        index, *element = np.argwhere(~finite)[0].tolist()
        raise Fault(
            index,
            f"{field}{element or ''} is {values[index, *element]}, and must be a finite float32. "
            "Fix the environment, or replace such values in a wrapper.",
        )


def read_reward(value: Any, field: str) -> float:
    try:
        reward = float(value) if isinstance(value, int | float) else np.asarray(value, np.float64).item()
    except (ValueError, TypeError):
        raise Fault(0, f"{field} is {value!r}. It must be one value.") from None
    if not abs(reward) <= LARGEST_FLOAT32:
        raise Fault(0, f"{field} is {reward}, and must be a finite float32. Fix the environment.")
    return reward


def require_new_api(result: object, method: str) -> None:
    values = {"reset": "observation, info", "step": "observation, reward, terminated, truncated, info"}[method]
    count = len(result) if isinstance(result, tuple | list) else 1
    if count != values.count(",") + 1 or not isinstance(result[-1], dict):  # type: ignore[index]
        raise EnvError(
            f"The environment's {method}() returned {count} value{'s' * (count != 1)}. It must return "
            f"({values}), with info a dict. Update it to Gymnasium's API, or wrap an old Gym one with shimmy."
        )


def refuse_old_step(error: Exception) -> None:
    """A wrapper, such as the time limit, unpacks an old `step`'s four values before we can count them."""
    if isinstance(error, ValueError) and "(expected 5, got 4)" in str(error):
        require_new_api((None,) * 4, "step")
