"""Settings of the algorithms, for tests that build a learner."""

ALGORITHMS = {
    "appo": {"returns": "gae", "clip": 0.2, "normalize_advantages": True},
    "impala": {"returns": "vtrace", "clip": None},
    "a3c": {
        "returns": "nstep",
        "clip": None,
        "normalize_advantages": False,
        "loss_reduction": "sum",
        "optimizer": "rmsprop",
    },
}
# RMSProp that never leaves its first mean of 1 is plain gradient descent.
DESCENT = {"optimizer": "rmsprop", "rmsprop_decay": 1.0, "optimizer_eps": 1e-12}
