defaults:
  - atari_appo
