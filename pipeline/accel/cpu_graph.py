"""On a CPU, what a CUDA graph is on a GPU: operations that are recorded once, and repeated on the same memory.

A small network spends nearly half of its time around its kernels, on Python, views, allocation and autograd. A replay
has none of that. It calls the same kernels, so it gives the same bits.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from pipeline.accel.recording import TooLarge

_aten = torch.ops.aten
_TENSOR_FORMS = {  # these have an `out=` form
    _aten.mul.Scalar: _aten.mul.Tensor,
    _aten.div.Scalar: _aten.div.Tensor,
    _aten.rsub.Scalar: _aten.sub.Tensor,
}
_COPIES = {"_to_copy", "clone"}
_CONSTANTS = {"scalar_tensor", "zeros", "zeros_like", "ones_like", "new_zeros", "new_full", "empty", "empty_like"}
# The commonest operators. Their ordinary bindings take the same arguments, and are twice as quick to call.
_METHODS = {"add_", "clamp_", "copy_", "div_", "logical_and_", "masked_fill_", "mul_", "sigmoid_", "sub_", "zero_"}
_FUNCTIONS = {
    *["abs", "add", "addcmul", "addmm", "amax", "bitwise_and", "bitwise_not", "cat", "clamp", "cumsum", "div", "eq"],
    *["exp", "gather", "ge", "gt", "le", "lt", "minimum", "mm", "mul", "ne", "neg", "pow", "scatter_add", "sign"],
    *["sqrt", "stack", "sub", "sum", "tanh", "where"],
}


class CpuGraph(TorchDispatchMode):
    """Records the operations that run inside it.

    Every result keeps memory of its own. Past `most_bytes`, that costs more than a replay saves.
    """

    def __init__(self, most_bytes: float) -> None:
        super().__init__()
        self._calls: list[Callable[[], object]] = []
        self.bytes_left = most_bytes

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it imports it, which takes seconds

    def replay(self) -> None:
        with torch.inference_mode():
            for call in self._calls:
                call()

    def __torch_dispatch__(self, op: OpOverload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}.intersection(op.tags):
            raise RuntimeError(f"{op} lets values decide what runs next.")
        result = op(*args, **kwargs or {})
        if op is _aten.lift_fresh.default:  # from torch.tensor(), whose result may then be changed in place
            self._calls.append(partial(_fixed_alias(result).copy_, result.clone()))
        # A view goes on showing the memory under it, so it needs no call.
        elif not (
            op.is_view or torch.Tag.inplace_view in op.tags or op.__name__.startswith(("_unsafe_view", "unsafe_"))
        ):
            self._record(op, *tree_map_only(Tensor, _fixed_alias, (args, kwargs or {}, tree_leaves(result))))
        return result

    def _record(self, op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any], results: list[Any]) -> None:
        op, args = _with_tensors_for_numbers(op, args)
        name = op.overloadpacket.__name__
        if op._schema.is_mutable:
            self._calls.append(partial(getattr(Tensor, name) if name in _METHODS else op, *args, **kwargs))
            return
        self.bytes_left -= sum(result.nbytes for result in results if result is not None)
        if self.bytes_left < 0:
            raise TooLarge
        if name in _COPIES | _CONSTANTS:
            self._calls.append(partial(results[0].copy_, args[0] if name in _COPIES else results[0].clone()))
        elif op is _aten.sum.default:
            self._calls.append(partial(torch.sum, *args, None, **kwargs, out=results[0]))
        elif not (out_op := _out_overload(op)):
            self._calls.append(partial(_call_and_copy, partial(op, *args, **kwargs), results, torch.is_grad_enabled()))
        elif name in _FUNCTIONS:
            self._calls.append(partial(getattr(torch, name), *args, **kwargs, out=results[0]))
        else:
            names = [argument.name for argument in out_op._schema.arguments if argument.is_out]
            self._calls.append(partial(out_op, *args, **kwargs, **dict(zip(names, results, strict=True))))


def _fixed_alias(tensor: Tensor) -> Tensor:
    """Return an alias whose shape no later operation can change."""
    return tensor.as_strided(tensor.shape, tensor.stride())


def _with_tensors_for_numbers(op: OpOverload, args: tuple[Any, ...]) -> tuple[OpOverload, tuple[Any, ...]]:
    """Turn the 2 of `x * 2` into a tensor now, since that takes twice as long as the product."""
    if len(args) != 2 or not isinstance(args[1], int | float):
        return op, args
    if op in _TENSOR_FORMS and args[0].dtype in (torch.float32, torch.float64):  # a narrower type would round the 2
        number = torch.tensor(args[1], dtype=args[0].dtype)
        operands = (number, args[0]) if op is _aten.rsub.Scalar else (args[0], number)  # rsub is 2 - x
        return _TENSOR_FORMS[op], operands
    if str(op._schema.arguments[1].type) == "Tensor":
        return op, (args[0], torch.tensor(args[1], dtype=torch.result_type(*args)))
    return op, args


@cache
def _out_overload(op: OpOverload) -> OpOverload | None:
    """Return the operator's `out=` form, unless torch has only generated one, which would compute and copy."""

    def inputs(overload: OpOverload) -> list[str]:
        return [f"{each.name}: {each.type}" for each in overload._schema.arguments if not each.is_out]

    overloads = (getattr(op.overloadpacket, name) for name in op.overloadpacket.overloads())
    writing = (each for each in overloads if each._schema.is_mutable and torch.Tag.generated not in each.tags)
    return next((each for each in writing if inputs(each) == inputs(op)), None)


def _call_and_copy(call: Callable[[], Any], results: list[Any], grad_enabled: bool) -> None:
    with torch.set_grad_enabled(grad_enabled):  # by which the LSTM's kernel decides to keep what its backward needs
        fresh = call()
    for kept, new in zip(results, [fresh] if isinstance(fresh, Tensor) else fresh, strict=True):
        if kept is not None:
            kept.copy_(new)
