defaults:
  - atari_a3c
