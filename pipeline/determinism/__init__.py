"""Deterministic mode, in which the same seed gives the same weights whatever the timing."""
