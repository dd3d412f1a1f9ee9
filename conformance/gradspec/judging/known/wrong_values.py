"""Where PyTorch silently returns a wrong value."""

from __future__ import annotations

import numpy as np

from refgrad.dtypes import bfloat16

from ...observation import Aspect
from ..finding import Symptom
from .entry import GRADIENTS, VALUES, KnownFailure, Occurrence


def _along_an_expanded_dimension(seen: Occurrence) -> bool:
    input, dim = seen.args[0], seen.kwargs["dim"]
    is_expanded = input.ndim and input.size(dim) > 1 and input.stride(dim) == 0
    return bool(is_expanded) and seen.is_wrong(*VALUES, *GRADIENTS)


ENTRIES = [
    KnownFailure(
        "median-along-an-expanded-dimension",
        "median",
        "along a dimension with stride 0, median reads memory that the input does not own",
        _along_an_expanded_dimension,
        """
x = torch.tensor([[2.0, 3.0, 4.0, 5.0]]).expand(3, 4)
values = x.median(0).values
assert values.tolist() == [2, 3, 4, 5], values
""",
        devices=("cpu",),
    ),
    KnownFailure(
        "vector-product-into-a-strided-out",
        "matmul linear",
        "vector @ matrix ignores the strides of out=, and overwrites the elements in between",
        lambda seen: seen.args[0].ndim == 1 and seen.has_strided_out and seen.is_wrong(*VALUES),
        """
room = torch.zeros(4)
torch.matmul(torch.ones(1), torch.tensor([[5.0, 7.0]]), out=room[::2])
assert room.tolist() == [5, 0, 7, 0], room
""",
    ),
    KnownFailure(
        "avg-pool3d-into-a-strided-out",
        "avg_pool3d",
        "avg_pool3d ignores the strides of out=, and overwrites the elements in between",
        lambda seen: seen.has_strided_out and seen.is_wrong(*VALUES),
        """
room = torch.zeros(1, 1, 1, 4)
torch.nn.functional.avg_pool3d(torch.tensor([[[[5.0, 7.0]]]]), 1, out=room[..., ::2])
assert room.flatten().tolist() == [5, 0, 7, 0], room
""",
        devices=("cpu",),
    ),
    KnownFailure(
        "gelu-into-a-strided-out",
        "gelu",
        "below float64, an out= that is not contiguous is left unwritten",
        lambda seen: (
            seen.has_strided_out and seen.args[0].dtype.name != "float64" and seen.is_wrong(*VALUES)
        ),
        """
room = torch.zeros(4)
torch.nn.functional.gelu(torch.tensor([10.0, 20.0]), out=room[::2])
assert room.tolist() == [10, 0, 20, 0], room
""",
        devices=("cpu",),
    ),
    KnownFailure(
        "causal-attention-without-a-positive-scale",
        "scaled_dot_product_attention",
        "is_causal with a scale of zero or less gives NaN, as the mask is scaled too",
        lambda seen: (
            seen.kwargs.get("is_causal")
            and seen.kwargs.get("scale", 1) is not None
            and seen.kwargs.get("scale", 1) <= 0
            and seen.finding.mismatch
            and np.isnan(seen.actual).any()
        ),
        """
x = torch.ones(1, 1, 2, 2)
y = torch.nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True, scale=0.0)
assert y.flatten().tolist() == [1] * 4, y
""",
        devices=("cpu",),
    ),
    KnownFailure(
        "scatter-into-overlapping-windows",
        "slice_scatter select_scatter diagonal_scatter",
        "the copy of an input that overlaps itself overlaps too, so other elements change",
        lambda seen: (
            seen.args[0].geometry.overlaps_itself
            and not seen.args[0].geometry.is_expanded
            and seen.is_wrong(*VALUES, *GRADIENTS)
        ),
        """
y = torch.select_scatter(torch.zeros(3).unfold(0, 2, 1), torch.ones(2), 0, 0)
assert y.tolist() == [[1, 1], [0, 0]], y
""",
    ),
    KnownFailure(
        "lu-solve-misreads-its-pivots",
        "linalg.lu_solve",
        "if the pivots' last batch dimension has size 1 and an unusual stride, other pivots are "
        "read, which gives wrong values or a segmentation fault",
        lambda seen: (
            seen.args[1].ndim > 2
            and seen.args[1].shape[-2] == 1
            and seen.args[1].stride(-2) != seen.args[1].shape[-1]
            and seen.finding.symptom in (Symptom.WRONG_FACT, Symptom.CRASH)
        ),
        """
identities = torch.eye(3).repeat(2, 1, 1, 1)
no_swaps = torch.tensor([[[1], [2], [3]]] * 2, dtype=torch.int32).mT
solved = torch.linalg.lu_solve(identities, no_swaps, torch.tensor([[5.0], [6.0], [7.0]]))
assert solved.flatten().tolist() == [5, 6, 7] * 2, solved
""",
        devices=("cpu",),
    ),
    KnownFailure(
        "margin-loss-of-an-empty-batch",
        "multi_margin_loss multilabel_margin_loss",
        "the sum or mean over an empty batch is uninitialised memory",
        lambda seen: seen.args[0].numel() == 0 and seen.is_wrong(*VALUES),
        """
scores, classes = torch.zeros(0, 3), torch.zeros(0, dtype=torch.int64)
loss = torch.nn.functional.multi_margin_loss(scores, classes).item()
assert loss != loss, loss  # The mean of nothing is NaN, as for every other loss.
""",
    ),
    KnownFailure(
        "addmv-with-an-empty-matrix",
        "addmv",
        "with an empty matrix, the input is returned without being broadcast",
        lambda seen: (
            seen.args[1].numel() == 0
            and seen.args[0].shape != seen.args[1].shape[:1]
            and (seen.is_wrong(*VALUES, *GRADIENTS) or seen.raised("shape"))
        ),
        """
result = torch.addmv(torch.tensor(5.0), torch.ones(2, 0), torch.ones(0))
assert result.tolist() == [5, 5], result
""",
    ),
    KnownFailure(
        "soft-margin-loss-overflows",
        "soft_margin_loss",
        "exp overflows for a badly wrong score, although the loss is of the score's own size",
        lambda seen: seen.is_wrong(*VALUES, *GRADIENTS) and not np.isfinite(seen.actual).all(),
        """
loss = torch.nn.functional.soft_margin_loss(torch.tensor([-100.0]), torch.tensor([1.0]))
assert loss.item() == 100, loss  # log(1 + exp(100))
""",
    ),
    KnownFailure(
        "erf-of-tiny-bfloat16",
        "erf",
        "in bfloat16 the result is 0 for tiny inputs, although the dtype can hold it",
        lambda seen: (
            seen.args[0].dtype is bfloat16 and seen.is_wrong(*VALUES) and seen.errors().max() < 1e-6
        ),
        """
result = torch.tensor(1e-9, dtype=torch.bfloat16).erf().item()
assert 1.1e-9 < result < 1.15e-9, result  # 2 / sqrt(pi) * x
""",
        devices=("cpu",),
    ),
    KnownFailure(
        "integer-tensor-requires-grad",
        "fill_ setitem.basic index_fill masked_fill eq ne lt le gt ge",
        "an integer target requires grad after a fill or a comparison with an operand that does",
        lambda seen: not seen.args[0].is_floating_point() and seen.is_wrong(Aspect.REQUIRES_GRAD),
        """
counts = torch.zeros(2, dtype=torch.int64)
counts.fill_(torch.tensor(3.0, requires_grad=True))
assert not counts.requires_grad
""",
    ),
]
