"""The predictor: it answers the requests in the rings, in batches."""
