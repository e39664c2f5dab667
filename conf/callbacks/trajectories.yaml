# The recorder of the snapshots group, with a folder of your choice, or with tables and no snapshots.
trajectories:
  id: TrajectorySnapshotCallbacks
  args:
    snapshot_interval: null
    data_dir_override: null
    envs: 1
    max_megabytes: 100
