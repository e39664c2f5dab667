"""Acceleration: devices, flat weights and recorded graphs."""
