"""Where PyTorch takes a long sum term by term, mostly in half precision, and loses much of it."""

from __future__ import annotations

from typing import Any

import numpy as np

from gradspec.model.arrays import Array
from gradspec.model.facts import FIRST_ORDER, Aspect
from gradspec.triage.known.call import Call
from gradspec.triage.known.entry import KnownFailure
from gradspec.triage.known.formulas import spoiled, with_a_spoiled_result, with_values
from gradspec.triage.known.instead import Computes, FallsShort, Overflows, Within
from refgrad.dtypes import float16

_VALUES = (Aspect.VALUE, Aspect.KEPT)


def _elements(call: Call) -> int:
    return max(each.numel() for each in (*call.operands, call.run()))


def _is_long(call: Call) -> bool:
    return float(call.limits.eps) > 1e-4 and _elements(call) * float(call.limits.eps) > 2


def _share_that_counts(call: Call, sizes: Array) -> float:
    """Terms of even sizes count until the total is `4 / eps` times their mean."""
    terms = max(call.pad) if call.step.op == "pad.replicate" else _elements(call) / sizes.size
    terms *= call.weight.size(1) if call.step.op == "embedding_bag" else 1
    terms *= 4 if call.step.op == "grid_sample" else 1  # Each point has four neighbours.
    return float(min(1, 4 / float(call.limits.eps) / terms))


def _share_below_the_stall(call: Call, sizes: Array) -> Array:
    """Where elements get uneven numbers of terms: a total stops at `2 / eps` times the largest."""
    term = max(np.abs(each.astype(float)).max() for each in call.program.cotangents.values())
    if call.step.op == "avg_pool2d":
        term /= np.prod(np.broadcast_to(call.kernel_size, 2))
    return np.asarray(np.minimum(1, 2 / float(call.limits.eps) * term / sizes))


def _lost_in_equal_terms(call: Call, sizes: Array) -> Any:
    return sizes * call.input.size(-1) * min(float(call.limits.eps), 2**-23) / 4


def _has_a_sum_out_of_range(call: Call) -> Array:
    means = np.abs(call.run().array.astype(float))
    terms = call.input.numel() / max(means.size, 1)
    if call.step.op == "adaptive_avg_pool3d":  # Its windows overlap.
        terms = np.prod(np.ceil(np.divide(call.input.shape[-3:], means.shape[-3:])) + 1)
    return np.asarray(means * terms > float(call.limits.max))


def _counting_as_far_as_it_can(call: Call) -> Any:
    return with_values(
        call.run(), np.minimum(call.run().array.astype(float), 2 / float(call.limits.eps))
    )


ENTRIES = [
    KnownFailure(
        "long-sum-in-half-precision",
        "addbmm index_put index_reduce put adaptive_avg_pool3d",
        "the result is summed in half precision, and stops growing after some hundred terms, or "
        "some thousand in float16",
        _is_long,
        [FallsShort(_VALUES, _share_that_counts)],
        """
ones, first = torch.ones(1000, dtype=torch.bfloat16), torch.zeros(1000, dtype=torch.int64)
total = ones.new_zeros(1).index_put((first,), ones, accumulate=True)
assert total.item() == 1000, total
""",
        devices=("cpu",),
    ),
    KnownFailure(
        "long-gradient-sum-in-half-precision",
        "conv1d conv_transpose1d embedding embedding_bag getitem.advanced take layer_norm "
        "grid_sample interpolate.area pad.replicate",
        "a gradient is summed in half precision, and stops growing after some hundred terms, or "
        "some thousand in float16",
        _is_long,
        [FallsShort(FIRST_ORDER, _share_that_counts)],
        """
table = torch.ones(1, 1, dtype=torch.bfloat16, requires_grad=True)
torch.nn.functional.embedding(torch.zeros(1000, dtype=torch.int64), table).sum().backward()
assert table.grad.item() == 1000, table.grad
""",
        devices=("cpu",),
    ),
    KnownFailure(
        "gradient-of-many-windows-in-half-precision",
        "avg_pool2d max_pool2d embedding_bag",
        "an element of many windows, or the maximum of many bags, sums its gradient in half "
        "precision, which stops growing",
        lambda call: call.arguments.get("mode", "max") == "max" and _is_long(call),
        [FallsShort(FIRST_ORDER, _share_below_the_stall)],
        """
x = torch.zeros(1, 63, 63, dtype=torch.bfloat16, requires_grad=True)
torch.nn.functional.avg_pool2d(x, 32, stride=1).sum().backward()
assert x.grad[0, 31, 31].item() == 1, x.grad[0, 31, 31]  # It is in 1,024 windows of 1,024.
""",
        devices=("cpu",),
    ),
    KnownFailure(
        "multi-margin-gradient-of-many-classes",
        "multi_margin_loss",
        "the target's gradient adds one equal term for each class, so all its roundings go one way",
        lambda call: call.input.numel() and call.input.size(-1) > 1000,
        [Within(FIRST_ORDER, _lost_in_equal_terms)],
        """
x = torch.zeros(100_001, requires_grad=True)
torch.nn.functional.multi_margin_loss(x, torch.tensor(0)).backward()
assert abs(x.grad[0].item() + 0.99999) < 1e-4, x.grad[0]
""",
        devices=("cpu",),
    ),
    KnownFailure(
        "histc-counts-in-half-precision",
        "histc",
        "a count stops at 256 in bfloat16, and at 2048 in float16",
        _is_long,
        [Computes(_counting_as_far_as_it_can)],
        """
counts = torch.histc(torch.ones(1000, dtype=torch.bfloat16), 1, 0, 2)
assert counts.item() == 1000, counts
""",
        devices=("cpu",),
    ),
    KnownFailure(
        "mean-overflows-float16",
        "nanmean adaptive_avg_pool3d",
        "the sum is held in float16 before it is divided, and overflows",
        lambda call: call.input.dtype is float16 and _has_a_sum_out_of_range(call).any(),
        [
            Overflows(
                lambda call: spoiled(call.run(), _has_a_sum_out_of_range(call), call.garbage),
                _VALUES,
            )
        ],
        """
mean = torch.full((1000,), 100, dtype=torch.float16).nanmean()
assert mean.item() == 100, mean
""",
        devices=("cpu",),
    ),
    KnownFailure(
        "label-smoothing-overflows-float16",
        "cross_entropy",
        "the losses of all classes are summed before they are averaged, which overflows float16",
        lambda call: call.label_smoothing and call.input.dtype is float16 and _is_long(call),
        [Overflows(with_a_spoiled_result, _VALUES)],
        """
scores, classes = torch.zeros(1, 10_000, dtype=torch.float16), torch.tensor([0])
loss = torch.nn.functional.cross_entropy(scores, classes, label_smoothing=0.1)
assert abs(loss.item() - 9.21) < 0.1, loss  # log(10000)
""",
    ),
]
