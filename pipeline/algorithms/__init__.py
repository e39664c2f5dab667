"""Learning algorithms, with their losses, returns, optimisers and schedules."""
