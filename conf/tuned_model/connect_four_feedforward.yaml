encoder:
  _target_: pipeline.models.connect_four.ColumnEncoder
shared_encoder: true
normalize_observations: false  # they are flags
