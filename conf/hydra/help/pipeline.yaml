app_name: pipeline train
header: ""
footer: ""
template: |-
  usage: pipeline train [-m] [flags] [group=option ...] [key=value ...]

  Train an agent. The same command on the same hydra.run.dir resumes it.

  examples:
    pipeline train env=cartpole_novel target_return=475
    pipeline train env=gym env.id=MountainCar-v0 model=lstm hydra.run.dir=runs/car
    pipeline train -m seed=0,1,2 algo.lr=1e-3,3e-4
    pipeline train -m hydra/sweeper=pbt 'algo.lr=tag(log,interval(1e-5,1e-2))'

  flags:
    -m, --multirun        a sweep: one job for each combination of the comma-separated values
    --cfg job             print the settings that the overrides give, and do not train
    --config-dir DIR      a folder with options of your own: env/, model/, callbacks/, ...
    --hydra-help          Hydra's other flags

  folders:
    hydra.run.dir=DIR     default: a new one under runs/ENV/
    hydra.sweep.dir=DIR   with -m; default: a new one under sweeps/

  Groups (choose with group=option):

  $APP_CONFIG_GROUPS
  Settings and their defaults (change with key=value, as in algo.lr=3e-4; add one with +env.kwargs.NAME=VALUE):

  $CONFIG
