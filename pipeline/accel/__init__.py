"""Acceleration: devices, flat weights, recorded graphs and prefetching.

`topology.accelerate=false` turns off all that is optional here: the graphs, the prefetching and the allocator's tuning.
"""
