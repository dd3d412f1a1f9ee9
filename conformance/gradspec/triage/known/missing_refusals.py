"""Where PyTorch accepts a call that it must refuse."""

from __future__ import annotations

import numpy as np

from gradspec.model.facts import Phase
from gradspec.triage.known.call import Call, is_tracked
from gradspec.triage.known.entry import KnownFailure
from gradspec.triage.known.instead import Accepts, DetachesItsResult, Raises


def _tracks_only_statistics_of_no_samples(call: Call) -> bool:
    if call.input.numel() or any(map(is_tracked, (call.input, call.weight, call.bias))):
        return False
    return not call.training and any(map(is_tracked, (call.running_mean, call.running_var)))


def _is_out_of_range(call: Call) -> bool:
    fits = call.dim is not None and -call.input.ndim <= call.dim < call.input.ndim
    return fits and bool((np.abs(call.indices.array) >= call.input.size(call.dim)).any())


def _has_a_parameter_of_another_rank(call: Call) -> bool:
    given = (call.arguments.get(name) for name in ("weight", "bias"))
    return any(e is not None and e.ndim > 1 and e.numel() == call.input.size(1) for e in given)


def _unpools_into_nothing(call: Call) -> bool:
    if not all(isinstance(each, int) for each in (call.stride, call.kernel_size, call.padding)):
        return False
    sides = np.array(call.input.shape[-int(call.step.op[-2]) :])
    return bool(((sides - 1) * call.stride + call.kernel_size - 2 * call.padding == 0).any())


def _refusal_of(call: str) -> str:
    return f"""
try:
    {call}
except (IndexError, RuntimeError, ValueError):
    pass
else:
    raise AssertionError("it was accepted")
"""


ENTRIES = [
    KnownFailure(
        "write-to-an-expanded-target",
        "addmv baddbmm threshold tril triu",
        "these in-place forms accept a target whose elements share memory",
        lambda call: call.is_in_place and call.input.geometry.is_expanded,
        [Accepts("INPL-10")],
        """
row = torch.ones(2)
try:
    row.expand(2, 2).tril_()
except RuntimeError:
    pass
assert row.tolist() == [1, 1], row
""",
    ),
    KnownFailure(
        "addbmm-resizes-its-target",
        "addbmm",
        "addbmm_ gives its target another shape, where every other write refuses",
        lambda call: call.is_in_place and call.input.dtype is call.batch1.dtype,
        [Accepts("INPL-11")],
        """
target = torch.zeros(2)
try:
    target.addbmm_(torch.ones(1, 3, 2), torch.ones(1, 2, 2))
except RuntimeError:
    pass
assert target.shape == (2,), target.shape
""",
    ),
    KnownFailure(
        "solve-triangular-of-mixed-dtypes",
        "linalg.solve_triangular",
        "the right-hand side is silently cast to the matrix's dtype, where other solvers refuse",
        lambda call: call.A.dtype is not call.B.dtype,
        [Accepts("OP-6")],
        """
b = torch.tensor([[0.1]], dtype=torch.float64)
try:
    x = torch.linalg.solve_triangular(torch.eye(1), b, upper=True)
except RuntimeError:
    x = b
assert x.item() == 0.1, x.item()
""",
    ),
    KnownFailure(
        "addmv-of-mixed-dtypes",
        "addmv",
        "the input is silently cast to the dtype of the product, where addmm refuses",
        lambda call: call.mat.dtype is call.vec.dtype is not call.input.dtype,
        [Accepts("OP-6")],
        """
x = torch.tensor([0.1], dtype=torch.float64)
try:
    y = torch.addmv(x, torch.zeros(1, 1), torch.zeros(1))
except RuntimeError:
    y = x
assert y.item() == 0.1, y.item()
""",
        fixed_in="2.12",
    ),
    KnownFailure(
        "out-accepts-tracked-arguments",
        "scatter norm",
        "out= takes an argument that requires grad, and gives the output a history",
        lambda call: call.reduce if call.step.op == "scatter" else call.p == "nuc",
        [Accepts("INPL-8")],
        """
out = torch.zeros(())
try:
    torch.norm(torch.eye(2, requires_grad=True), "nuc", out=out)
except RuntimeError:
    pass
assert not out.requires_grad
""",
    ),
    KnownFailure(
        "out-of-a-copy-accepts-tracked-arguments",
        "diag slice_scatter",
        "out= takes an argument that requires grad, and gives the output a history",
        lambda call: call.out is not None,
        [Accepts("INPL-8")],
        """
out = torch.zeros(2)
try:
    torch.diag(torch.ones(2, 2, requires_grad=True), out=out)
except RuntimeError:
    pass
assert not out.requires_grad  # And its backward raises.
""",
        since="1.13",
    ),
    KnownFailure(
        "batch-norm-of-an-empty-batch",
        "batch_norm",
        "for an empty batch, running statistics that require grad are neither refused nor tracked",
        _tracks_only_statistics_of_no_samples,
        [DetachesItsResult(), Raises(Phase.BACKWARD, "does not require grad")],
        """
variance = torch.ones(1, requires_grad=True)
try:
    y = torch.nn.functional.batch_norm(torch.ones(0, 1), torch.zeros(1), variance)
except RuntimeError:  # As for any other batch.
    y = variance
assert y.requires_grad
""",
    ),
    KnownFailure(
        "out-of-a-composite-accepts-tracked-arguments",
        "diff floor_divide inner tensordot quantile nanquantile special.ndtr linalg.cond "
        "linalg.norm linalg.matrix_norm linalg.matrix_power linalg.pinv linalg.tensorinv "
        "linalg.tensorsolve",
        "out= takes an argument that requires grad, and gives the output a history",
        lambda call: call.out is not None,
        [Accepts("INPL-8")],
        """
out = torch.zeros(())
try:
    torch.inner(torch.ones(2, requires_grad=True), torch.ones(2), out=out)
except RuntimeError:
    pass
assert not out.requires_grad
""",
    ),
    KnownFailure(
        "take-along-dim-out-of-range",
        "take_along_dim",
        "an index that is out of range wraps around, where gather refuses it",
        _is_out_of_range,
        [Accepts("OP-6")],
        """
try:
    y = torch.take_along_dim(torch.tensor([5.0, 7.0]), torch.tensor([2]), 0)
except (IndexError, RuntimeError):
    y = None
assert y is None, y
""",
    ),
    KnownFailure(
        "trapezoid-of-no-points",
        "trapezoid",
        "the integral over no points does not require grad",
        lambda call: not call.y.size(call.dim),
        [DetachesItsResult(), Raises(Phase.BACKWARD, "does not require grad")],
        """
assert torch.trapezoid(torch.ones(0, requires_grad=True)).requires_grad
""",
    ),
    KnownFailure(
        "empty-call-is-not-checked",
        "batch_norm cummax cummin index_add index_copy index_fill multi_margin_loss "
        "multilabel_margin_loss roll scaled_dot_product_attention",
        "with an empty input it returns before it checks the other arguments",
        lambda call: not call.operands[0].numel(),
        [Accepts("OP-6")],
        _refusal_of("torch.ones(0, 3).cummax(5)"),
    ),
    KnownFailure(
        "parameter-of-another-rank",
        "batch_norm nll_loss.2d",
        "a weight or a bias may have any shape with the right number of elements",
        _has_a_parameter_of_another_rank,
        [Accepts("OP-6")],
        _refusal_of(
            "torch.nn.functional.batch_norm(torch.eye(2), None, None, torch.ones(1, 2), None, True)"
        ),
    ),
    KnownFailure(
        "hardtanh-in-place-with-crossed-bounds",
        "hardtanh",
        "hardtanh_ accepts a lower bound above the upper one, which hardtanh refuses",
        lambda call: call.is_in_place and call.min_val > call.max_val,
        [Accepts("OP-6")],
        _refusal_of("torch.nn.functional.hardtanh_(torch.ones(1), 2.0, 1.0)"),
    ),
    KnownFailure(
        "lu-unpack-of-too-many-pivots",
        "lu_unpack",
        "it accepts more pivots than the matrix has columns",
        lambda call: call.operands[1].shape[-1:] > call.operands[0].shape[-1:],
        [Accepts("OP-6")],
        _refusal_of("torch.lu_unpack(torch.ones(2, 1), torch.tensor([1, 2], dtype=torch.int32))"),
    ),
    KnownFailure(
        "unpool-into-nothing",
        "max_unpool1d max_unpool2d max_unpool3d",
        "if the result has no elements, no index counts as out of range",
        _unpools_into_nothing,
        [Accepts("OP-6")],
        _refusal_of(
            "torch.nn.functional.max_unpool1d(torch.ones(1, 1), torch.tensor([[0]]), 2, 2, 1)"
        ),
    ),
    KnownFailure(
        "ctc-labels-are-not-checked",
        "ctc_loss",
        "a label may be the blank, or no class at all",
        lambda call: ((call.operands[1].array < 0) | (call.operands[1].array == call.blank)).any(),
        [Accepts("OP-6")],
        _refusal_of(
            "torch.nn.functional.ctc_loss(torch.zeros(1, 1, 2), torch.tensor([[0]]), (1,), (1,))"
        ),
    ),
    KnownFailure(
        "fractional-pool-of-an-empty-window",
        "fractional_max_pool2d fractional_max_pool3d",
        "it accepts a kernel_size of 0 or less",
        lambda call: isinstance(call.kernel_size, int) and call.kernel_size <= 0,
        [Accepts("OP-6")],
        _refusal_of("torch.nn.functional.fractional_max_pool2d(torch.ones(1, 4, 4), 0, 1)"),
    ),
    KnownFailure(
        "attention-with-more-keys-than-values",
        "scaled_dot_product_attention",
        "the fused kernel accepts keys and values of two lengths",
        lambda call: (
            call.key.ndim == call.value.ndim == 4 and call.key.size(2) != call.value.size(2)
        ),
        [Accepts("OP-6")],
        _refusal_of(
            "torch.nn.functional.scaled_dot_product_attention("
            "*(torch.ones(1, 1, n, 4) for n in (1, 2, 3)))"
        ),
        devices=("cpu",),
    ),
]
