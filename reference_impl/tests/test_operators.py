"""What no case of the suite shows, because PyTorch on the CPU lacks it or cannot be compared."""

import gc

import numpy as np
import pytest

import refgrad as torch
import refgrad.nn.functional as F
from refgrad.kernel import Kernel
from refgrad.operator import Operator
from refgrad.ops.elementwise import where


@pytest.mark.parametrize("upper", [True, False])
def test_pstrf_factorises_a_singular_matrix(upper):
    columns = np.array([[1.0, 2.0], [3.0, 1.0], [0.0, 2.0]])
    matrix = columns @ columns.T
    factor, pivots = (each.numpy() for each in torch.pstrf(torch.tensor(matrix), upper))
    factor = factor if upper else factor.T
    assert pivots.tolist() == [1, 2, 0]
    np.testing.assert_allclose(factor.T @ factor, matrix[pivots][:, pivots], atol=1e-12)


def test_a_generator_repeats_its_own_numbers():
    def drawn(seed):
        generator = torch.Generator().manual_seed(seed)
        return torch.empty(4).uniform_(**{"from": 5, "to": 6}, generator=generator).tolist()

    assert drawn(1) == drawn(1) != drawn(2)
    assert all(5 <= each <= 6 for each in drawn(1))


def test_out_dtype_keeps_a_product_from_overflowing():
    large = torch.full((1, 1), 1024.0, dtype=torch.float16)
    assert torch.mm(large, large, torch.float32).item() == 2**20
    assert torch.addmm(large, large, large, out_dtype=torch.float32).item() == 2**20 + 1024
    assert torch.bmm(large[None], large[None], out_dtype=torch.float32).item() == 2**20


def test_lu_without_pivoting_keeps_the_rows_in_order():
    factors, pivots = torch.linalg.lu_factor(torch.tensor([[1.0, 2.0], [3.0, 4.0]]), pivot=False)
    assert (factors.tolist(), pivots.tolist()) == ([[1, 2], [3, -2]], [1, 2])


@pytest.mark.parametrize(
    "function", [torch.linalg.inv, torch.linalg.cholesky, torch.linalg.lu_factor]
)
def test_a_singular_matrix_is_refused(function):
    with pytest.raises(torch.linalg.LinAlgError):
        function(torch.ones(2, 2))


def test_the_deprecated_arguments_of_a_loss_keep_their_places():
    x, target = torch.tensor([1.0, 3.0]), torch.zeros(2)
    assert F.l1_loss(x, target, False).item() == 4
    assert F.l1_loss(x, target, None, False).tolist() == [1, 3]


def test_a_composite_is_one_operator_from_outside():
    x = torch.tensor([1.0, 2.0], requires_grad=True)
    y = F.hardshrink(x, 0)
    assert (y._base, y.grad_fn.name()) == (None, "HardshrinkBackward0")
    y.mul_(3).sum().backward()
    assert (x.tolist(), x.grad.tolist()) == ([1, 2], [3, 3])


def test_a_long_sum_of_gradients_keeps_its_digits():
    x = torch.ones(1, dtype=torch.float64, requires_grad=True)
    x.expand(4096).backward(torch.full((4096,), 0.1, dtype=torch.float64))
    assert x.grad.item() == pytest.approx(409.6, rel=1e-15, abs=0)


def _required(kernel):
    return kernel.parameters.by_name.keys() - kernel.parameters.defaults.keys()


_SHORT = [
    each
    for each in gc.get_objects()
    if type(each) is Kernel and each.keeps_float64 and set(each.operands) == _required(each)
]


@pytest.mark.parametrize("number", [None, 2, -0.0])
@pytest.mark.parametrize("kernel", _SHORT, ids=lambda each: each.function.__name__)
def test_the_short_way_through_a_kernel_gives_what_the_long_way_does(kernel, number):
    def outcome(run):
        torch.manual_seed(0)
        matrix = torch.tensor([[2.0, 0.5], [0.5, 1.0]], dtype=torch.float64, device="other")
        matrix.requires_grad_()
        args = [matrix, *[matrix.t() if number is None else number] * (len(kernel.operands) - 1)]
        try:
            result = run(kernel, *args)
            if result.requires_grad:
                result.backward(result.detach())
        except Exception:
            return None
        gradient = matrix.grad is not None and matrix.grad.array.tobytes()
        return result.kind, result.is_sparse, result.stride(), result.array.tobytes(), gradient

    assert outcome(Kernel.__call__) == outcome(Operator.__call__)


@pytest.mark.parametrize("device", ["cpu", "other"])
@pytest.mark.parametrize("shape", [(2, 1), (3,), ()])
def test_the_short_way_minds_the_shape_and_the_device_of_a_condition(shape, device):
    def outcome(run):
        row = torch.tensor([2.0, 0.5], dtype=torch.float64)
        try:
            return run(where, torch.ones(shape, device=device) > 0, row, 0).kind
        except RuntimeError as error:
            return str(error)

    assert outcome(Kernel.__call__) == outcome(Operator.__call__)


@pytest.mark.parametrize("scores", [[np.nan, 0, 0], [9, np.nan, 0], [np.inf, np.inf, 0]])
def test_a_margin_loss_is_nan_in_just_the_row_with_scores_that_have_no_difference(scores):
    x, labels = torch.tensor([scores, [0.0, 2.0, -5.0]]), torch.tensor([[0, -1, 0]] * 2)
    for losses in (
        F.multi_margin_loss(x, labels[:, 0], reduction="none"),
        F.multilabel_margin_loss(x, labels, reduction="none"),
    ):
        np.testing.assert_array_equal(losses.numpy(), [np.nan, 1])
