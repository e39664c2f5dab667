"""Running a tower over a sample from replay. Every output is [L, B, ...], for the rows that are trained on."""

import torch
from torch import Tensor

from pipeline.models.backbone import Backbone, TowerOutput
from pipeline.replay.sample import Sample


def present_and_next(model: Backbone, sample: Sample) -> tuple[TowerOutput, TowerOutput]:
    """Return the outputs at each row, and without gradients, at the row from which its target bootstraps."""
    if not model.state_size:
        return _unroll(model, sample, slice(0, 1), sample.state), next_only(model, sample)
    outputs = _unroll(model, sample, slice(sample.burn_in, None), _burned_in(model, sample))
    present = TowerOutput(*(rows[:-1] for rows in outputs))
    return present, TowerOutput(*(sample.following(rows.detach()) for rows in outputs))


@torch.no_grad()
def next_only(model: Backbone, sample: Sample) -> TowerOutput:
    """Return the outputs at the row from which each target bootstraps."""
    if not model.state_size:
        return _unroll(model, sample, slice(1, 2), sample.state)
    outputs = _unroll(model, sample, slice(None), sample.state)
    return TowerOutput(*(sample.following(rows[sample.burn_in :]) for rows in outputs))


@torch.no_grad()
def _burned_in(model: Backbone, sample: Sample) -> Tensor:
    """Return the state after the burn-in, which the present weights have moved on from the stored one."""
    if not sample.burn_in:
        return sample.state
    rows = slice(sample.burn_in)
    observations = [leaf[rows] for leaf in sample.observations]
    return model.state_after(observations, sample.state, sample.first[rows], (sample.action[rows], sample.reward[rows]))


def _unroll(model: Backbone, sample: Sample, rows: slice, state: Tensor) -> TowerOutput:
    observations = [leaf[rows] for leaf in sample.observations]
    taken = sample.action[rows], sample.reward[rows]
    (tower,) = model.unroll_towers(observations, state, sample.first[rows], spare_rows=True, taken=taken)
    return tower
