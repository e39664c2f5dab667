"""Actors and predictors, and the processes that run them."""
