"""Checking that weights are finite."""

from collections.abc import Mapping

import numpy as np

_USERS_MODULES = ".encoder.module.", ".encoder.users.module.", ".core.module."


def belongs_to_user(name: str) -> bool:
    """Return whether the tensor of that name is in a user's encoder or core, or in an auxiliary head."""
    return name.startswith(("auxiliary.", "actor.auxiliary.")) or any(part in name for part in _USERS_MODULES)


def all_finite(weights: Mapping[str, np.ndarray]) -> bool:
    """Return whether all are finite. A user's module may hold infinities on purpose, as attention masks do."""
    return all(
        not np.isnan(array).any() if belongs_to_user(name) else np.isfinite(array).all()
        for name, array in weights.items()
    )
