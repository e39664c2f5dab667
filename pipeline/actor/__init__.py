"""The actor: it steps environments, and writes their rows into the rings. It imports no torch."""
