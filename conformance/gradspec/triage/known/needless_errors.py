"""Where PyTorch raises for a valid call, or in its backward."""

from __future__ import annotations

import numpy as np

from gradspec.model.extensions import RETAIN_GRAD
from gradspec.model.facts import Phase
from gradspec.model.modes import Mode
from gradspec.triage.known.call import Call, is_tracked
from gradspec.triage.known.entry import ANY_WRITE, KnownFailure
from gradspec.triage.known.instead import Crashes, Raises
from refgrad.dtypes import float32
from refgrad.geometry import integers, positions

# The second words are those of the fake tensors on which a compiler traces.
_NO_SUCH_VIEW = "view size is not compatible|Cannot view a tensor with shape"


def _is_thinner_than_its_kernel(call: Call) -> bool:
    return bool(np.less(call.input.shape[-3:], integers(call.kernel_size)).any())


def _writes_an_old_view(call: Call) -> bool:
    return any(
        each.origin and each.origin.base.history and not each.history for each in call.targets
    )


def _writes_a_no_grad_result(call: Call) -> bool:
    made = [name for step in call.earlier if step.no_grad for name in step.results]
    return any(call.scope.tensors[name].storage is call.targets[0].storage for name in made)


def _writes_what_was_retained_and_detached(call: Call) -> bool:
    memory = call.targets[0].storage
    alike = [e for e in call.earlier if e.op in (RETAIN_GRAD, "detach")]
    done = {e.op for e in alike if call.scope.tensors[e.operands[0]].storage is memory}
    return len(done) == 2


def _reads_its_target_by_other_strides(call: Call) -> bool:
    """Views may differ from the reference's in the stride of a dimension of size 1."""
    target = call.targets[0]
    return 1 in target.shape and any(
        each.storage is target.storage
        and each is not target
        and np.array_equal(positions(each.geometry), positions(target.geometry))
        for each in call.operands
    )


def _has_a_bound_that_adds_a_dimension(call: Call) -> bool:
    input, *bounds = (getattr(each, "shape", ()) for each in (call.input, call.min, call.max))
    with_each = {np.broadcast_shapes(input, bound) for bound in bounds}
    is_due = is_tracked(call.min) or is_tracked(call.max)
    return is_due and with_each != {np.broadcast_shapes(input, *bounds)}


def _may_skip_a_channels_last_input(call: Call) -> bool:
    input, is_partial = call.input, call.program.way.mode is Mode.PARTIAL
    is_channels_last = not input.is_contiguous() and input.movedim(1, -1).is_contiguous()
    return is_channels_last and (is_partial or not input.requires_grad)


ENTRIES = [
    KnownFailure(
        "nll-loss-of-permuted-scores",
        "nll_loss.2d",
        "backward raises if the scores are dense but not contiguous, as with channels_last",
        lambda call: not call.input.is_contiguous(),
        [Raises(Phase.BACKWARD, "grad_input must be contiguous")],
        """
x = torch.zeros(1, 2, 2, 2).contiguous(memory_format=torch.channels_last).requires_grad_()
torch.nn.functional.nll_loss(x, torch.zeros(1, 2, 2, dtype=torch.int64)).backward()
assert x.grad.sum().item() == -1
""",
    ),
    KnownFailure(
        "unpool-with-strided-indices",
        "max_unpool2d max_unpool3d",
        "backward raises if the indices are not contiguous",
        lambda call: not call.indices.is_contiguous() or call.program.way.mode is Mode.VMAP,
        [Raises(Phase.BACKWARD, "view size is not compatible")],
        """
x, indices = torch.ones(1, 2, 2, requires_grad=True), torch.tensor([[[0, 8], [2, 10]]]).mT
torch.nn.functional.max_unpool2d(x, indices, 2).sum().backward()
assert x.grad.sum().item() == 4
""",
    ),
    KnownFailure(
        "max-pool3d-of-a-permuted-volume",
        "max_pool3d",
        "an unbatched volume is refused if its strides are those of a channels_last image",
        lambda call: call.input.ndim == 4 and not call.input.is_contiguous(),
        [Raises(Phase.BODY, "Unsupported memory format")],
        """
x = torch.ones(2, 2, 2, 2).contiguous(memory_format=torch.channels_last)
assert torch.nn.functional.max_pool3d(x, 2).flatten().tolist() == [1, 1]
""",
        devices=("cpu",),
        since="1.13",
    ),
    KnownFailure(
        "avg-pool3d-of-a-thin-volume",
        "avg_pool3d",
        "a volume thinner than the kernel is refused although padding makes it fit, as in 2-d",
        _is_thinner_than_its_kernel,
        [Raises(Phase.BODY, "smaller than kernel size")],
        """
x = torch.ones(1, 1, 1, 1)
assert torch.nn.functional.avg_pool2d(x, 2, padding=1).item() == 1 / 4
assert torch.nn.functional.avg_pool3d(x, 2, padding=1).item() == 1 / 8
""",
    ),
    KnownFailure(
        "old-view-taken-for-a-leaf",
        ANY_WRITE,
        "once a constant has gained a history, a write to an older view of it is refused as if "
        "that were a leaf",
        _writes_an_old_view,
        [Raises(Phase.BODY, "a leaf Variable that requires grad is being used")],
        """
x, base = torch.ones(2, requires_grad=True), torch.zeros(2)
view = base[:1]
base.copy_(x)
view.mul_(3)  # Succeeds if `view.grad_fn` has been read first.
assert base.tolist() == [3, 1]
""",
    ),
    KnownFailure(
        "write-after-retain-grad-and-detach",
        ANY_WRITE,
        "after retain_grad() and detach_(), a recorded write fails an internal assertion",
        _writes_what_was_retained_and_detached,
        [Raises(Phase.BODY, "old_fn INTERNAL ASSERT FAILED")],
        """
x = torch.ones(2, requires_grad=True)
y = x.clone()
y.retain_grad()
assert y.detach_().mul_(x).requires_grad
""",
    ),
    KnownFailure(
        "no-grad-result-is-a-hidden-view",
        ANY_WRITE,
        "some results, such as an unbatched convolution's, are views of a temporary, and so cannot "
        "take a recorded write if they were computed in no_grad",
        _writes_a_no_grad_result,
        [Raises(Phase.BODY, "A view was created in no_grad mode")],
        """
with torch.no_grad():
    y = torch.nn.functional.conv2d(torch.ones(1, 1, 1), torch.ones(1, 1, 1, 1))
assert y.mul_(torch.tensor(2.0, requires_grad=True)).item() == 2
""",
    ),
    KnownFailure(
        "same-elements-taken-for-an-overlap",
        ANY_WRITE,
        "an operand with exactly the target's elements is refused if it has another stride in a "
        "dimension of size 1",
        _reads_its_target_by_other_strides,
        [Raises(each, "some elements of the input") for each in (Phase.BODY, Phase.PER_SAMPLE)],
        """
x = torch.ones(1, 2, 2).as_strided((1, 2, 2), (4, 1, 2))
assert x.view_as(x).add_(x).sum().item() == 8
""",
    ),
    KnownFailure(
        "as-strided-scatter-out-of-bounds",
        "as_strided_scatter",
        "backward can raise if the input is only a part of its memory",
        lambda call: call.input.numel() < call.input.storage.data.size,
        [Raises(Phase.BACKWARD, "out of bounds for storage")],
        """
source = torch.ones(2, requires_grad=True)
torch.as_strided_scatter(torch.zeros(3)[::2], source, (2,), (2,)).sum().backward()
assert source.grad.tolist() == [1, 1]
""",
        since="1.13",
    ),
    KnownFailure(
        "as-strided-scatter-assertion",
        "as_strided_scatter",
        "an internal assertion fails if the input requires grad and is not contiguous",
        lambda call: call.input.requires_grad and not call.input.is_contiguous(),
        [Raises(Phase.BODY, "INTERNAL ASSERT FAILED")],
        """
x = torch.zeros(2, 2, requires_grad=True)
assert torch.as_strided_scatter(x.t(), torch.ones(2), (2,), (1,)).tolist() == [[1, 0], [1, 0]]
""",
        since="1.13",
    ),
    KnownFailure(
        "tracked-value-into-integers",
        "index_fill masked_fill slice_scatter select_scatter diagonal_scatter as_strided_scatter",
        "putting a value that requires grad into a copy of an integer tensor raises",
        lambda call: not call.input.is_floating_point() and any(map(is_tracked, call.operands)),
        [Raises(Phase.BODY, r"Autograd not support|^\w+: isDifferentiableType\(")],
        """
value = torch.tensor(3.0, requires_grad=True)
assert torch.tensor([1, 2]).masked_fill(torch.tensor([True, False]), value).tolist() == [3, 2]
""",
    ),
    KnownFailure(
        "batched-product-into-a-strided-out",
        "matmul linear",
        "a batch of matrices times one operand cannot go to an out= that is not contiguous",
        lambda call: call.has_strided_out and max(each.ndim for each in call.operands[:2]) > 2,
        [Raises(Phase.BODY, "must match the size|view size is not compatible")],
        """
out = torch.zeros(2, 5)[:, :3]
assert torch.matmul(torch.ones(2, 3, 4), torch.ones(4), out=out).tolist() == [[4] * 3] * 2
""",
        since="1.13",
    ),
    KnownFailure(
        "layer-norm-of-half-with-a-float-bias",
        "layer_norm native_layer_norm",
        "forward takes a half-precision input with only a float32 bias, but backward raises",
        lambda call: (
            call.weight is None
            and call.bias is not None
            and call.bias.dtype is float32
            and call.input.dtype is not float32
        ),
        [Raises(Phase.BACKWARD, "expected scalar type")],
        """
x, bias = torch.tensor([1.0, 2.0], dtype=torch.float16), torch.zeros(2, requires_grad=True)
torch.nn.functional.layer_norm(x, (2,), None, bias).sum().backward()
assert bias.grad.tolist() == [1, 1]
""",
        devices=("cpu",),
        since="1.13",
    ),
    KnownFailure(
        "addr-of-mixed-dtypes",
        "addr",
        "forward promotes its operands, but backward raises if it had to",
        lambda call: len({call.input.dtype, call.vec1.dtype, call.vec2.dtype}) > 1,
        [Raises(Phase.BACKWARD, r"must have the same dtype|expected scalar type \w+ but found")],
        """
x = torch.ones(2, requires_grad=True)
torch.addr(torch.zeros(2, 2, dtype=torch.float64), x, torch.ones(2)).sum().backward()
assert x.grad.tolist() == [2, 2]
""",
    ),
    KnownFailure(
        "mse-loss-of-mixed-dtypes",
        "mse_loss",
        "forward promotes its operands, but backward raises if it had to",
        lambda call: call.input.dtype is not call.target.dtype,
        [Raises(Phase.BACKWARD, r"Found dtype \w+ but expected")],
        """
x = torch.tensor([3.0], requires_grad=True)
torch.nn.functional.mse_loss(x, torch.ones(1, dtype=torch.float64)).backward()
assert x.grad.item() == 4
""",
        fixed_in="2.12",
    ),
    KnownFailure(
        "clamp-broadcast-bounds",
        "clamp",
        "backward raises if one bound adds a dimension that the input and the other bound lack",
        _has_a_bound_that_adds_a_dimension,
        [Raises(Phase.BACKWARD, "doesn't match the broadcast shape")],
        """
x = torch.tensor([0.5, 2.0], requires_grad=True)
low, high = torch.zeros(3, 1, requires_grad=True), torch.ones((), requires_grad=True)
x.clamp(low, high).sum().backward()
assert (x.grad.tolist(), high.grad.item()) == ([3, 0], 3)
""",
        fixed_in="2.14",
    ),
    KnownFailure(
        "remainder-of-a-number",
        "remainder",
        "number % tensor has no derivative, although tensor % tensor has",
        lambda call: isinstance(call.input, int | float),
        [Raises(Phase.BACKWARD, "derivative for aten::remainder is not implemented")],
        """
x = torch.tensor(2.0, requires_grad=True)
(7 % x).backward()  # 7 - 3 * x nearby
assert x.grad.item() == -3, x.grad
""",
    ),
    KnownFailure(
        "dist-of-order-zero",
        "dist",
        "with p=0 backward raises for the second operand, where norm gives zeros",
        lambda call: call.p == 0 and call.other.requires_grad,
        [Raises(Phase.BACKWARD, "proper Tensor but got None")],
        """
x = torch.ones(2, requires_grad=True)
torch.dist(torch.zeros(2), x, p=0).backward()
assert x.grad is None or x.grad.tolist() == [0, 0]
""",
        since="1.13",
    ),
    KnownFailure(
        "embedding-of-nothing-second-backward",
        "embedding",
        "the second backward raises if there are no indices",
        lambda call: call.input.numel() == 0,
        [Raises(Phase.SECOND_BACKWARD, "cannot reshape tensor of 0")],
        """
weight, cotangent = torch.ones(2, 3, requires_grad=True), torch.ones(0, 3, requires_grad=True)
rows = torch.nn.functional.embedding(torch.zeros(0, dtype=torch.int64), weight)
(first,) = torch.autograd.grad(rows, weight, cotangent, create_graph=True)
assert torch.autograd.grad(first.sum(), cotangent)[0].shape == (0, 3)
""",
    ),
    KnownFailure(
        "scatter-of-a-larger-source",
        "scatter scatter_add",
        "forward takes a source that is larger than the index, but backward raises",
        lambda call: is_tracked(call.src) and call.src.shape != call.index.shape,
        [Raises(Phase.BACKWARD, "returned an invalid gradient")],
        """
source = torch.tensor([5.0, 6.0], requires_grad=True)
torch.zeros(2).scatter(0, torch.tensor([1]), source).backward(torch.tensor([2.0, 3.0]))
assert source.grad.tolist() == [3, 0]
""",
    ),
    KnownFailure(
        "index-fill-at-a-negative-index",
        "index_fill",
        "forward takes a negative index, but backward raises if the value requires grad",
        lambda call: is_tracked(call.value) and (call.index.array < 0).any(),
        [Raises(Phase.BACKWARD, "out of range|out of (DATA )?bounds|device-side assert")],
        """
value = torch.tensor(5.0, requires_grad=True)
torch.zeros(2).index_fill(0, torch.tensor([-1]), value).backward(torch.tensor([2.0, 3.0]))
assert value.grad.item() == 3
""",
    ),
    KnownFailure(
        "group-norm-of-a-channels-last-constant",
        "group_norm",
        "backward crashes if it needs a parameter's gradient, but not a channels-last input's",
        _may_skip_a_channels_last_input,
        [Crashes()],
        """
x = torch.ones(1, 2, 2, 2).contiguous(memory_format=torch.channels_last)
weight = torch.ones(2, requires_grad=True)
torch.nn.functional.group_norm(x, 1, weight).sum().backward()
assert weight.grad.tolist() == [0, 0]
""",
        devices=("cpu",),
    ),
    KnownFailure(
        "pdist-of-no-rows",
        "pdist",
        "backward crashes for a matrix without rows",
        lambda call: not len(call.input),
        [Crashes()],
        """
x = torch.ones(0, 3, requires_grad=True)
torch.nn.functional.pdist(x).sum().backward()
assert x.grad.shape == (0, 3)
""",
        devices=("cpu",),
    ),
    KnownFailure(
        "group-norm-with-a-bias-alone",
        "group_norm",
        "with a bias but no weight, backward raises",
        lambda call: call.weight is None and call.bias is not None,
        [Raises(Phase.BACKWARD, "does not have a device|is invalid for input of size")],
        """
bias = torch.zeros(2, requires_grad=True)
torch.nn.functional.group_norm(torch.ones(1, 2, 2), 1, None, bias).sum().backward()
assert bias.grad.tolist() == [2, 2]
""",
    ),
    KnownFailure(
        "inverse-hyperbolic-in-place",
        "acosh asinh atanh",
        "the in-place form has no derivative, although every other has",
        lambda call: call.is_in_place,
        [Raises(Phase.BACKWARD, "inplace version of")],
        """
x = torch.zeros(1, requires_grad=True)
x.clone().asinh_().backward()
assert x.grad.item() == 1
""",
    ),
    KnownFailure(
        "cond-overwrites-its-result",
        "linalg.cond",
        "in a norm other than those of the singular values, backward finds its own result "
        "overwritten",
        lambda call: call.p not in (None, 2, -2),
        [Raises(Phase.BACKWARD, "modified by an inplace operation")],
        """
x = torch.ones(1, 1, requires_grad=True)
torch.linalg.cond(x, "fro").backward()
assert x.grad.item() == 0
""",
    ),
    KnownFailure(
        "view-of-a-strided-operand",
        "kron take_along_dim",
        "an operand that is not contiguous can be refused",
        lambda call: (
            not all(e.is_contiguous() for e in call.operands) or call.program.way.mode is Mode.VMAP
        ),
        [Raises(each, _NO_SUCH_VIEW) for each in (Phase.BODY, Phase.PER_SAMPLE)],
        """
assert torch.kron(torch.ones(2, 3).t(), torch.ones(2, 2)).shape == (6, 4)
""",
    ),
    KnownFailure(
        "pixel-shuffle-of-permuted-volumes",
        "pixel_shuffle pixel_unshuffle",
        "five dimensions are refused if their strides are those of channels_last_3d",
        lambda call: call.input.ndim == 5 and call.input.stride(1) < call.input.stride(2),
        [Raises(Phase.BODY, "Unsupported memory format")],
        """
x = torch.ones(2, 2, 4, 2, 2).contiguous(memory_format=torch.channels_last_3d)
assert torch.nn.functional.pixel_shuffle(x, 2).shape == (2, 2, 1, 4, 4)
""",
        devices=("cpu",),
    ),
    KnownFailure(
        "index-reduce-of-an-expanded-half-source",
        "index_reduce",
        "in half precision, the product with an expanded source fails an internal assertion",
        lambda call: call.input.dtype.itemsize == 2 and call.source.geometry.is_expanded,
        [Raises(Phase.BODY, "traits::arity INTERNAL ASSERT FAILED")],
        """
x, source = torch.ones(3, 4, dtype=torch.float16), torch.full((1, 1), 3, dtype=torch.float16)
y = x.index_reduce(1, torch.tensor([0, 1]), source.expand(3, 2), "prod")
assert y[0].tolist() == [3, 3, 1, 1]
""",
        devices=("cpu",),
    ),
    KnownFailure(
        "lu-unpack-of-pivots-alone",
        "lu_unpack",
        "with unpack_data=False the empty factors require grad, but cannot be differentiated",
        lambda call: not call.unpack_data,
        [
            Raises(
                Phase.BACKWARD, "triu: input tensor|invalid gradient|exceeds dimension|out of range"
            ),
            Raises(Phase.TANGENTS, "forward gradient that has a different size"),
        ],
        """
x = torch.ones(1, 1, requires_grad=True)
_, lower, upper = torch.lu_unpack(x, torch.ones(1, dtype=torch.int32), unpack_data=False)
(x.sum() + lower.sum() + upper.sum()).backward()
assert x.grad.item() == 1
""",
    ),
    KnownFailure(
        "area-interpolation-to-nothing",
        "interpolate.area",
        "forward gives an empty image, but backward raises",
        lambda call: not call.run().numel(),
        [Raises(Phase.BACKWARD, "to have non-zero size")],
        """
x = torch.ones(1, 1, 1, 1, requires_grad=True)
torch.nn.functional.interpolate(x, scale_factor=0.5, mode="area").sum().backward()
assert x.grad.item() == 0
""",
    ),
    KnownFailure(
        "grid-sample-reflection-in-half-precision",
        "grid_sample",
        "in half precision, the second backward of reflection raises",
        lambda call: call.padding_mode == "reflection" and call.input.dtype.itemsize == 2,
        [Raises(Phase.SECOND_BACKWARD, "Expected self.dtype to be equal")],
        """
x = torch.ones(1, 1, 2, 2, dtype=torch.bfloat16, requires_grad=True)
grid = torch.full((1, 1, 1, 2), 0.25, dtype=torch.bfloat16, requires_grad=True)
y = torch.nn.functional.grid_sample(x, grid, padding_mode="reflection", align_corners=False)
(first,) = torch.autograd.grad(y, grid, create_graph=True)
try:
    torch.autograd.grad(first.sum(), x)
except RuntimeError as error:
    assert "not implemented" in str(error), error
""",
    ),
    KnownFailure(
        "sgn-accumulates-into-a-zero-tensor",
        "sgn",
        ".grad becomes the read-only zeros that stand for a missing derivative, so a second "
        "pass raises",
        lambda call: True,
        [Raises(Phase.ACCUMULATION, "ZeroTensors are immutable")],
        """
x = torch.ones(1, requires_grad=True)
x.sgn().backward()
(x * 2).backward()
assert x.grad.item() == 2
""",
        modes=(Mode.PARTIAL,),
    ),
    KnownFailure(
        "isfinite-of-a-stale-view",
        "isfinite",
        "it refuses one of several views after a write, where comparisons do not",
        lambda call: call.input.origin and call.input.requires_grad,
        [Raises(Phase.BODY, "is a view and its base or another view")],
        """
base = torch.ones(2, requires_grad=True).clone()
part, _ = base.split(1)
base.mul_(2)
assert part.isfinite().all()
""",
    ),
    KnownFailure(
        "fractional-pool-of-one-ratio",
        "fractional_max_pool2d",
        "one number for output_ratio is documented, but raises",
        lambda call: isinstance(call.output_ratio, float),
        [Raises(Phase.BODY, "'float' has no len")],
        """
try:
    y = torch.nn.functional.fractional_max_pool2d(torch.ones(1, 4, 4), 2, output_ratio=0.5)
except TypeError as error:
    raise AssertionError(error) from None
assert y.shape == (1, 2, 2)
""",
    ),
    KnownFailure(
        "matrix-exp-of-a-permuted-batch",
        "matrix_exp",
        "it raises if the batch dimensions cannot be viewed as one",
        lambda call: call.input.ndim > 3 and not call.input.is_contiguous(),
        [Raises(Phase.BODY, "view size is not compatible")],
        """
try:
    y = torch.matrix_exp(torch.zeros(2, 3, 2, 2).transpose(0, 1))
except RuntimeError as error:
    raise AssertionError(error) from None
assert y.shape == (3, 2, 2, 2)
""",
    ),
]
