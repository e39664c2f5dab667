"""Training data: batches, and the sources that they come from."""
