"""The episode callback that records trajectories and their snapshots."""

from pathlib import Path
from typing import Any
from weakref import WeakSet

from pipeline.config.arguments import number, optional_path, whole_number
from pipeline.errors import ConfigError
from pipeline.files import write_atomically
from pipeline.trajectories.cells import cells_of, mask_reader_of, write_info
from pipeline.trajectories.disk_quota import DiskQuota
from pipeline.trajectories.earlier import earlier_episodes, episode_id
from pipeline.trajectories.env_state import capture_extras, capture_state
from pipeline.trajectories.hooks import EpisodeCallbacks, EpisodeContext
from pipeline.trajectories.record import Row
from pipeline.trajectories.replay import outcome_row
from pipeline.trajectories.snapshot import Snapshot
from pipeline.trajectories.trajectory import Trajectory

_ROW_BYTES = 100  # of a table's row, without its action and info
_TRAINING_DATA_DIR = "trajectories"  # the `data_dir` of training; that of `pipeline eval` is inside it
# An environment may have two recorders, and neither must take the other's first episode for one from before.
_being_recorded: WeakSet[Trajectory] = WeakSet()


class TrajectorySnapshotCallbacks(EpisodeCallbacks):
    """Records each episode, with a snapshot at its start and at every multiple of `snapshot_interval`.

    A given `trajectory` takes the first episode, and later ones go beside it. Once the files pass `max_megabytes`,
    over all `envs`, the oldest episodes that this callback wrote are dropped. Inside a run's folder, those from
    before a restart or a resume count too.
    """

    def __init__(
        self,
        trajectory: Trajectory | None = None,
        data_dir_override: str | Path | None = None,
        snapshot_interval: int | None = None,
        envs: int = 1,
        max_megabytes: float = 100,
    ) -> None:
        if not isinstance(trajectory, Trajectory | None):
            raise ConfigError(f"trajectory={trajectory} is not a Trajectory. Leave it null for one per episode.")
        self.trajectory = trajectory
        self.data_dir_override = optional_path("data_dir_override", data_dir_override)
        self.snapshot_interval = whole_number("snapshot_interval", snapshot_interval or 0, least=0)
        self.envs = whole_number("envs", envs, least=1)
        self._quota = DiskQuota(number("max_megabytes", max_megabytes, above=0), self.envs)
        self._episodes = 0
        self._current: Trajectory | None = None
        self._step = 0

    def on_episode_start(self, *, env: Any = None, data_dir: Path | None = None, **kwargs: Any) -> None:
        self.close()
        index = kwargs.get("env_index", 0)
        if not self._episodes and "context" in kwargs and data_dir and data_dir.name == _TRAINING_DATA_DIR:
            self._inherit(data_dir, index)
        current = self._next_trajectory(data_dir, index)
        self._current = current
        _being_recorded.add(current)
        self._step = 0
        self._quota.begin_episode()
        # A hook that is called by hand gets only `env`. That is too little for a table, so it takes only snapshots.
        self._context: EpisodeContext | None = kwargs.get("context")
        if self._context:
            self._cells = cells_of(self._context.env)
            self._fetch_mask = mask_reader_of(self._context.env, kwargs["info"])
            current.seed = kwargs["seed"]
            current.agent_id = kwargs["env_index"]
            current.origin = self._context.origin
            current.calls = self._context.calls
            current.rows = [Row(self._cells.digest(kwargs["observation"]), info=write_info(kwargs["info"]))]
        self._snapshot_if_due(current, env, kwargs)

    def on_episode_step(self, *, env: Any = None, data_dir: Path | None = None, **kwargs: Any) -> None:
        current = self._current
        if current is None:
            return
        self._step += 1
        if self._context:
            action = self._cells.write_action(kwargs["action"])
            current.rows[-1].action = action
            row = outcome_row(
                self._cells,
                kwargs["observation"],
                kwargs["reward"],
                kwargs["terminated"],
                kwargs["truncated"],
                kwargs["info"],
            )
            current.rows.append(row)
            self._quota.expect(_ROW_BYTES + len(action) + len(row.info))
        self._snapshot_if_due(current, env, kwargs)
        if not self._quota.make_room():
            self.close()

    def on_episode_end(self, *, env: Any = None, data_dir: Path | None = None, **kwargs: Any) -> None:
        self.close()

    def close(self) -> None:
        """Write the episode under way, as far as it has got."""
        current = self._current
        self._current = None
        if current is None:
            return
        _being_recorded.discard(current)
        if current.rows:
            self._quota.clear_expected()
            with self._quota.despite_full_disk():
                for path in current.persist():
                    self._quota.add(path, path.stat().st_size)
            self._quota.make_room()

    def _inherit(self, data_dir: Path, index: int) -> None:
        """Count against the quota what this environment recorded before a restart or a resume.

        Only folders inside the run's count. Any other may be shared with other runs, whose episodes must stay.
        """
        example = self._with_snapshot_dir(self._new_trajectory(data_dir))
        run_dir = data_dir.parent.resolve()
        folders = (example.table_path.parent, example.snapshot_dir)
        open_ids = {trajectory.ep_id for trajectory in _being_recorded}
        for episode in earlier_episodes((path for path in folders if path.resolve().is_relative_to(run_dir)), index):
            if episode.ep_id not in open_ids:
                self._quota.inherit(episode.files)
                self._episodes = episode.number  # the numbering goes on, so that it still gives the episodes' order

    def _next_trajectory(self, data_dir: Path | None, index: int) -> Trajectory:
        self._episodes += 1
        if self.trajectory and self._episodes == 1 and index == 0:
            return self._with_snapshot_dir(self.trajectory)
        return self._with_snapshot_dir(self._new_trajectory(data_dir, episode_id(index, self._episodes)))

    def _new_trajectory(self, data_dir: Path | None, ep_id: str | None = None) -> Trajectory:
        given = self.trajectory
        folder = given.data_dir if given else self.data_dir_override or data_dir
        if folder:
            return Trajectory(folder, ep_id)
        raise ConfigError("TrajectorySnapshotCallbacks has nowhere to write. Give data_dir or a trajectory.")

    def _with_snapshot_dir(self, trajectory: Trajectory) -> Trajectory:
        if self.data_dir_override:
            trajectory.put_snapshots_under(self.data_dir_override)
        return trajectory

    def _snapshot_if_due(self, trajectory: Trajectory, env: Any, event: dict[str, Any]) -> None:
        if not self.snapshot_interval or self._step % self.snapshot_interval:
            return
        observation = event.get("observation")
        mask = None
        agent = None
        if self._context:
            env = self._context.env
            agent = self._context.agent(self._step == 0)
            if not (event.get("terminated") or event.get("truncated")):
                mask = self._fetch_mask(observation, event["info"])
        content = Snapshot(self._step, capture_state(env), observation, mask, agent).to_bytes(capture_extras(env))
        with self._quota.despite_full_disk():
            write_atomically(trajectory.snapshot_path(self._step), content, durable=False)
            self._quota.add(trajectory.snapshot_path(self._step), len(content))
