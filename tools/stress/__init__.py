"""Stress tests that are too long for the test suite: `tools/chaos` and `tools/soak`."""
