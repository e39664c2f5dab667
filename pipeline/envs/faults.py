"""Checks of what an environment returns, and the error that they raise."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pipeline.errors import EnvError, PipelineError

LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
_RESULT_FIELDS = {
    "reset": ("observation", "info"),
    "step": ("observation", "reward", "terminated", "truncated", "info"),
}


class Fault(EnvError):
    """An error in what one environment returned. The caller turns `index` into that environment's number."""

    def __init__(self, index: int, problem: str) -> None:
        super().__init__(problem)
        self.index = index  # within the group

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.index, str(self))


def require_finite(values: np.ndarray, field: str) -> None:
    """Raise `Fault` for the first NaN or infinity in `values`, which are [agents, ...]."""
    finite = np.isfinite(values)
    if not finite.all():
        index, *element = np.argwhere(~finite)[0].tolist()
        raise Fault(
            index,
            f"{field}{element or ''} is {values[index, *element]}, and must be a finite float32. "
            "Fix the environment, or replace such values in a wrapper.",
        )


def read_reward(value: Any, field: str) -> float:
    """Return one reward as a float, or raise `Fault` if it is not one finite float32."""
    try:
        reward = float(value) if isinstance(value, int | float) else np.asarray(value, np.float64).item()
    except (ValueError, TypeError):
        raise Fault(0, f"{field} is {value!r}. It must be one value.") from None
    if not abs(reward) <= LARGEST_FLOAT32:
        raise Fault(0, f"{field} is {reward}, and must be a finite float32. Fix the environment.")
    return reward


def require_new_api(result: object, method: str) -> None:
    """Raise `EnvError` unless the result of `reset` or `step` has the form that Gymnasium's API gives it."""
    expected = _RESULT_FIELDS[method]
    values = result if isinstance(result, tuple | list) else (result,)
    if len(values) != len(expected) or not isinstance(values[-1], dict):
        count = "1 value" if len(values) == 1 else f"{len(values)} values"
        raise EnvError(
            f"The environment's {method}() returned {count}. It must return ({', '.join(expected)}), "
            "with info a dict. Update it to Gymnasium's API, or wrap an old Gym one with shimmy."
        )


@contextmanager
def seed_setting_noted() -> Iterator[None]:
    """Name `env.seeds` in an error that an environment raises in the block, which holds its first reset."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, PipelineError):
            error.add_note(
                "If reset() takes only seeds from 0 to N - 1, set env.seeds=N. If it takes none, set env.seeds=0."
            )
        raise


def refuse_old_step(error: Exception) -> None:
    """Raise `EnvError` if `error` came from a `step` that returns the old Gym API's four values.

    A wrapper, such as the time limit, unpacks them before we can count them.
    """
    if isinstance(error, ValueError) and "(expected 5, got 4)" in str(error):
        require_new_api((None,) * 4, "step")
