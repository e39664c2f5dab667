"""Memory cores: how a network keeps a state from one step to the next."""
