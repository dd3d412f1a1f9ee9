"""Where PyTorch silently returns a wrong value."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gradspec.model.arrays import wide
from gradspec.model.facts import SHOWN_BY, VALUES, Phase
from gradspec.model.modes import Mode
from gradspec.triage.known.call import Call, is_tracked
from gradspec.triage.known.entry import KnownFailure
from gradspec.triage.known.formulas import (
    gradient_spoiled,
    packed,
    read_at,
    spoiled,
    with_a_spoiled_result,
    with_gradients,
    with_values,
)
from gradspec.triage.known.instead import (
    Computes,
    Crashes,
    OtherShape,
    OtherVersion,
    Overflows,
    Raises,
    ReadsGarbage,
    TracksItsTarget,
    Within,
)
from refgrad.dtypes import bfloat16, float64
from refgrad.geometry import places, positions, wrap_dim
from refgrad.ops.flat import constant
from refgrad.ops.loss import reduced
from refgrad.tensors import Storage, Tensor, VersionCounter


def _is_along_an_expanded_dimension(call: Call) -> bool:
    return call.input.ndim > 0 and call.input.size(call.dim) > 1 and not call.input.stride(call.dim)


def _median_with_a_stride_of_one(call: Call, *, is_batched: bool = False) -> tuple[Tensor, ...]:
    input, dim = call.input, wrap_dim(call.dim, call.input.ndim)
    strides = tuple(1 if nr == dim else each for nr, each in enumerate(input.stride()))
    misread = input.geometry._replace(strides=strides)
    is_foreign = is_batched | (positions(misread) >= input.storage.data.size)
    is_beyond = is_foreign.any(dim, keepdims=call.keepdim)
    values, indices = call.run(input=with_values(input, read_at(input, misread, 0)))
    # Any element of such a slice may be the one that is chosen.
    anywhere = with_values(input.sum(dim, call.keepdim).to(values.dtype), 0)
    values = (values + anywhere).where(constant(is_beyond), values)
    any_index = np.sign(np.nan_to_num(call.garbage)) % input.shape[dim]
    return spoiled(values, is_beyond, call.garbage), spoiled(indices, is_beyond, any_index)


def _median_of_other_samples(call: Call) -> tuple[Tensor, ...]:
    """Under vmap, the next place in memory may be another sample's."""
    return _median_with_a_stride_of_one(call, is_batched=True)


def _ignoring_the_strides_of_out(call: Call) -> Any:
    call.out.aliased(packed(call.out)).copy_(call.run())
    return call.out


def _scales_a_causal_mask(call: Call) -> bool:
    """Only the fused kernel does."""
    is_fused = all(each.ndim == 4 and each.stride(-1) == 1 for each in call.operands)
    return is_fused and call.is_causal and call.scale is not None and call.scale <= 0


def _with_a_scaled_mask(call: Call) -> Tensor:
    """A query with a masked key gives NaN, which backward hands on to the values it attends to."""
    query, key, value = call.query, call.key, call.value
    attends = np.tri(query.shape[-2], key.shape[-2], dtype=bool)
    is_reached = constant(np.reshape(attends[~attends.all(1)].any(0), (-1, 1)))
    if not call.scale:  # BLAS skips a product whose factor is 0.
        query, key = query.detach(), key.detach()
    mask = constant(np.where(attends, 0, math.nan)).to(query.dtype)
    reached, others = value.where(is_reached, value.detach()), value.masked_fill(is_reached, 0)
    result = call.run(query=query, key=key, value=reached, is_causal=False, attn_mask=mask)
    by_others = call.run(query=query.detach(), key=key.detach(), value=others)
    return with_gradients(result, (by_others, lambda grad: grad))


def _into_a_copy_that_overlaps(call: Call) -> Tensor:
    input, right = call.input, call.run()
    marks = constant(np.zeros(input.shape, bool)), constant(np.ones(call.src.shape, bool))
    is_written = call.run(input=marks[0], src=marks[1]).array
    where, values = positions(input.geometry)[is_written], right.array[is_written]
    cells = input.storage.data.copy()
    cells[where] = values
    # Of two writes to one place, either may come last.
    contested = where[cells[where] != values]
    cells[contested] = call.garbage if input.is_floating_point() else np.nan_to_num(call.garbage)
    copy = Tensor(Storage(cells), input.geometry, input.dtype, VersionCounter())
    return with_gradients(copy, (right, lambda grad: grad))


def _has_pivots_with_an_unusual_stride(call: Call) -> bool:
    pivots = call.pivots
    return bool(pivots.ndim > 2 and pivots.size(-2) == 1 and pivots.stride(-2) != pivots.size(-1))


def _with_only_the_first_pivots_right(call: Call) -> Tensor:
    is_misread = places(call.pivots.shape[:-1])[..., None, None] > 0
    return spoiled(call.run(), is_misread & _has_pivots_with_an_unusual_stride(call), call.garbage)


def _gets_such_pivots_from_vmap(call: Call) -> bool:
    """It pads them to the rank of the right-hand side."""
    has_size_one = call.B.ndim > call.LU.ndim or call.pivots.shape[-2:-1] == (1,)
    return call.program.way.mode is Mode.VMAP and has_size_one


def _with_no_sample_right(call: Call) -> Tensor:
    return spoiled(call.run(), np.asarray(_gets_such_pivots_from_vmap(call)), call.garbage)


def _with_garbage_unless_it_overflows(call: Call) -> Any:
    """Only a number's exponential is right, and only a matrix of a small norm stays finite."""
    result, sizes = call.run(), np.abs(wide(call.input.array))
    if call.input.size(-1) == 1:
        return gradient_spoiled(result, call.garbage)
    is_small = np.minimum(sizes.sum(-1).max(-1, initial=0), sizes.sum(-2).max(-1, initial=0)) < 1.1
    return spoiled(result, is_small[..., None, None], call.garbage)


def _with_starts_that_ignore_the_stride(call: Call) -> Any:
    labels, counts = call.operands[1], call.target_lengths
    starts = np.cumsum([0, *counts[:-1]]) + labels.storage_offset()
    steps = np.concatenate([np.arange(each) * labels.stride(0) for each in counts])
    misread = labels.storage.data.take(np.repeat(starts, counts) + steps, mode="clip")
    if call.blank in misread:  # No loss is defined for that.
        return with_a_spoiled_result(call)
    return call.run(targets=constant(misread))


def _uninitialised(call: Call) -> Tensor:
    return with_values(call.run(), call.garbage)


def _has_odds_that_overflow(call: Call) -> bool:
    """Backward multiplies them by the target, and the second backward by its square."""
    input, target = call.input.detach(), call.target.detach()
    largest = (-input * target).exp() * (target * target).clamp(min=1)
    return bool(np.isinf(largest.to(input.dtype).array).any())


def _through_the_odds(call: Call) -> Tensor:
    input, target = call.input, call.target.detach()
    odds = (-input.detach() * target).exp()
    slope = with_gradients(
        -(target * odds).to(input.dtype) / (odds + 1),
        (input, lambda grad: grad * (target * target) * odds / ((odds + 1) * (odds + 1))),
    )
    losses = with_gradients(odds.to(input.dtype).log1p(), (input, lambda grad: slope * grad))
    return reduced(losses, call.size_average, call.reduce, call.reduction)


def _has_one_counted_observation(call: Call) -> bool:
    is_one = call.input.shape[-1:] in ((), (1,)) and call.correction == 1
    return is_one and call.fweights is not None and call.aweights is None


def _zeroing_its_input(call: Call) -> None:
    base = call.input.origin.base if call.input.origin else call.input
    (call.input.detach() if base.is_leaf else call.input).zero_()


def _is_an_inverse_root_of_zero(call: Call) -> bool:
    is_root = not isinstance(call.exponent, Tensor) and call.exponent == -0.5
    return is_root and not call.input.array.all()


ENTRIES = [
    KnownFailure(
        "median-along-an-expanded-dimension",
        "median nanmedian",
        "along a dimension with stride 0, median reads memory that the input does not own",
        _is_along_an_expanded_dimension,
        [
            ReadsGarbage(_median_with_a_stride_of_one),
            ReadsGarbage(_median_of_other_samples, SHOWN_BY[Phase.PER_SAMPLE]),
        ],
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
        lambda call: call.input.ndim == 1 and call.has_strided_out,
        [Computes(_ignoring_the_strides_of_out)],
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
        lambda call: call.has_strided_out,
        [Computes(_ignoring_the_strides_of_out)],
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
        lambda call: call.has_strided_out and call.input.dtype is not float64,
        [Computes(lambda call: call.out)],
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
        _scales_a_causal_mask,
        [Computes(_with_a_scaled_mask)],
        """
x = torch.ones(1, 1, 2, 2)
y = torch.nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True, scale=0.0)
assert y.flatten().tolist() == [1] * 4, y
""",
        devices=("cpu",),
        since="1.13",
    ),
    KnownFailure(
        "scatter-into-overlapping-windows",
        "slice_scatter select_scatter diagonal_scatter",
        "the copy of an input that overlaps itself overlaps too, so other elements change",
        lambda call: call.input.geometry.overlaps_itself and not call.input.geometry.is_expanded,
        [ReadsGarbage(_into_a_copy_that_overlaps)],
        """
y = torch.select_scatter(torch.zeros(3).unfold(0, 2, 1), torch.ones(2), 0, 0)
assert y.tolist() == [[1, 1], [0, 0]], y
""",
        since="1.13",
    ),
    KnownFailure(
        "lu-solve-misreads-its-pivots",
        "linalg.lu_solve",
        "if the pivots' last batch dimension has size 1 and an unusual stride, other pivots are "
        "read, which gives wrong values or a segmentation fault",
        lambda call: _has_pivots_with_an_unusual_stride(call) or _gets_such_pivots_from_vmap(call),
        [
            ReadsGarbage(_with_only_the_first_pivots_right),
            ReadsGarbage(_with_no_sample_right, SHOWN_BY[Phase.PER_SAMPLE]),
            Crashes(),
        ],
        """
identities = torch.eye(3).repeat(2, 1, 1, 1)
no_swaps = torch.tensor([[[1], [2], [3]]] * 2, dtype=torch.int32).mT
solved = torch.linalg.lu_solve(identities, no_swaps, torch.tensor([[5.0], [6.0], [7.0]]))
assert solved.flatten().tolist() == [5, 6, 7] * 2, solved
""",
        devices=("cpu",),
        since="1.13",
    ),
    KnownFailure(
        "margin-loss-of-an-empty-batch",
        "multi_margin_loss multilabel_margin_loss",
        "the sum or mean over an empty batch is uninitialised memory",
        lambda call: call.input.numel() == 0,
        [ReadsGarbage(_uninitialised)],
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
        lambda call: (
            call.mat.numel() == 0 and call.input.shape != call.mat.shape[:1] and call.beta != 0
        ),
        [
            Computes(lambda call: call.input * call.beta),
            Raises(Phase.BACKWARD, "Mismatch in shape"),
            Raises(Phase.TANGENTS, "forward gradient that has a different size"),
            # An expanded cotangent takes the wrong shape, and so gets further.
            Raises(
                Phase.BACKWARD, r"size mismatch, got (input|0, 0x)|returned an invalid gradient"
            ),
        ],
        """
result = torch.addmv(torch.tensor(5.0), torch.ones(2, 0), torch.ones(0))
assert result.tolist() == [5, 5], result
""",
    ),
    KnownFailure(
        "soft-margin-loss-overflows",
        "soft_margin_loss",
        "exp overflows for a badly wrong score, although the loss is of the score's own size",
        _has_odds_that_overflow,
        [Computes(_through_the_odds)],
        """
loss = torch.nn.functional.soft_margin_loss(torch.tensor([-100.0]), torch.tensor([1.0]))
assert loss.item() == 100, loss  # log(1 + exp(100))
""",
    ),
    KnownFailure(
        "erf-of-tiny-bfloat16",
        "erf",
        "in bfloat16 the result is 0 for tiny inputs, although the dtype can hold it",
        lambda call: call.input.dtype is bfloat16,
        [Within(VALUES, lambda _, sizes: (sizes * 1.1).clip(max=3e-7))],
        """
result = torch.tensor(1e-9, dtype=torch.bfloat16).erf().item()
assert 1.1e-9 < result < 1.15e-9, result  # 2 / sqrt(pi) * x
""",
        devices=("cpu",),
        since="1.13",
    ),
    KnownFailure(
        "integer-tensor-requires-grad",
        "fill_ setitem.basic index_fill masked_fill eq ne lt le gt ge",
        "an integer target requires grad after a fill or a comparison with an operand that does",
        lambda call: (
            call.is_in_place
            and not call.input.is_floating_point()
            and any(map(is_tracked, call.operands))
        ),
        [TracksItsTarget()],
        """
counts = torch.zeros(2, dtype=torch.int64)
counts.fill_(torch.tensor(3.0, requires_grad=True))
assert not counts.requires_grad
""",
    ),
    KnownFailure(
        "matrix-exp-in-half-precision",
        "matrix_exp",
        "in half precision the result or its gradient is NaN, or for a small matrix garbage",
        lambda call: call.input.dtype.itemsize == 2,
        [Overflows(with_a_spoiled_result), ReadsGarbage(_with_garbage_unless_it_overflows)],
        """
y = torch.matrix_exp(torch.tensor([[0, 3], [0, 0]], dtype=torch.float16))
assert y.tolist() == [[1, 3], [0, 1]], y
""",
        devices=("cpu",),
    ),
    KnownFailure(
        "huber-loss-of-mixed-dtypes",
        "huber_loss",
        "the result has the dtype of the input, where other losses promote, and backward raises",
        lambda call: call.input.dtype is not call.target.dtype,
        [
            Computes(lambda call: call.run().to(call.input.dtype)),
            *(Raises(e, r"Found dtype \w+ but expected") for e in (Phase.BACKWARD, Phase.TANGENTS)),
        ],
        """
y = torch.nn.functional.huber_loss(torch.ones(1), torch.ones(1, dtype=torch.float64))
assert y.dtype == torch.float64, y.dtype
""",
    ),
    KnownFailure(
        "pixel-shuffle-of-nothing",
        "pixel_shuffle pixel_unshuffle",
        "pixel_unshuffle leaves the shape of an empty tensor as it is, so that the backward of "
        "pixel_shuffle raises",
        lambda call: not call.input.numel(),
        [
            Computes(lambda call: call.input.clone()),
            *map(OtherShape, SHOWN_BY[Phase.FORWARD_OVER_FORWARD]),
            Raises(Phase.BACKWARD, "invalid gradient|Mismatch in shape|to be divisible by"),
        ],
        """
y = torch.nn.functional.pixel_unshuffle(torch.ones(0, 1, 2, 2), 2)
assert y.shape == (0, 4, 1, 1), y.shape
""",
        devices=("cpu",),
    ),
    KnownFailure(
        "kron-out-keeps-its-version",
        "kron",
        "out= does not raise the version, so that a saved tensor goes stale unnoticed",
        lambda call: call.out is not None,
        [OtherVersion(has_risen=False)],
        """
out = torch.ones(1)
torch.kron(torch.ones(1), torch.ones(1), out=out)
assert out._version > 0
""",
    ),
    KnownFailure(
        "empty-input-is-returned-itself",
        "native_dropout local_response_norm diff",
        "an empty input is returned itself, which shares its version and can spoil its history",
        lambda call: not call.input.numel(),
        [
            OtherVersion(has_risen=True),
            Raises(Phase.BACKWARD, "moved into the graph interior"),
            Raises(Phase.TANGENTS, "is_inplace_op INTERNAL ASSERT"),
        ],
        """
x = torch.ones(0, 1, 1)
assert torch.nn.functional.local_response_norm(x, 1) is not x
""",
    ),
    KnownFailure(
        "cov-zeroes-its-input",
        "cov",
        "with fweights and one observation, the input is overwritten with zeros, or refused",
        _has_one_counted_observation,
        [Computes(_zeroing_its_input), Raises(Phase.BODY, "a leaf Variable that requires grad")],
        """
x = torch.tensor([[3.0]])
torch.cov(x, fweights=torch.tensor([1]))
assert x.item() == 3, x
""",
    ),
    KnownFailure(
        "ctc-misreads-strided-targets",
        "ctc_loss",
        "if concatenated targets are not contiguous, all but the first start at the wrong place",
        lambda call: call.operands[1].ndim == 1 and not call.operands[1].is_contiguous(),
        [ReadsGarbage(_with_starts_that_ignore_the_stride)],
        """
scores, labels = torch.tensor([[[0.0, -1.0, -2.0]] * 2]), torch.tensor([1, 1, 2])[::2]
losses = torch.nn.functional.ctc_loss(scores, labels, (1, 1), (1, 1), reduction="none")
assert losses.tolist() == [1, 2], losses
""",
        devices=("cpu",),
    ),
    KnownFailure(
        "inverse-root-of-minus-zero",
        "pow",
        "x ** -0.5 is taken as `rsqrt`, and so is -inf at -0.0, where C99's `pow` is inf",
        _is_an_inverse_root_of_zero,
        [Computes(lambda call: call.input.rsqrt(), VALUES)],
        """
y = torch.tensor(-0.0) ** -0.5
assert y > 0, y
""",
    ),
]
