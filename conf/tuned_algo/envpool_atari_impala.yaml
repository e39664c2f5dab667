defaults:
  - atari_impala
