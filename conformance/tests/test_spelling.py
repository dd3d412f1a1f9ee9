"""Factories, promotion and Python's operators give on the reference what they give on PyTorch."""

import copy
import itertools

import numpy as np
import pytest
import torch

import refgrad

EXPRESSIONS = """
torch.tensor([1, 2]); torch.tensor([1, 2.5]); torch.tensor([True]); torch.tensor([])
torch.tensor(3.); torch.tensor(np.ones(2))
torch.tensor([[1, 2]], dtype=torch.double, requires_grad=True)
torch.as_tensor([1., 2.]); torch.from_numpy(np.arange(6).reshape(2, 3).T); torch.scalar_tensor(2)
torch.zeros(2, 3); torch.zeros((2, 3)); torch.zeros(()); torch.ones(size=(2,)); torch.ones(-1)
torch.full((2,), 3); torch.full((2,), 3.); torch.full((2,), True); torch.eye(2); torch.eye(2, 3)
torch.arange(3); torch.arange(1, 2, 0.25); torch.arange(5, 0, -2); torch.arange(0, 3, -1)
torch.linspace(0, 1, 5); torch.ones_like(n); torch.full_like(n, 2.5); torch.zeros_like(x.t())
x.new_zeros(2); n.new_full((2,), 7); x.new_tensor([1, 2]); torch.rand(2, 3).shape
torch.randn(2, requires_grad=True).requires_grad; torch.randint(5, (3,)).shape
2 + x; 2 - x; 2 / x; 2 ** x; 7 % n; x // 2; -n // 2; n / 2; n ** 2; n * 1.5; -x; +x; abs(-x)
x @ x; 1 < x; x == x.t(); (x > 1) & (x < 4); (x > 1) | (x < 0); ~(x > 1); n << 1; n ^ 1
np.float64(2) * x; x == None; x + 'a'; len(x); len(x[0, 0]); bool(x); bool(n[0]); int(x[1, 1])
[5, 6, 7][n[0]]; [row.tolist() for row in x]; 3 in x; x.T; x.mT; f'{x[0, 1]:.2f}'; x.size(-1)
x[2]; x[0, 0, 0]; x[::-1]; x[None, ..., 1]; x[n[0]]; x.sum(); n.sum(); n.mean(); (x > 1).sum()
torch.split(tensor=n, split_size_or_sections=1)[1]; n.split(split_size=1)[1]; x[True]; x[[]]
x.scatter(0, n[None] - 1, value=5); x.scatter(dim=0, index=n[None] - 1, src=x); x.max(other=x.t())
x.reshape(np.prod(x.shape)); x.permute(*np.argsort([1, 0])); x.sum(np.int64(1)); x.split(n[1])[0]
x.softmax(1, torch.float64).dtype == torch.float64; x.hardshrink(2); torch.where(x > 2)[1]
x.norm(1, 1, False, torch.float64); torch.zeros_like(x, layout=torch.strided); x.to('cpu:0') + x
x.cholesky_solve(input2=torch.eye(2)); copy.deepcopy(x) @ x; copy.deepcopy(x * 2)
x.expand(2, 2, 2, 2, 2).contiguous(memory_format=torch.channels_last_3d).stride()
torch.linalg.lstsq(torch.arange(1., 10).view(3, 3) / 10, torch.ones(3), driver='gelsd').rank
x.t().clone().stride(); x.t().contiguous().stride(); x.t().half().stride(); x.to(n); x.int()
"""


def result_of(expression, module):
    x = module.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
    try:
        names = {"torch": module, "np": np, "copy": copy, "x": x, "n": module.tensor([1, 2])}
        result = eval(expression, names)
    except Exception as error:
        return type(error)
    if not isinstance(result, module.Tensor):
        return result
    return str(result.dtype), result.requires_grad, result.shape, result.tolist()


@pytest.mark.filterwarnings("ignore:Converting a tensor with requires_grad")
@pytest.mark.parametrize("expression", EXPRESSIONS.strip().replace("\n", "; ").split("; "))
def test_an_expression_gives_the_same(expression):
    assert result_of(expression, refgrad) == result_of(expression, torch)


def test_dtypes_are_promoted_alike():
    names = ["bool", "uint8", "int8", "int32", "int64", "float16", "bfloat16", "float32", "float64"]
    tensors = [f"torch.ones({shape}, dtype=torch.{name})" for name in names for shape in (1, ())]
    for left, right in itertools.product(tensors, [*tensors, "True", "2", "2.0"]):
        for symbol in "*/<":
            expression = f"str(({left} {symbol} {right}).dtype)"
            assert result_of(expression, refgrad) == result_of(expression, torch), expression


def test_a_function_takes_keywords_defaults_and_vjp():
    def outcome(module):
        class Scale(module.autograd.Function):
            forward = staticmethod(lambda a, by=2: a * by)
            vjp = staticmethod(lambda ctx, grad: (grad * ctx.by, None))

            @staticmethod
            def setup_context(ctx, inputs, output):
                _, ctx.by = inputs

        x = module.ones(1, requires_grad=True)
        y = Scale.apply(Scale.apply(x), by=5)
        with x.register_hook(lambda grad: grad + 1):
            y.backward()
        return y.grad_fn.by, x.grad.item()

    assert outcome(refgrad) == outcome(torch) == (5, 11)
