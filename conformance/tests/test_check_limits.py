"""`check` judges what is large but within its limits, and names the cause of what is not."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import gradspec
import refgrad
from gradspec.model.arrays import dtype_named
from gradspec.model.program import literal


def samples(shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(each, generator=generator).double().requires_grad_() for each in shapes]


def rewritten(x):
    y = x.clone()
    for _ in range(200):
        y.mul_(1.0)
    return y


def put_everywhere(x):
    index = torch.zeros(3000, dtype=torch.long)
    return x.index_put((index[:, None], index), x[0, 0], accumulate=True)


@pytest.mark.parametrize(
    ("function", "shapes", "cause"),
    [
        (F.scaled_dot_product_attention, [(1, 1, 3000, 2)] * 3, "scores of scaled_dot"),
        (F.conv2d, [(1, 64, 100, 100), (64, 64, 11, 11)], "products of conv2d"),
        (lambda x: F.max_pool2d(x, (1, 200_000)), [(1, 1, 200_000)], "windows of max_pool2d"),
        (torch.dist, [(3000, 1), (3000,)], "broadcast operands of dist"),
        (torch.addbmm, [(300, 300), (100, 300, 1), (100, 1, 300)], "batch of products of addbmm"),
        (torch.matmul, [(300, 300), (400, 300, 1)], "broadcast matrices of matmul"),
        (torch.linalg.householder_product, [(200, 200), (200,)], "reflections of linalg"),
        (put_everywhere, [(2, 2)], "broadcast indices of index_put"),
        (torch.unbind, [(3000,)], "many results of unbind"),
        (rewritten, [(300_000,)], "operands and results of all the steps"),
    ],
)
def test_too_much_work_is_refused_with_its_cause(function, shapes, cause):
    with pytest.raises(gradspec.UsageError, match=f"50,000,000 elements.* the {cause}"):
        gradspec.check(function, *samples(shapes))


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (F.conv2d, [(1, 4, 140, 140), (4, 4, 7, 7)]),
        (nn.MaxPool2d(31, 1, 15), [(1, 2, 100, 100)]),
        (nn.AvgPool2d(31, 1, 15), [(1, 2, 100, 100)]),
        (nn.AdaptiveAvgPool2d(70), [(1, 2, 150, 150)]),
        (F.linear, [(500, 1, 300), (300, 300)]),
        (lambda x: x.sort().values, [(50_000,)]),
        (lambda x: x.expand(300, 300) * 2, [(300,)]),
        (lambda x: torch.stack(x.unbind()), [(50, 400)]),
    ],
)
def test_steps_with_many_windows_or_terms_are_judged(function, shapes):
    assert gradspec.check(function, *samples(shapes)).order == 2


@pytest.mark.parametrize("torch_", [torch, refgrad])
@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16", "int64", "bool"])
def test_a_large_literal_gives_back_its_values(torch_, dtype):
    values = np.linspace(-50, 50, 12_001)[1:].reshape(3, -1).astype(dtype_named(dtype)).T
    made = eval(literal(values), {"torch": torch_})
    assert made.dtype is getattr(torch_, dtype)
    assert made.tolist() == values.astype(float).tolist()
