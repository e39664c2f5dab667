"""The interface of a run's mode, and the usual, asynchronous one."""
