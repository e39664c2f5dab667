"""Shared memory and semaphores between the processes of a run. No torch."""
