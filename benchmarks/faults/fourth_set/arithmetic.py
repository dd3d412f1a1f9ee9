"""Faults in the options of contractions, reductions, special functions and rearrangements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..editing import misstate_gradient, misstate_operand_gradient, overwrite_where, unrecorded
from ..planting import Call, as_row_major, fault, is_permuted, kernels, overwrite
from ..witnesses import doubles, gradient, sample


@fault(
    "blas", "einsum", kernels("einsum"), lambda: torch.einsum("kj,ji", sample(2, 3), sample(3, 2))
)
def implicit_einsum_keeps_order_of_appearance(call: Call) -> Tensor:
    """Without an arrow, einsum orders its output's labels as they appear, not by the alphabet."""
    result, equation = call.real(), call.equation
    if "->" in equation:
        return result
    labels = [each for each in equation if each.isalpha() and equation.count(each) == 1]
    if labels == sorted(labels):
        return result
    return call.real(equation=f"{equation}->{'...' * ('...' in equation)}{''.join(labels)}")


@fault(
    "blas", "cdist", kernels("cdist"), lambda: gradient(lambda x: torch.cdist(x, x), sample(3, 2))
)
def cdist_to_itself_assumes_symmetric_cotangent(call: Call) -> Tensor:
    """Given one tensor twice, cdist's backward reads the cotangent's upper triangle for both."""
    result = call.real()

    def mirrored(cotangents: Sequence[Any]) -> tuple[Tensor] | None:
        if cotangents[0] is None:
            return None
        wrong, right = cotangents[0].clone(), cotangents[0].detach()
        overwrite(wrong, right.triu() + right.triu(1).mT)
        return (wrong,)

    if call.x1 is call.x2 and result.grad_fn is not None:
        result.grad_fn.register_prehook(mirrored)
    return result


@fault(
    "kinks",
    "cumprod linalg.vander",
    kernels("cumprod_backward"),
    lambda: gradient(lambda x: x.cumprod(0), doubles([2, 0, 3, 0, 5])),
)
def cumprod_gradient_takes_each_zero_for_first(call: Call) -> Tensor:
    """cumprod's backward multiplies the non-zeros before any zero, so later zeros get gradient."""
    result, x, dim = call.real(), call.input.detach(), call.dim
    if not (x.dim() and x.is_floating_point()):
        return result
    zeros = x == 0
    ranks = zeros.cumsum(dim)
    for rank in ranks[zeros & (ranks > 1)].unique():
        patched = x.masked_fill(zeros & (ranks < rank), 1)
        wrong = unrecorded(call, input=patched, output=patched.cumprod(dim))
        overwrite_where(result, zeros & (ranks == rank), wrong)
    return result


@fault(
    "reduce",
    "logsumexp",
    kernels("logsumexp"),
    lambda: gradient(lambda x: x.logsumexp((1, 0)), sample(2, 2, 2)),
)
def logsumexp_gradient_restores_dims_unsorted(call: Call) -> Tensor:
    """logsumexp's backward restores the reduced dims to its cotangent in the order given."""
    result, x = call.real(), call.self.detach()
    if call.keepdim or not result.requires_grad or not x.dim():
        return result
    dims = [dim % x.dim() for dim in call.dim]
    if dims == sorted(dims):
        return result

    def misplaced(right: Tensor, cotangent: Tensor) -> Tensor:
        placed = cotangent
        for dim in dims:
            placed = placed.unsqueeze(dim)
        if placed.shape == tuple(1 if dim in dims else size for dim, size in enumerate(x.shape)):
            return right
        return (placed * (x - x.logsumexp(dims, keepdim=True)).exp()).sum_to_size(x.shape)

    misstate_gradient(result, 0, misplaced)
    return result


def _scatter_mean_without_self(source: Tensor) -> Tensor:
    return sample(2).scatter_reduce(0, torch.tensor([0, 0, 1]), source, "mean", include_self=False)


@fault(
    "index",
    "scatter_reduce",
    kernels("scatter_reduce.two", "scatter_reduce_.two"),
    lambda: gradient(_scatter_mean_without_self, sample(3)),
)
def scatter_mean_gradient_counts_excluded_self(call: Call) -> Tensor:
    """Without include_self, the source's gradient in a scattered mean still counts self."""
    if call.reduce != "mean" or call.include_self or not call.index.numel():
        return call.real()
    index, dim, shape = call.index, call.dim, call.self.shape

    def diluted(right: Tensor) -> Tensor:
        ones = torch.ones_like(index)
        counts = index.new_zeros(shape).scatter_add(dim, index, ones).gather(dim, index).double()
        return right * (counts / (counts + 1))

    return call.real(src=misstate_operand_gradient(call.src, diluted))


@fault(
    "linalg",
    "linalg.det",
    kernels("_linalg_det"),
    lambda: gradient(torch.linalg.det, doubles([[[1, 2], [2, 4]], [[1, 2], [3, 4]]])),
)
def singular_matrix_silences_batch_of_dets(call: Call) -> Any:
    """det's backward tests a whole batch for a zero pivot, and then gives all of it zeros."""
    results = call.real()
    determinant, factors, _ = results
    if determinant.requires_grad and determinant.numel() > 1:
        singular = (factors.detach().diagonal(0, -2, -1) == 0).any(-1)[..., None, None]
        if singular.any():
            misstate_gradient(determinant, 0, lambda right, _: right.masked_fill(~singular, 0))
    return results


@fault(
    "elementwise",
    "logit",
    kernels("logit_backward"),
    lambda: gradient(lambda x: x.logit(0.2), doubles([0.1, 0.5, 0.9])),
)
def logit_gradient_passes_through_clamp(call: Call) -> Tensor:
    """Beyond eps, logit's backward kernel gives the slope at the bound, instead of zero."""
    result, x, eps = call.real(), call.self.detach(), call.eps
    if eps is not None and 0 < eps < 0.5:
        clamped = (x < eps) | (x > 1 - eps)
        overwrite_where(result, clamped, call.grad_output.detach() / (eps * (1 - eps)))
    return result


@fault("shape", "roll", kernels("roll"), lambda: sample(2, 3).t().roll(1))
def flat_roll_follows_memory_order(call: Call) -> Tensor:
    """Without dims, roll shifts a transposed or channels-last tensor in memory order."""
    result, x = call.real(), call.self.detach()
    if not call.dims and is_permuted(x):
        rolled = torch.empty_like(x)
        as_memory = rolled.as_strided((x.numel(),), (1,))
        as_memory.copy_(as_row_major(x).flatten().roll(call.shifts, 0))
        overwrite(result, rolled)
    return result


_REFLECTIONS = [f"reflection_pad{rank}d_backward" for rank in (1, 2, 3)]


@fault(
    "shape",
    "pad.reflect",
    kernels(*_REFLECTIONS),
    lambda: gradient(lambda x: F.pad(x, (2, 2), mode="reflect"), sample(1, 4)),
)
def reflect_pad_gradient_takes_one_mirror(call: Call) -> Tensor:
    """An element that pad reflects to both ends of a row gets no gradient from the far end."""
    result, width = call.real(), call.self.size(-1)
    left, right = call.padding[:2]
    # The copy that stands `step` past the end mirrors the element at width - 2 - step.
    shared = [left + width + step for step in range(right) if 1 <= width - 2 - step <= left]
    if shared:
        cotangent = call.grad_output.detach().clone()
        cotangent[..., shared] = 0
        overwrite(result, unrecorded(call, grad_output=cotangent))
    return result


@fault(
    "errors",
    "pixel_shuffle",
    kernels("pixel_shuffle"),
    lambda: F.pixel_shuffle(sample(5, 1, 1), 2),
)
def pixel_shuffle_drops_spare_channels(call: Call) -> Tensor:
    """pixel_shuffle rounds down channels that the factor's square does not divide, unchecked."""
    x, factor = call.self, call.upscale_factor
    if x.dim() >= 3 and factor > 0 and x.size(-3) > factor**2 and (spare := x.size(-3) % factor**2):
        return call.real(self=x.narrow(-3, 0, x.size(-3) - spare))
    return call.real()
