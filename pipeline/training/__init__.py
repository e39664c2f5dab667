"""One run from start to end: putting the other packages together."""
