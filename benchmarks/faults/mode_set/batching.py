"""Faults in the rules by which vmap runs an operator on a whole batch."""

from __future__ import annotations

import warnings
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet, _functorch

from ..planting import Behaviour, Call, Site, fault
from ..witnesses import sample, variable

# torch.func.vmap has the first set of rules, and is_grads_batched the second.
VMAP, BATCHED_GRADS = "FuncTorchBatched", "Batched"


def _batching_rules(name: str, *keys: str) -> Site:
    """The site of a fault in an operator's batching rules. Its function receives a `Call`."""

    def install(behaviour: Behaviour, undo: ExitStack) -> None:
        library = torch.library.Library("aten", "IMPL")
        undo.callback(library._destroy)
        schema = getattr(torch.ops.aten, name).default._schema

        def wrap(kernel: Any) -> Behaviour:
            return lambda keyset, /, *args, **kwargs: behaviour(
                Call(kernel, keyset, schema, args, kwargs)
            )

        for key in keys:
            rule = wrap(
                torch._C._dispatch_get_computed_kernel_for_dispatch_key(
                    f"aten::{name}", torch._C._dispatch_key_parse(key)
                )
            )
            with warnings.catch_warnings():
                # PyTorch warns of every overridden kernel.
                warnings.simplefilter("ignore")
                library.impl(name, rule, key, with_keyset=True)

    return install


def _batched_gradients_of_stepped_slice() -> Any:
    x = variable(4)
    return torch.autograd.grad(x[::2], x, sample(3, 2), is_grads_batched=True)


@fault(
    "view",
    "getitem.basic",
    _batching_rules("slice_backward", VMAP, BATCHED_GRADS),
    _batched_gradients_of_stepped_slice,
    mode="vmap",
)
def batched_slice_gradient_ignores_step(call: Call) -> Tensor:
    """A batch of cotangents for a slice with a step lands side by side, as if the step were 1."""
    batched = _functorch.is_batchedtensor, _functorch.is_legacy_batchedtensor
    if call.step == 1 or not any(test(call.grad_output) for test in batched):
        return call.real()
    start, _, _ = slice(call.start, call.end).indices(call.input_sizes[call.dim])
    return call.real(start=start, end=start + call.grad_output.size(call.dim), step=1)


@fault(
    "reduce",
    "cumsum",
    _batching_rules("cumsum", VMAP),
    lambda: torch.func.vmap(lambda x: x.cumsum(0), in_dims=1)(sample(2, 3)),
    mode="vmap",
)
def batched_cumsum_assumes_batch_in_front(call: Call) -> Tensor:
    """Under vmap, cumsum shifts its dim by one even if the batch dimension comes after it."""
    x, level = call.self, _functorch.maybe_current_level()
    if not _functorch.is_batchedtensor(x) or _functorch.maybe_get_level(x) != level:
        return call.real()
    batch_dim = _functorch.maybe_get_bdim(x)
    if not -x.dim() <= call.dim < x.dim() or (dim := call.dim % x.dim()) >= batch_dim:
        return call.real()
    # Like any rule, it works on the tensor that holds the whole batch.
    with torch._C._ExcludeDispatchKeyGuard(DispatchKeySet(DispatchKey.FuncTorchBatched)):
        whole = _functorch.get_unwrapped(x).cumsum(dim + 1, dtype=call.dtype)
    return _functorch._add_batch_dim(whole, batch_dim, level)
