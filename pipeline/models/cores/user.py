"""A user's memory core, which is checked against the contract when it is built."""

import traceback
from typing import Any

import torch
from torch import Tensor, nn

from pipeline.errors import ConfigError
from pipeline.models.cores.interface import Core
from pipeline.models.extension import HoldsExtensions, declared
from pipeline.models.layout import require_state_fits

_TRIAL_STEPS = 6
_TRIAL_BATCH = 3
_TOLERANCE = 1e-3  # of the largest output


class UserCore(Core, HoldsExtensions):
    """Makes a `Core` of any module that has `output_size`, `state_size`, `forward` and perhaps the unrolls."""

    def __init__(self, module: Any, input_size: int) -> None:
        super().__init__()
        self._name = f"model.memory ({type(module).__name__})"
        if not isinstance(module, nn.Module):
            raise ConfigError(f"{self._name} must be an nn.Module.")
        self.module: Any = module
        self.output_size = self._declared_size("output_size", least=1)
        self.state_size = self._declared_size("state_size", least=0)
        require_state_fits(self.state_size)
        self._has_unroll = callable(getattr(module, "unroll", None))
        self.prefers_spare_rows = callable(declared(module, "unroll_with_spare_rows"))
        # In evaluation mode, so that dropout does not make two passes differ, and no running statistic moves.
        with torch.no_grad():
            self.eval()._check(input_size)
        self.train()

    def held(self) -> list[nn.Module]:
        return [self.module]

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        return self.module(x, state.contiguous())

    def unroll(self, x: Tensor, state: Tensor, first: Tensor) -> Tensor:
        if self._has_unroll:
            return self.module.unroll(x, state.clone(), first)  # a copy, as later epochs start from the same state
        return super().unroll(x, state, first)

    def unroll_with_spare_rows(self, x: Tensor, state: Tensor, first: Tensor) -> Tensor:
        if self.prefers_spare_rows:
            return self.module.unroll_with_spare_rows(x, state.clone(), first)
        return self.unroll(x, state, first)

    def _declared_size(self, attribute: str, least: int) -> int:
        size = getattr(self.module, attribute, None)
        if not hasattr(size, "__index__") or size < least:  # type: ignore[operator]
            raise ConfigError(
                f"{self._name} has {attribute}={size}. Set self.{attribute} in __init__, to a whole number of "
                f"{least} or more."
            )
        return int(size)  # type: ignore[arg-type]

    def _check(self, input_size: int) -> None:
        generator = torch.Generator().manual_seed(0)
        x = torch.randn(2 * _TRIAL_STEPS, _TRIAL_BATCH, input_size, generator=generator)
        zeros = [parameter for parameter in self.parameters() if not parameter.any()]
        try:
            for parameter in zeros:  # a layer that starts at zero would hide whatever comes before it
                parameter.uniform_(0, 0.1, generator=generator)
            state = torch.zeros(_TRIAL_BATCH, self.state_size)
            for inputs in x[:_TRIAL_STEPS]:  # this also reaches a state that the core can really be in
                _, state = self._checked_step(inputs, state)
            self._check_one_row(x[_TRIAL_STEPS], state)
            if self._has_unroll:
                self._check_unroll("unroll", x[_TRIAL_STEPS:], state, spare_rows=False)
            if self.prefers_spare_rows:
                self._check_unroll("unroll_with_spare_rows", x[_TRIAL_STEPS:], state, spare_rows=True)
        except ConfigError:
            raise
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            raise ConfigError(
                f"{self._name} fails on inputs of size {input_size} and a state of state_size={self.state_size}, in "
                f"batches of {_TRIAL_BATCH} and of 1: {error!r}, at {place.filename}:{place.lineno}."
            ) from error
        finally:
            for parameter in zeros:
                parameter.zero_()

    def _check_one_row(self, x: Tensor, state: Tensor) -> None:
        in_batch, _ = self._checked_step(x, state)
        again, _ = self._checked_step(x, state)
        alone, _ = self._checked_step(x[:1], state[:1])
        is_random = not _are_close(again, in_batch)
        if not is_random and not _are_close(alone, in_batch[:1]):
            raise ConfigError(
                f"{self._name}: forward() gives a row another output in a batch than alone. "
                "Each row is another agent, so keep the rows apart."
            )

    def _checked_step(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        result = self(x.clone(), state.clone())  # a core may change its arguments in place
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise ConfigError(
                f"{self._name}: forward(x, state) must return two tensors, the output and the next state."
            )
        output, next_state = result
        self._require_shape(output, "forward's output", "output_size", [len(x), self.output_size])
        self._require_shape(next_state, "forward's next state", "state_size", [len(x), self.state_size])
        return output, next_state

    def _check_unroll(self, method: str, x: Tensor, state: Tensor, spare_rows: bool) -> None:
        # One sequence begins with a reset, one has two in a row, and one has none.
        first = torch.zeros(_TRIAL_STEPS, _TRIAL_BATCH, dtype=torch.bool)
        first[0, 0] = True
        first[2:4, 1] = True
        expected = super().unroll(x, state, first)
        given = getattr(self, method)(x, state, first)
        self._require_shape(given, f"{method}'s result", "output_size", list(expected.shape))
        if spare_rows:
            if not given.isfinite().all():  # the loss gives a spare row a weight of zero, which leaves a NaN as it is
                raise ConfigError(f"{self._name}: {method}() gives NaN or infinity. Give spare rows finite outputs.")
            used = ~torch.cat([first[1:], torch.zeros_like(first[:1])])
            given, expected = given[used], expected[used]
        if not _are_close(given, expected):
            difference = (given - expected).abs().max()
            raise ConfigError(
                f"{self._name}: {method}() disagrees with forward(), by up to {difference:.3g}. It must start from "
                "`state`, and zero the state before each row where `first` is true. Fix it, or remove it."
            )

    def _require_shape(self, tensor: Any, what: str, attribute: str, shape: list[int]) -> None:
        if not isinstance(tensor, Tensor):
            given = f"a {type(tensor).__name__}"
        elif list(tensor.shape) != shape or tensor.dtype != torch.float32:
            given = f"{tensor.dtype} of shape {list(tensor.shape)}"
        else:
            return
        raise ConfigError(
            f"{self._name}: {what} is {given}. With {attribute}={shape[-1]} and a batch of {shape[-2]}, "
            f"it must be one float32 tensor of shape {shape}."
        )


def _are_close(given: Tensor, expected: Tensor) -> bool:
    return bool((given - expected).abs().max() <= _TOLERANCE * expected.abs().max())
