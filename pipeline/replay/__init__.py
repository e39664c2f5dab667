"""Replay: a buffer of past experience, the samples that are drawn from it, and its files."""
