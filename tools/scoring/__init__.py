"""Learning results: the tables of tools/scores, and the scripts that score Flatland and tic-tac-toe."""
