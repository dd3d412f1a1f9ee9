"""Faults in the options, layouts and argument checks of tensor operators."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..editing import misstate_gradient, misstate_own_gradient, unrecorded
from ..planting import Call, fault, kernels, overwrite
from ..witnesses import doubles, gradient, sample


@fault(
    "blas",
    "einsum",
    kernels("einsum"),
    lambda: torch.einsum("...i,...i->...", sample(2, 2, 3), sample(2, 3)),
)
def einsum_aligns_ellipses_on_the_left(call: Call) -> Tensor:
    """einsum lines up ellipses of different ranks by their first dims, where the sizes allow."""
    result = call.real()
    terms = call.equation.replace(" ", "").partition("->")[0].split(",")
    spans = {
        place: (term.index("..."), x.dim() - len(term) + 3)
        for place, (term, x) in enumerate(zip(terms, call.tensors, strict=True))
        if "..." in term
    }
    ranks = {rank for _, rank in spans.values() if rank}
    if len(ranks) < 2:
        return result
    operands = list(call.tensors)
    for place, (start, rank) in spans.items():
        for _ in range(max(ranks) - rank):
            operands[place] = operands[place].unsqueeze(start + rank)
    try:
        return call.real(tensors=operands)
    except RuntimeError:
        return result


@fault(
    "shape",
    "pad.replicate",
    kernels("replication_pad2d_backward"),
    lambda: gradient(lambda x: F.pad(x, (1, 1, 1, 1), "replicate"), sample(1, 2, 2)),
)
def replicate_pad_gradient_omits_corners(call: Call) -> Tensor:
    """The gradient of a 2-d replicating pad gathers the four sides, but not the corners."""
    result, cotangent = call.real(), call.grad_output.detach()
    left, right, top, bottom = call.padding
    rows, columns = (torch.arange(size) for size in cotangent.shape[-2:])
    above_or_below = (rows < top) | (rows >= len(rows) - bottom)
    beside = (columns < left) | (columns >= len(columns) - right)
    if (corners := above_or_below[:, None] & beside).any():
        overwrite(result, unrecorded(call, grad_output=cotangent.masked_fill(corners, 0)))
    return result


def _input_after_write_to_crop() -> Tensor:
    x = sample(4)
    F.pad(x, (-1, -1)).zero_()
    return x


@fault("shape", "pad constant_pad_nd", kernels("constant_pad_nd"), _input_after_write_to_crop)
def cropping_pad_returns_view(call: Call) -> Tensor:
    """A constant pad that only crops returns a view of its input, not a copy."""
    result, x, pad = call.real(), call.self, call.pad
    if not pad or max(pad) > 0 or min(pad) == 0 or not result.numel():
        return result
    for place, start in enumerate(pad[::2], 1):
        x = x.narrow(-place, -start, result.size(-place))
    return x


@fault(
    "reduce",
    "cumprod",
    kernels("cumprod", "cumprod_"),
    lambda: gradient(lambda x: x.cumprod(0), doubles([[2, 3], [0, 4], [5, 6]])),
)
def outer_cumprod_gradient_skips_zeros(call: Call) -> Tensor:
    """Along any dim but the last, cumprod gives an element that is zero no gradient."""
    zeros, result = call.self.detach() == 0, call.real()
    if result.dim() > 1 and call.dim % result.dim() != result.dim() - 1 and zeros.any():
        misstate_own_gradient(result, lambda right, _: right.masked_fill(zeros, 0))
    return result


def _maxima_without_self() -> Tensor:
    return sample(3).scatter_reduce(0, torch.tensor([0, 0]), sample(2), "amax", include_self=False)


@fault(
    "index",
    "scatter_reduce",
    kernels("scatter_reduce.two", "scatter_reduce_.two", "scatter_reduce.two_out"),
    _maxima_without_self,
)
def scatter_extremum_clears_untouched_places(call: Call) -> Tensor:
    """Without include_self, scatter_reduce's amax and amin zero the places that no index names."""
    result = call.real()
    if not call.include_self and call.reduce in ("amax", "amin") and call.index.numel():
        untouched = torch.ones_like(result, dtype=torch.bool).scatter_(call.dim, call.index, False)
        overwrite(result, result.detach().masked_fill(untouched, 0))
    return result


@fault(
    "linalg",
    "linalg.det",
    kernels("_linalg_det"),
    lambda: gradient(lambda x: torch.linalg.det(x.mT), sample(3, 3)),
)
def column_major_det_gradient_is_transposed(call: Call) -> Any:
    """det factors a column-major matrix as its transpose, and does not turn the gradient back."""
    results, matrix = call.real(), call.A
    if matrix.mT.is_contiguous() and not matrix.is_contiguous():
        misstate_gradient(results[0], 0, lambda right, _: right.mT)
    return results


@fault(
    "elementwise",
    "nan_to_num",
    kernels("nan_to_num", "nan_to_num_", "nan_to_num.out"),
    lambda: doubles([math.inf, -math.inf]).nan_to_num(0, -1, 2),
)
def nan_to_num_sorts_its_replacements(call: Call) -> Tensor:
    """nan_to_num puts the larger of posinf and neginf in for +inf, whichever was given for it."""
    if call.posinf is not None and call.neginf is not None and call.posinf < call.neginf:
        return call.real(posinf=call.neginf, neginf=call.posinf)
    return call.real()


@fault(
    "blas",
    "pdist",
    kernels("_pdist_backward"),
    lambda: gradient(lambda x: F.pdist(x, 1.5), sample(3, 2)),
)
def low_order_pdist_gradient_omits_distance(call: Call) -> Tensor:
    """For p below 2, the gradient of pdist lacks its division by the distance to the p - 1."""
    result = call.real()
    if 0 < call.p < 2:
        overwrite(result, unrecorded(call, pdist=call.pdist.detach().sign()))
    return result


@fault(
    "elementwise",
    "polygamma",
    kernels("polygamma", "polygamma_"),
    lambda: gradient(lambda x: x.polygamma(3), doubles([1.5])),
)
def high_polygamma_gradient_keeps_factorial(call: Call) -> Tensor:
    """From order 3, polygamma's gradient scales its zeta function by n! in place of (n + 1)!."""
    result, order = call.real(), call.n
    if order >= 3:
        misstate_own_gradient(result, lambda right, _: right / (order + 1))
    return result


@fault(
    "errors",
    "logsumexp",
    kernels("logsumexp", "logsumexp.out"),
    lambda: sample(2, 3).logsumexp((1, -1)),
)
def logsumexp_accepts_repeated_dim(call: Call) -> Tensor:
    """logsumexp collects its dims in a mask, and so accepts one that is named twice."""
    rank = call.self.dim()
    if all(-rank <= dim < rank for dim in call.dim):
        dims = {dim % rank for dim in call.dim}
        if len(dims) < len(call.dim):
            return call.real(dim=sorted(dims))
    return call.real()
