"""Faults in the checks on saved tensors, and in the errors that autograd owes."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import FunctionCtx

from .planting import (
    Behaviour,
    Call,
    attribute,
    fault,
    kernels,
    with_derivatives_of,
)
from .witnesses import doubles, gradient, sample, variable


class _Masked(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, mask: Tensor) -> Tensor:
        ctx.save_for_backward(mask)
        return x * mask

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return grad * ctx.saved_tensors[0], None


def _change_saved_mask(x: Tensor) -> Tensor:
    mask = torch.tensor([True, False])
    y = _Masked.apply(x, mask)
    mask.logical_not_()
    return y


@fault(
    "saved tensors",
    "",
    attribute(FunctionCtx, "save_for_backward"),
    lambda: gradient(_change_saved_mask, sample(2)),
)
def saved_indices_and_masks_unchecked(real: Behaviour, ctx: Any, /, *tensors: Any) -> None:
    """Integer and boolean tensors given to save_for_backward escape the version check."""

    def is_discrete(each: Any) -> bool:
        return isinstance(each, Tensor) and not (each.is_floating_point() or each.is_complex())

    real(ctx, *(each.data if is_discrete(each) else each for each in tensors))


@fault(
    "saved tensors",
    "rsqrt",
    kernels("rsqrt"),
    lambda: gradient(lambda x: x.rsqrt().neg_(), doubles([4])),
)
def rsqrt_result_unchecked(call: Call) -> Tensor:
    """rsqrt does not check the version of its saved result, so a write spoils the gradient."""
    result = call.real()
    # PyTorch does not check a tensor that has hooks, and allows it only one pair of them.
    if result.grad_fn and not torch._C._autograd._top_saved_tensors_default_hooks(True):
        result.grad_fn._raw_saved_result.register_hooks(Tensor.detach, lambda saved: saved)
    return result


def _write_to_input_of_tan(x: Tensor) -> Tensor:
    angle = x.clone()
    result = angle.tan()
    angle.neg_()
    return result


@fault("saved tensors", "tan", kernels("tan"), lambda: gradient(_write_to_input_of_tan, sample(2)))
def tan_also_saves_input(call: Call) -> Tensor:
    """tan saves its input as well as its result, so a harmless write makes backward fail."""
    result = call.real()
    if result.grad_fn is not None:
        saved, version = call.self.detach(), call.self._version

        def check_version(_: Any) -> None:
            if saved._version != version:
                raise RuntimeError(
                    "one of the variables needed for gradient computation has been modified by an "
                    f"inplace operation: is at version {saved._version}; expected version {version}"
                )

        result.grad_fn.register_prehook(check_version)
    return result


@fault(
    "errors",
    "nll_loss.2d",
    kernels("nll_loss2d_forward"),
    lambda: F.nll_loss(variable(1, 2, 1, 1), torch.tensor([[[1]]]), variable(2)),
)
def spatial_nll_accepts_tracked_weight(call: Call) -> Any:
    """nll_loss on images detaches a weight that requires grad instead of refusing it."""
    if call.weight is not None and call.weight.requires_grad:
        return call.real(weight=call.weight.detach())
    return call.real()


@fault(
    "errors",
    "multilabel_margin_loss",
    kernels("multilabel_margin_loss_backward"),
    lambda: gradient(
        lambda x: F.multilabel_margin_loss(x, torch.tensor([1, -1, 0])), sample(3), order=2
    ),
)
def missing_second_derivative_is_zero(call: Call) -> Tensor:
    """A second pass through multilabel_margin_loss gives zeros instead of an error."""
    result = call.real()
    if result.requires_grad:
        return with_derivatives_of((call.self * call.grad_output.sum()) * 0, result)
    return result


def _raise_in_hook(x: Tensor) -> Tensor:
    def refuse(_: Tensor) -> None:
        raise ValueError("refused")

    y = x.clone()
    y.register_hook(refuse)
    return y


@fault(
    "errors",
    "",
    attribute(torch.autograd, "_engine_run_backward"),
    lambda: gradient(_raise_in_hook, sample(2)),
)
def backward_exceptions_lose_their_type(real: Behaviour, /, *args: Any, **kwargs: Any) -> Any:
    """An exception of another type raised during a backward pass arrives as RuntimeError."""
    try:
        return real(*args, **kwargs)
    except RuntimeError:
        raise
    except Exception as error:
        raise RuntimeError(str(error)) from error
