"""Where PyTorch raises for a valid call, or in its backward."""

from __future__ import annotations

import numpy as np

from .entry import ANY_WRITE, KnownFailure, Occurrence


def _mask_too_small(seen: Occurrence) -> bool:
    shapes = [np.shape(argument) for argument in seen.args]
    if len(shapes) < 3 or not seen.raised("doesn't match the broadcast shape"):
        return False
    with_each_bound = {np.broadcast_shapes(shapes[0], bound) for bound in shapes[1:]}
    return with_each_bound != {np.broadcast_shapes(*shapes)}


ENTRIES = [
    KnownFailure(
        "nll-loss-of-permuted-scores",
        "nll_loss.2d",
        "backward raises if the scores are dense but not contiguous, as with channels_last",
        lambda seen: not seen.args[0].is_contiguous() and seen.raised("must be contiguous"),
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
        lambda seen: not seen.args[1].is_contiguous() and seen.raised("view size is not compat"),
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
        lambda seen: seen.args[0].ndim == 4 and seen.raised("Unsupported memory format"),
        """
x = torch.ones(2, 2, 2, 2).contiguous(memory_format=torch.channels_last)
assert torch.nn.functional.max_pool3d(x, 2).flatten().tolist() == [1, 1]
""",
        devices=("cpu",),
    ),
    KnownFailure(
        "avg-pool3d-of-a-thin-volume",
        "avg_pool3d",
        "a volume thinner than the kernel is refused although padding makes it fit, as in 2-d",
        lambda seen: seen.raised("smaller than kernel size"),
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
        lambda seen: (
            seen.raised_here("a leaf Variable that requires grad is being used")
            and seen.args[0].origin
            and seen.args[0].origin.base.history
            and not seen.args[0].history
        ),
        """
x, base = torch.ones(2, requires_grad=True), torch.zeros(2)
view = base[:1]
base.copy_(x)
view.mul_(3)  # Succeeds if `view.grad_fn` has been read first.
assert base.tolist() == [3, 1]
""",
    ),
    KnownFailure(
        "no-grad-result-is-a-hidden-view",
        ANY_WRITE,
        "some results, such as an unbatched convolution's, are views of a temporary, and so cannot "
        "take a recorded write if they were computed in no_grad",
        lambda seen: seen.raised_here("A view was created in no_grad mode"),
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
        lambda seen: seen.raised_here("some elements of the input") and 1 in seen.args[0].shape,
        """
x = torch.ones(1, 2, 2).as_strided((1, 2, 2), (4, 1, 2))
assert x.view_as(x).add_(x).sum().item() == 8
""",
    ),
    KnownFailure(
        "as-strided-scatter-out-of-bounds",
        "as_strided_scatter",
        "backward can raise if the input is only a part of its memory",
        lambda seen: (
            seen.args[0].numel() < seen.args[0].memory.cells.size
            and seen.raised("out of bounds for storage")
        ),
        """
source = torch.ones(2, requires_grad=True)
torch.as_strided_scatter(torch.zeros(3)[::2], source, (2,), (2,)).sum().backward()
assert source.grad.tolist() == [1, 1]
""",
    ),
    KnownFailure(
        "as-strided-scatter-assertion",
        "as_strided_scatter",
        "an internal assertion fails if the input requires grad and is not contiguous",
        lambda seen: not seen.args[0].is_contiguous() and seen.raised("INTERNAL ASSERT FAILED"),
        """
x = torch.zeros(2, 2, requires_grad=True)
assert torch.as_strided_scatter(x.t(), torch.ones(2), (2,), (1,)).tolist() == [[1, 0], [1, 0]]
""",
    ),
    KnownFailure(
        "tracked-value-into-integers",
        "index_fill masked_fill slice_scatter select_scatter diagonal_scatter as_strided_scatter",
        "putting a value that requires grad into a copy of an integer tensor raises",
        lambda seen: not seen.args[0].is_floating_point() and seen.raised("Autograd not support"),
        """
value = torch.tensor(3.0, requires_grad=True)
assert torch.tensor([1, 2]).masked_fill(torch.tensor([True, False]), value).tolist() == [3, 2]
""",
    ),
    KnownFailure(
        "batched-product-into-a-strided-out",
        "matmul linear",
        "a batch of matrices times one operand cannot go to an out= that is not contiguous",
        lambda seen: (
            seen.has_strided_out
            and max(seen.args[0].ndim, seen.args[1].ndim) > 2
            and (seen.raised("must match the size") or seen.raised("view size is not compat"))
        ),
        """
out = torch.zeros(2, 5)[:, :3]
assert torch.matmul(torch.ones(2, 3, 4), torch.ones(4), out=out).tolist() == [[4] * 3] * 2
""",
    ),
    KnownFailure(
        "layer-norm-of-half-with-a-float-bias",
        "layer_norm",
        "forward takes a half-precision input with only a float32 bias, but backward raises",
        lambda seen: seen.args[2] is None and seen.raised("expected scalar type"),
        """
x, bias = torch.tensor([1.0, 2.0], dtype=torch.float16), torch.zeros(2, requires_grad=True)
torch.nn.functional.layer_norm(x, (2,), None, bias).sum().backward()
assert bias.grad.tolist() == [1, 1]
""",
        devices=("cpu",),
    ),
    KnownFailure(
        "addr-of-mixed-dtypes",
        "addr",
        "forward promotes its operands, but backward raises if it had to",
        lambda seen: (
            len({each.dtype for each in seen.args}) > 1 and seen.raised("must have the same dtype")
        ),
        """
x = torch.ones(2, requires_grad=True)
torch.addr(torch.zeros(2, 2, dtype=torch.float64), x, torch.ones(2)).sum().backward()
assert x.grad.tolist() == [2, 2]
""",
    ),
    KnownFailure(
        "clamp-broadcast-bounds",
        "clamp",
        "backward raises if one bound adds a dimension that the input and the other bound lack",
        _mask_too_small,
        """
x = torch.tensor([0.5, 2.0], requires_grad=True)
low, high = torch.zeros(3, 1, requires_grad=True), torch.ones((), requires_grad=True)
x.clamp(low, high).sum().backward()
assert (x.grad.tolist(), high.grad.item()) == ([3, 0], 3)
""",
        fixed_in="2.14.1",
    ),
    KnownFailure(
        "remainder-of-a-number",
        "remainder",
        "number % tensor has no derivative, although tensor % tensor has",
        lambda seen: (
            isinstance(seen.args[0], int | float)
            and seen.raised("derivative for aten::remainder is not implemented")
        ),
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
        lambda seen: seen.kwargs.get("p") == 0 and seen.raised("proper Tensor but got None"),
        """
x = torch.ones(2, requires_grad=True)
torch.dist(torch.zeros(2), x, p=0).backward()
assert x.grad is None or x.grad.tolist() == [0, 0]
""",
    ),
    KnownFailure(
        "embedding-of-nothing-second-backward",
        "embedding",
        "the second backward raises if there are no indices",
        lambda seen: seen.args[0].numel() == 0 and seen.raised("cannot reshape tensor of 0"),
        """
weight, cotangent = torch.ones(2, 3, requires_grad=True), torch.ones(0, 3, requires_grad=True)
rows = torch.nn.functional.embedding(torch.zeros(0, dtype=torch.int64), weight)
(first,) = torch.autograd.grad(rows, weight, cotangent, create_graph=True)
assert torch.autograd.grad(first.sum(), cotangent)[0].shape == (0, 3)
""",
    ),
]
