"""A model as a predictor holds it: on its device, with flat weights and the fastest pass that suits it."""

from dataclasses import dataclass

import torch

from pipeline.accel.cpu_pass import CpuPass
from pipeline.accel.cuda_pass import CudaPass
from pipeline.accel.devices import place
from pipeline.accel.flat import FlatWeights
from pipeline.accel.recording import Fallback
from pipeline.models.build import build_model
from pipeline.models.forward_pass import ForwardPass
from pipeline.models.spec import ModelSpec
from pipeline.transport.ring import RingLayout


@dataclass(frozen=True)
class NetworkSpec:
    """What a predictor builds a `Network` from."""

    model: ModelSpec
    device: torch.device
    bf16: bool
    accelerate: bool
    role: str | None = None


class Network:
    """One copy of a model, whose weights the caller must load before it is used."""

    def __init__(
        self, spec: NetworkSpec, layout: RingLayout, capacity: int, smallest: int, fallback: Fallback | None = None
    ) -> None:
        """Build the model and its pass.

        `capacity` and `smallest` are the largest and the smallest usual number of rows in a batch. The networks of one
        predictor share a `fallback`.
        """
        self.model = build_model(spec.model).eval()
        acting = place(self.model.acting_part, spec.device, spec.bf16)
        if layout.caches:
            acting.answer_with_updates()
        self.weights = FlatWeights(acting)  # before any graph is recorded, since it moves the parameters
        self.version = -1  # of the weights
        self.forward: ForwardPass
        if spec.device.type == "cuda":
            self.forward = CudaPass(acting, layout, capacity, smallest, spec.device, spec.accelerate, fallback)
        elif spec.accelerate and acting.is_recordable:
            self.forward = CpuPass(acting, layout, capacity, fallback)
        else:
            self.forward = ForwardPass(acting, layout, capacity)
