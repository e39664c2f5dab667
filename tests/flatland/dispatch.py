"""A callback as a user of Flatland would have written it, knowing nothing of this package."""

from flatland.callbacks.callbacks import FlatlandCallbacks


class Logbook(FlatlandCallbacks):
    def __init__(self, name="logbook"):
        self.name = name

    def on_episode_start(self, *, env=None, data_dir=None, **kwargs):
        self._write("start", env, data_dir)

    def on_episode_step(self, env, data_dir):  # enough for Flatland's own runner
        self._write("step", env, data_dir)

    def on_episode_end(self, *, env=None, data_dir=None, **kwargs):
        self._write("end" if env.dones["__all__"] else "too early", env, data_dir)

    def _write(self, hook, env, data_dir):
        with (data_dir / f"{self.name}-{env.random_seed}.txt").open("a") as file:
            print(hook, type(env).__name__, env._elapsed_steps, file=file)
