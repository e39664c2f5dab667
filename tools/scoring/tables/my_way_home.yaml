# The navigation agent in ViZDoom's maze. Without total_steps, each run gets the whole hour.
rows:
  - label: With the depth loss
    overrides: env=vizdoom model=nav total_steps=null
    seeds: [101]
    minutes: 60
  - label: Without the depth loss
    overrides: env=vizdoom model=nav total_steps=null model.auxiliary.depth.weight=0
    seeds: [101]
    minutes: 60
