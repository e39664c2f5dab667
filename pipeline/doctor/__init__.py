"""`pipeline doctor`: what would go wrong in a run, found without starting one."""
