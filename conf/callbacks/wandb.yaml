wandb:
  id: WandbCallback
  args:
    project: pipeline
    entity: null
    name: null
    group: null
    tags: null
    mode: null
