# Select it beside selfplay.
selfplay_api:
  id: SelfplayAPI
  args:
    host: 127.0.0.1
    port: 0
    sample_strategy: null
