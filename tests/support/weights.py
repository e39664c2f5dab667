"""Weights whose every element is their version, and a process that keeps offering them."""

import os

import numpy as np

from pipeline.transport.weights import WeightsMailbox


def weights(version):
    return {"large": np.full(200_000, version, np.float32), "small": np.full((), version, np.float64)}


def keep_offering(address):
    mailbox, version = WeightsMailbox(address), 1
    while True:
        version += mailbox.offer(weights(version), version)
        os.sched_yield()
