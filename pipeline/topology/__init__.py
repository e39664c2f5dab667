"""The sizes of a run: its processes, threads and groups of environments."""
