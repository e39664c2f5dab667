"""Code that runs in a peer's own interpreter: `python -m benchmark.drivers.PEER WORKLOAD DEVICE SEED`."""
