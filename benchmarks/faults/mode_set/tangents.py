"""Faults in forward mode: on its own, over itself, and over a backward pass."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ..planting import Call, fault, kernels
from ..witnesses import doubles, sample


def _tangent_of(tensor: Tensor) -> Tensor | None:
    """The tangent itself, not a copy, so that a fault can write to it."""
    return forward_ad.unpack_dual(tensor).tangent


def _jvp(function: Callable[[Tensor], Tensor], point: Tensor) -> Tensor:
    return torch.func.jvp(function, (point,), (sample(*point.shape).exp(),))[1]


def _overwrite_row_with_constant(x: Tensor) -> Tensor:
    y = x.clone()
    y[0].copy_(doubles([1, 2]))
    return y


@fault(
    "fill",
    "copy_ setitem.basic",
    kernels("copy_"),
    lambda: _jvp(_overwrite_row_with_constant, sample(2, 2)),
    mode="jvp",
)
def constant_copied_into_view_keeps_tangent(call: Call) -> Tensor:
    """Copying a tensor that has no tangent into a view leaves the view's old tangent in place."""
    if not call.self._is_view() or (tangent := _tangent_of(call.self)) is None:
        return call.real()
    if _tangent_of(call.src) is not None:
        return call.real()
    stale = tangent.clone()
    result = call.real()
    tangent.copy_(stale)
    return result


@fault(
    "index",
    "index_add",
    kernels("index_add", "index_add_"),
    lambda: _jvp(lambda x: sample(3).index_add(0, torch.tensor([2, 0]), x, alpha=3), sample(2)),
    mode="jvp",
)
def index_add_tangent_shortcut_drops_alpha(call: Call) -> Tensor:
    """If only the source of index_add has a tangent, it is scattered without the factor alpha."""
    source = _tangent_of(call.source)
    shortcut = source is not None and call.alpha != 1 and _tangent_of(call.self) is None
    result = call.real()
    if shortcut and (tangent := _tangent_of(result)) is not None:
        tangent.copy_(torch.zeros_like(tangent).index_add(call.dim, call.index, source))
    return result


@fault(
    "linalg",
    "linalg.inv",
    kernels("linalg_inv_ex"),
    lambda: _jvp(lambda x: _jvp(torch.linalg.inv, x), doubles([[2, 1], [1, 3]])),
    mode="jvp-jvp",
)
def inverse_is_constant_in_its_own_tangent(call: Call) -> tuple[Tensor, Tensor]:
    """The tangent of inv is made from a detached inverse, so an outer tangent misses its change."""
    inverse, info = call.real()
    direction, tangent = _tangent_of(call.A), _tangent_of(inverse)
    if direction is not None and tangent is not None:
        tangent.copy_(-inverse.detach() @ direction @ inverse.detach())
    return inverse, info


def _log_softmax_gradient(x: Tensor) -> Tensor:
    _, pull_back = torch.func.vjp(lambda x: x.log_softmax(0), x)
    return pull_back(sample(2, 3))[0]


@fault(
    "activation",
    "log_softmax cross_entropy",
    kernels("_log_softmax_backward_data"),
    lambda: _jvp(_log_softmax_gradient, sample(2, 3)),
    mode="jvp-vjp",
)
def log_softmax_gradient_tangent_sums_last_dim(call: Call) -> Tensor:
    """One term in the tangent of log_softmax's gradient sums over the last dim, not over dim."""
    result = call.real()
    output, direction = forward_ad.unpack_dual(call.output)
    if direction is not None and output.dim() > 1 and (tangent := _tangent_of(result)) is not None:
        cotangent = forward_ad.unpack_dual(call.grad_output).primal
        right, wrong = (cotangent.sum(dim, keepdim=True) for dim in (call.dim, -1))
        tangent.copy_(tangent + output.exp() * direction * (right - wrong))
    return result
