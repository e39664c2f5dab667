"""Taking an environment's state out, layer by layer, and putting it into a fresh one.

Pickling the environment itself would not do: Box2D's, MuJoCo's and ALE's pickle without complaint, and come back new.
"""

import inspect
import io
import pickle
import sys
from collections.abc import Sequence
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import SyncVectorEnv, VectorWrapper

from pipeline.envs.calls import inner_layer
from pipeline.envs.game import Game, is_game
from pipeline.envs.unbatch import Unbatched

_SAVE_HOOK = "snapshot_state"
_LOAD_HOOK = "restore_snapshot_state"
_EXTRAS_HOOK = "snapshot_extras"


def capture_state(env: gym.Env) -> bytes | None:
    """Return the pickled state of every layer of `env`, or None if some of it cannot be pickled."""
    layers = _layers(env)
    states = [_state_of(layer) for layer in layers]
    indices = {id(layer): index for index, layer in enumerate(layers)}

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]  # cloudpickle has no annotations
        def persistent_id(self, value: Any) -> int | None:
            """Store a reference to a layer, as in a bound method, by its index, so that it means the fresh layer."""
            return indices.get(id(value))

    buffer = io.BytesIO()
    try:
        Pickler(buffer).dump(states)
    except Exception:  # each native library refuses in its own way
        return None
    return buffer.getvalue()


def capture_extras(env: gym.Env) -> dict[str, Any]:
    """Return the keys that the layers want at the top of a snapshot's file, for a simulator's own loader."""
    layers = (layer for layer in _layers(env) if inspect.getattr_static(layer, _EXTRAS_HOOK, None))
    return {key: value for layer in layers for key, value in getattr(layer, _EXTRAS_HOOK)().items()}


def apply_state(env: gym.Env, state: bytes) -> None:
    """Put a captured state into `env`, which is built like the one that it came from, and has been reset."""
    layers = _layers(env)

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, index: int) -> Any:
            return layers[index]

    for layer, (attributes, engine) in zip(layers, Unpickler(io.BytesIO(state)).load(), strict=True):
        vars(layer).update(attributes)
        if _has_snapshot_hooks(layer):
            getattr(layer, _LOAD_HOOK)(engine)
        elif _is_ale(layer):
            layer.ale.restoreState(engine)
        elif _is_mujoco(layer):
            physics, positions = engine
            _set_mujoco_state(layer, physics, positions)


def has_sticky_actions(env: gym.Env) -> bool:
    """Return whether `env` may repeat its last action, as ALE does.

    ALE's state leaves that action out, so take it before calling `apply_state`.
    """
    return any(map(_is_ale, _layers(env)))


def _layers(env: Any) -> list[Any]:
    """Return `env`, and every wrapper and environment inside it."""
    inner: Sequence[Any] = ()
    if isinstance(env, gym.Wrapper | VectorWrapper):
        inner = [env.env]
    elif isinstance(env, Unbatched):
        inner = [env.vector]
    elif isinstance(env, SyncVectorEnv):
        inner = env.envs
    elif isinstance(env, Game) or (is_game(env) and not _has_snapshot_hooks(env) and is_game(inner_layer(env))):
        inner = [inner_layer(env)]
    return [env, *(layer for each in inner for layer in _layers(each))]


def _has_snapshot_hooks(layer: Any) -> bool:
    """Return whether this very layer saves its own state. `hasattr` would see through PettingZoo's wrappers."""
    return inspect.getattr_static(layer, _SAVE_HOOK, None) is not None


def _state_of(layer: Any) -> tuple[dict[str, Any], Any]:
    """Return a layer's plain attributes, and the state that its simulator or the user's hook keeps."""
    if _has_snapshot_hooks(layer):
        randomness = {name: value for name, value in vars(layer).items() if "_np_random" in name}
        return randomness, getattr(layer, _SAVE_HOOK)()
    engine: Any = None
    handles = []
    if _is_ale(layer):
        engine = layer.clone_state(include_rng=True)
        handles = ["ale"]
    elif _is_mujoco(layer):
        engine = _mujoco_state(layer)
        handles = ["model", "data", "mujoco_renderer"]
    attributes = {
        name: value
        for name, value in vars(layer).items()
        if name not in handles and not isinstance(value, gym.Space | EnvSpec)  # the fresh one has those
    }
    return attributes, engine


def _is_instance(layer: Any, module: str, name: str) -> bool:
    """Return whether `layer` is of the named class, without importing an extra that is not in use."""
    return module in sys.modules and isinstance(layer, getattr(sys.modules[module], name))


def _is_ale(layer: Any) -> bool:
    return _is_instance(layer, "ale_py.env", "AtariEnv")


def _is_mujoco(layer: Any) -> bool:
    return _is_instance(layer, "gymnasium.envs.mujoco.mujoco_env", "MujocoEnv")


def _mujoco_state(env: Any) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    import mujoco

    everything = mujoco.mjtState.mjSTATE_INTEGRATION
    state = np.empty(mujoco.mj_stateSize(env.model, everything))
    mujoco.mj_getState(env.model, env.data, state, everything)
    # Positions lag the state by one substep, and Ant's and Humanoid's rewards read them before stepping.
    return state, {name: getattr(env.data, name).copy() for name in ("xpos", "xipos")}


def _set_mujoco_state(env: Any, state: np.ndarray, positions: dict[str, np.ndarray]) -> None:
    import mujoco

    everything = mujoco.mjtState.mjSTATE_INTEGRATION
    mujoco.mj_setState(env.model, env.data, state, everything)
    mujoco.mj_forward(env.model, env.data)
    mujoco.mj_setState(env.model, env.data, state, everything)  # the solver's warm start again
    for name, values in positions.items():
        getattr(env.data, name)[:] = values
