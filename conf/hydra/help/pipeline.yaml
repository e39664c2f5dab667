app_name: pipeline train
header: ""
footer: ""
template: |-
  usage: pipeline train [-m] [overrides]

    pipeline train env=cartpole_novel target_return=475
    pipeline train env=gym env.id=MountainCar-v0 model=lstm hydra.run.dir=runs/car
    pipeline train -m seed=0,1,2 algo.lr=1e-3,3e-4

  --hydra-help lists Hydra's own flags.

  Groups (choose with group=option; the tuned_ ones follow from the others):

  $APP_CONFIG_GROUPS
  Settings (change with key=value):

  $CONFIG
