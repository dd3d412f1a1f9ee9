"""Where PyTorch's `vmap` does not give what a loop gives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gradspec.model.dataflow import reached_from
from gradspec.model.facts import SHOWN_BY, Aspect, Phase
from gradspec.model.modes import Mode
from gradspec.model.vectors import SAMPLES, Batch
from gradspec.triage.known.call import Call
from gradspec.triage.known.entry import KnownFailure
from gradspec.triage.known.formulas import (
    gradient_spoiled,
    with_a_spoiled_result,
    with_gradients,
    with_values,
)
from gradspec.triage.known.instead import (
    Computes,
    Crashes,
    MixesSamples,
    OtherDtype,
    OtherShape,
    Raises,
    ReadsGarbage,
    SpoilsItsMemory,
)
from gradspec.triage.known.samples import calls_of_samples, cotangents_of_samples
from refgrad.geometry import integers, places
from refgrad.ops.flat import constant, put_flat
from refgrad.tensors import Tensor

_OF_SAMPLES = SHOWN_BY[Phase.PER_SAMPLE]
_OF_COTANGENTS = SHOWN_BY[Phase.BATCHED_BACKWARD]
_SHAPES_CLASH = "Mismatch in shape|must match the size|Number of indices|number of dimensions"


def _is_batched(call: Call, argument: object) -> bool:
    buffers = [name for name, dim in Batch(call.program).dims.items() if dim is not None]
    names = {name for each in buffers for name in reached_from(call.program, each)}
    return any(call.scope.tensors.get(name) is argument for name in names)


def _filled_by_all_samples(call: Call) -> Tensor:
    filled = call.input.detach()
    for each in calls_of_samples(call):
        filled = each.run(input=filled)
    return with_values(call.run(), filled)


def _with_cotangent(result: Tensor, cotangent: Callable[[], Tensor]) -> Tensor:
    return with_gradients(result.detach(), (result, lambda _: cotangent()))


def _with_the_first_cotangent(call: Call) -> Tensor:
    return _with_cotangent(call.run(), lambda: cotangents_of_samples(call, shares_inputs=True)[0])


def _rolled_along_the_batch(call: Call, *, shares_inputs: bool) -> Any:
    result, position, shift = call.run(), Batch(call.program).position, sum(integers(call.shifts))
    if not shares_inputs:
        result = with_values(result, calls_of_samples(call)[(position - shift) % SAMPLES].input)
    cotangents = partial(cotangents_of_samples, call, shares_inputs=shares_inputs)
    return _with_cotangent(result, lambda: cotangents()[(position + shift) % SAMPLES])


def _with_the_batch_as_a_dimension_of_the_mask(call: Call) -> Any:
    def backward(_: Tensor) -> Any:
        selected = np.concatenate(
            [e.array for e in cotangents_of_samples(call, shares_inputs=True)]
        )
        whole = np.zeros(np.broadcast_shapes(batched, call.mask.shape), selected.dtype)
        mask = np.broadcast_to(call.mask.array, whole.shape)
        whole[mask] = selected[: mask.sum()]
        return constant(whole[Batch(call.program).position]).sum_to_size(call.input.shape)

    batched = (SAMPLES, *call.input.shape)
    if call.mask.ndim > len(batched) or call.mask.shape[0] not in (1, SAMPLES):
        return call.run()
    return with_gradients(call.run().detach(), (call.input, backward))


def _indices_of(call: Call) -> list[object]:
    """An integer selects before the others index."""
    parts = call.index if isinstance(call.index, tuple) else (call.index,)
    return [each for each in parts if not isinstance(each, int)]


def _has_indices_further_in(call: Call) -> bool:
    is_tensor = [isinstance(each, Tensor) for each in _indices_of(call)]
    has_dimensions = isinstance(call.value, Tensor) and call.value.ndim > 0
    return has_dimensions and is_tensor != sorted(is_tensor, reverse=True)


def _assigned_with_the_indices_first(call: Call) -> Any:
    parts, flat = _indices_of(call), constant(places(call.input.shape))[call.index].array
    at = [nr for nr, each in enumerate(parts) if isinstance(each, Tensor)]
    indices = [each for each in parts if isinstance(each, Tensor)]
    rank = max(1 if each.array.dtype == bool else each.ndim for each in indices)
    before, after = parts[: at[0]], parts[at[-1] + 1 :]
    ahead = flat.ndim - rank - len(after) if any(e is ... for e in before) else len(before)
    if at[-1] - at[0] < len(at):  # Those that are apart come first anyway.
        flat = np.moveaxis(flat, range(ahead, ahead + rank), range(rank))
    fits = zip(call.value.shape[::-1], flat.shape[::-1], strict=False)
    if not all(own in (1, needed) for own, needed in fits):
        return call.run()
    value = call.value.reshape(call.value.shape[-flat.ndim :]).to(call.input.dtype)
    return put_flat(call.input, flat, value)


def _mixes_in_a_number(call: Call) -> bool:
    """A 0-d tensor gives way to others in promotion, and a batch of them is no 0-d tensor."""
    floats = [each for each in call.operands if each.dtype.can_require_grad]
    has_number = any(not each.ndim and _is_batched(call, each) for each in floats)
    return has_number and len({each.dtype for each in floats}) > 1


def _is_vector(call: Call) -> bool:
    return bool(call.B.ndim == 1 or call.B.shape == call.A.shape[:-1])


def _has_bounds_to_be_clipped(call: Call) -> bool:
    start, end = call.start or 0, call.input.size(call.dim) if call.end is None else call.end
    return not 0 <= start <= end <= call.input.size(call.dim)


def _has_two_batches_and_a_later_one(call: Call) -> bool:
    are_first = all(Batch(call.program).dims.get(each) == 0 for each in call.step.operands)
    return _is_batched(call, call.input) and _is_batched(call, call.grid) and not are_first


_ENTRIES = [
    KnownFailure(
        "vmap-index-fill-of-a-shared-input",
        "index_fill",
        "if the samples share the input but not the value, all are filled with the last one's",
        lambda call: _is_batched(call, call.value) and not _is_batched(call, call.input),
        [MixesSamples(_filled_by_all_samples, _OF_SAMPLES)],
        """
filled = lambda value: torch.zeros(1).index_fill(0, torch.tensor([0]), value)
result = torch.func.vmap(filled)(torch.tensor([1.0, 2.0]))
assert result.tolist() == [[1], [2]], result
""",
    ),
    KnownFailure(
        "vmap-assignment-behind-a-slice",
        "setitem.advanced",
        "with an index tensor behind a slice, the value's dimensions are taken in another order",
        _has_indices_further_in,
        [
            Computes(_assigned_with_the_indices_first, _OF_SAMPLES),
            Raises(Phase.PER_SAMPLE, "cannot be broadcast to indexing result"),
        ],
        """
def assigned(value, index):
    x = value.new_zeros(2, 2)
    x[:, index] = value
    return x

values = torch.tensor([[[1.0, 2.0], [3.0, 4.0]]])
result = torch.func.vmap(assigned)(values, torch.tensor([[0, 1]]))
assert result.tolist() == values.tolist(), result
""",
    ),
    KnownFailure(
        "vmap-masked-select-by-a-larger-mask",
        "masked_select",
        "if the mask has more dimensions than the input, backward takes one of them for the batch",
        lambda call: call.input.ndim < call.mask.ndim,
        [
            MixesSamples(_with_the_batch_as_a_dimension_of_the_mask, _OF_COTANGENTS),
            Raises(Phase.BATCHED_BACKWARD, _SHAPES_CLASH),
        ],
        """
select = lambda x: x.masked_select(torch.ones(2, 1, dtype=torch.bool))
_, backward = torch.func.vjp(select, torch.ones(1))
(grads,) = torch.func.vmap(backward)(torch.tensor([[1.0, 2.0], [3.0, 4.0]]))
assert grads.tolist() == [[3], [7]], grads
""",
    ),
    KnownFailure(
        "vmap-as-strided-in-place",
        "as_strided",
        "as_strided_ leaves the tensor as it is, so that backward goes wrong, raises or crashes",
        lambda call: call.is_in_place,
        [
            SpoilsItsMemory(lambda call: gradient_spoiled(call.input, call.garbage), _OF_SAMPLES),
            Raises(Phase.PER_SAMPLE, "(?i)size|shape|dimension|index"),  # Of any later step.
            Crashes(),
        ],
        """
result = torch.func.vmap(lambda x: x.clone().as_strided_((1,), (1,)))(torch.ones(2, 3))
assert result.shape == (2, 1), result.shape
""",
    ),
    KnownFailure(
        "vmap-resize",
        "resize_",
        "the batch is resized as a whole, so that a sample gets the elements of others",
        lambda call: True,
        [SpoilsItsMemory(Call.run, _OF_SAMPLES)],
        """
result = torch.func.vmap(lambda x: x.clone().resize_(1))(torch.tensor([[1.0, 2.0], [3.0, 4.0]]))
assert result.tolist() == [[1], [3]], result
""",
    ),
    KnownFailure(
        "vmap-fill-with-an-own-element",
        "fill_",
        "a value that is an element of the target can be refused as an overlap",
        lambda call: call.operands[1:] and call.operands[1].storage is call.input.storage,
        [Raises(Phase.PER_SAMPLE, "some elements of the input tensor and the written-to")],
        """
filled = lambda x: (y := x.clone()).fill_(y[0])
result = torch.func.vmap(filled, 1)(torch.tensor([[1.0, 2.0], [3.0, 4.0]]))
assert result.tolist() == [[1, 1], [2, 2]], result
""",
    ),
    KnownFailure(
        "vmap-solve-with-fewer-dimensions",
        "linalg.solve linalg.solve_ex",
        "a right-hand side that several matrices share is misread",
        lambda call: max(call.B.ndim, 2) < call.A.ndim and call.B.shape != call.A.shape[:-1],
        [
            OtherShape(Aspect.PRIMAL),
            Raises(Phase.PER_SAMPLE, f"Incompatible shapes|{_SHAPES_CLASH}"),
        ],
        """
solve = lambda a: torch.linalg.solve(a, torch.ones(3))
result = torch.func.vmap(solve)(torch.eye(3).expand(3, 2, 3, 3))
assert result.shape == (3, 2, 3), result.shape
""",
    ),
    KnownFailure(
        "vmap-solve-with-a-shared-matrix",
        "linalg.solve linalg.solve_ex",
        "one matrix for all samples is refused if each sample has several right-hand sides",
        lambda call: call.B.ndim > call.A.ndim and not _is_batched(call, call.A),
        [Raises(Phase.PER_SAMPLE, _SHAPES_CLASH)],
        """
solve = lambda b: torch.linalg.solve(torch.eye(3), b)
assert torch.func.vmap(solve)(torch.ones(4, 2, 3, 1)).shape == (4, 2, 3, 1)
""",
    ),
    KnownFailure(
        "vmap-lstsq-of-a-vector",
        "linalg.lstsq",
        "a batch of vectors on the right-hand side is taken for matrices",
        lambda call: _is_vector(call) and _is_batched(call, call.B),
        [
            OtherShape(Aspect.PRIMAL),
            Raises(Phase.PER_SAMPLE, f"should match other|{_SHAPES_CLASH}"),
        ],
        """
solve = lambda b: torch.linalg.lstsq(torch.eye(2), b).solution
assert torch.func.vmap(solve)(torch.ones(3, 2)).shape == (3, 2)
""",
    ),
    KnownFailure(
        "vmap-index-select-by-a-number",
        "index_select",
        "with a 0-d index, the result has the wrong shape",
        lambda call: not call.index.ndim,
        [OtherShape(Aspect.PRIMAL), Raises(Phase.PER_SAMPLE, _SHAPES_CLASH)],
        """
select = lambda index: torch.ones(2, 4).index_select(1, index)
result = torch.func.vmap(select)(torch.tensor([0, 1, 2]))
assert result.shape == (3, 2, 1), result.shape
""",
    ),
    KnownFailure(
        "vmap-promotes-a-number",
        "addcmul addcdiv clamp where",
        "a batch of 0-d operands decides the result's dtype, as one alone would not",
        _mixes_in_a_number,
        [OtherDtype((Aspect.PRIMAL,))],
        """
x, bounds = torch.ones(3), torch.zeros(2, dtype=torch.float64)
result = torch.func.vmap(lambda bound: torch.clamp(x, bound, bound))(bounds)
assert result.dtype == torch.clamp(x, bounds[0], bounds[0]).dtype, result.dtype
""",
    ),
    KnownFailure(
        "vmap-scatter-of-mixed-dtypes",
        "slice_scatter select_scatter",
        "a source of another dtype is refused",
        lambda call: call.input.dtype is not call.src.dtype,
        [Raises(Phase.BATCHED_BACKWARD, "Expected self.dtype to be equal to src.dtype")],
        """
put = lambda x: x.select_scatter(torch.tensor(5.0, dtype=torch.float64), 0, 0)
assert torch.func.vmap(put)(torch.zeros(2, 1)).tolist() == [[5], [5]]
""",
    ),
    KnownFailure(
        "vmap-slice-scatter-bounds",
        "slice_scatter",
        "bounds that are negative, reversed or beyond the end are refused",
        _has_bounds_to_be_clipped,
        [
            Raises(
                Phase.BATCHED_BACKWARD, "to be no larger than|out of bounds|inconsistent with step"
            )
        ],
        """
put = lambda x: x.slice_scatter(torch.ones(1), 0, -1)
assert torch.func.vmap(put)(torch.zeros(1, 2)).tolist() == [[0, 1]]
""",
    ),
    KnownFailure(
        "vmap-empty-index",
        "getitem.advanced setitem.advanced index_put",
        "an empty index is refused unless its batch comes first",
        lambda call: any(
            not (each.numel() or each.dtype.can_require_grad) for each in call.operands
        ),
        [Raises(Phase.PER_SAMPLE, "indexing tensors could not be broadcast together")],
        """
def assigned(x, index):
    x[index] = 1
    return x

result = torch.func.vmap(assigned, (0, 1))(torch.zeros(3, 2), torch.zeros(0, 3, dtype=torch.int64))
assert result.sum().item() == 0
""",
    ),
    KnownFailure(
        "vmap-of-a-0-d-sample",
        "flip topk",
        "a 0-d sample is refused",
        lambda call: call.input.ndim == 0,
        [
            Raises(Phase.BATCHED_BACKWARD, "Dimension out of range"),
            Raises(Phase.PER_SAMPLE, r"res.size\(-1\) == 1"),
        ],
        """
assert torch.func.vmap(lambda x: x.flip(-1))(torch.tensor([1.0, 2.0])).tolist() == [1, 2]
""",
    ),
    KnownFailure(
        "vmap-mean-loss-of-nothing",
        "mse_loss smooth_l1_loss huber_loss",
        "the backward of a mean over no elements divides by zero",
        lambda call: not (call.input.numel() and call.target.numel()),
        [Raises(Phase.BATCHED_BACKWARD, "division by zero")],
        """
loss = lambda x: torch.nn.functional.smooth_l1_loss(x, torch.zeros(0))
assert torch.func.vmap(torch.func.grad(loss))(torch.zeros(2, 0)).shape == (2, 0)
""",
    ),
    KnownFailure(
        "vmap-to-channels-last",
        "to zeros_like",
        "the batch counts as a dimension of the memory format",
        lambda call: "CHANNELS_LAST" in str(call.arguments.get("memory_format")),
        [Raises(Phase.PER_SAMPLE, "required rank . tensor")],
        """
laid_out = lambda x: x.to(memory_format=torch.channels_last)
assert torch.func.vmap(laid_out)(torch.ones(3, 2, 2, 2, 2)).shape == (3, 2, 2, 2, 2)
""",
    ),
    KnownFailure(
        "vmap-cdist-backward",
        "cdist",
        "with a batch of cotangents and shared operands, each sample gets the gradient of the "
        "first",
        lambda call: True,
        [MixesSamples(_with_the_first_cotangent, _OF_COTANGENTS)],
        """
_, backward = torch.func.vjp(lambda x: torch.cdist(x, torch.zeros(1, 1)), torch.ones(1, 1))
(grads,) = torch.func.vmap(backward)(torch.tensor([[[1.0]], [[2.0]]]))
assert grads.flatten().tolist() == [1, 2], grads
""",
    ),
    KnownFailure(
        "vmap-grid-sample-with-a-later-batch",
        "grid_sample",
        "if images and grids both differ, the result is misread unless both batches are first",
        _has_two_batches_and_a_later_one,
        [
            OtherShape(Aspect.PRIMAL),
            Raises(Phase.PER_SAMPLE, "(?i)size|shape|dimension"),  # Of any later step.
        ],
        """
sample = lambda x, grid: torch.nn.functional.grid_sample(x, grid, align_corners=True)
result = torch.func.vmap(sample, (0, 1))(torch.ones(3, 1, 1, 2, 2), torch.zeros(1, 3, 2, 2, 2))
assert result.shape == (3, 1, 1, 2, 2), result.shape
""",
    ),
    KnownFailure(
        "vmap-recurrent-cell",
        "lstm gru",
        "the cell adds in place, and raises unless its state and weights have a batch where its"
        " input has",
        lambda call: not all(_is_batched(call, each) for each in call.operands),
        [Raises(Phase.PER_SAMPLE, "doesn't match the broadcast shape")],
        """
weights, state = [torch.ones(3, 1), torch.ones(3, 1)], torch.ones(1, 1, 1)
layer = lambda x: torch.gru(x, state, weights, False, 1, 0.0, False, False, False)[0]
slope = torch.func.grad(lambda x: layer(x).sum())
assert torch.func.vmap(slope)(torch.ones(2, 1, 1, 1)).shape == (2, 1, 1, 1)
""",
        devices=("cpu",),
    ),
    KnownFailure(
        "vmap-nanmedian-of-nothing",
        "median.all nanmedian.all",
        "an empty sample is refused",
        lambda call: not call.input.numel(),
        [Raises(Phase.PER_SAMPLE, "to have non-zero size")],
        """
assert torch.func.vmap(torch.nanmedian)(torch.ones(2, 0)).shape == (2,)
""",
    ),
    KnownFailure(
        "vmap-aminmax-of-all",
        "aminmax",
        "without a dim, keepdim is ignored",
        lambda call: call.keepdim and call.dim is None,
        [
            OtherShape(Aspect.PRIMAL),
            Raises(Phase.PER_SAMPLE, f"{_SHAPES_CLASH}|Dimension out of range"),
        ],
        """
least, _ = torch.func.vmap(lambda x: x.aminmax(keepdim=True))(torch.ones(3, 2, 2))
assert least.shape == (3, 1, 1), least.shape
""",
    ),
    KnownFailure(
        "vmap-roll-of-a-0-d-sample",
        "roll",
        "0-d samples are rolled along the batch",
        lambda call: not call.input.ndim,
        [
            MixesSamples(partial(_rolled_along_the_batch, shares_inputs=False), _OF_SAMPLES),
            MixesSamples(partial(_rolled_along_the_batch, shares_inputs=True), _OF_COTANGENTS),
        ],
        """
result = torch.func.vmap(lambda x: x.roll(1))(torch.tensor([1.0, 2.0]))
assert result.tolist() == [1, 2], result
""",
    ),
    KnownFailure(
        "vmap-cross-entropy-with-a-wider-weight",
        "binary_cross_entropy_with_logits",
        "the result takes the dtype of a wider operand, where one sample alone keeps the target's",
        lambda call: len({each.dtype for each in call.operands}) > 1,
        [OtherDtype((Aspect.PRIMAL,))],
        """
weight = torch.ones(1, dtype=torch.float64)
loss = lambda x: torch.nn.functional.binary_cross_entropy_with_logits(x, x, weight)
result = torch.func.vmap(loss)(torch.ones(2, 1))
assert result.dtype == loss(torch.ones(1)).dtype, result.dtype
""",
    ),
    KnownFailure(
        "vmap-compares-with-a-wider-number",
        "fmax fmin",
        "backward compares with a batch of 0-d operands in their dtype, and so breaks a tie "
        "otherwise",
        _mixes_in_a_number,
        [
            Computes(
                lambda call: call.run(input=call.input.double(), other=call.other.double()).to(
                    call.run().dtype
                ),
                (Aspect.SAMPLE_GRADIENT,),
            )
        ],
        """
x, bounds = torch.tensor([0.7]), torch.tensor([0.7], dtype=torch.float64)
slope = lambda bound: torch.func.grad(lambda x: torch.fmax(x, bound).sum())(x)
assert torch.func.vmap(slope)(bounds).item() == slope(bounds[0]).item()
""",
    ),
    KnownFailure(
        "vmap-median-of-an-expanded-sample",
        "median.all nanmedian.all",
        "the median of an expanded sample reads the memory of other samples",
        lambda call: call.input.geometry.is_expanded,
        [ReadsGarbage(with_a_spoiled_result, _OF_SAMPLES)],
        """
result = torch.func.vmap(lambda x: x.expand(3).nanmedian())(torch.tensor([1.0, 2.0, 3.0, 4.0]))
assert result[:2].tolist() == [1, 2], result
""",
        devices=("cpu",),
    ),
    KnownFailure(
        "vmap-ctc-loss",
        "ctc_loss",
        "per-sample gradients raise an internal error",
        lambda call: True,
        [Raises(Phase.PER_SAMPLE, "Cannot access data pointer")],
        """
loss = lambda x, labels: torch.nn.functional.ctc_loss(x, labels, (1,), (1,))
labels = torch.ones(3, 1, 1, dtype=torch.int64)
assert torch.func.vmap(torch.func.grad(loss))(torch.zeros(3, 1, 1, 2), labels).shape == (3, 1, 1, 2)
""",
    ),
]
ENTRIES = [replace(each, modes=(Mode.VMAP,)) for each in _ENTRIES]
