defaults:
  - atari_feedforward
