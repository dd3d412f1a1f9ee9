"""Building blocks for the programs that show a fault."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def doubles(values: Any) -> Tensor:
    return torch.tensor(values, dtype=torch.float64)


def sample(*shape: int) -> Tensor:
    """Fixed values in (-1, 1), of both signs and without ties."""
    values = [math.cos(0.7 * (index + 1) ** 1.5) for index in range(math.prod(shape))]
    return doubles(values).view(shape)


def variable(*shape: int) -> Tensor:
    return sample(*shape).clone().requires_grad_()


def gradient(function: Callable[[Tensor], Tensor], point: Tensor, order: int = 1) -> Tensor:
    """The gradient of a weighted sum of `function`'s result, taken `order` times over."""
    x = point.clone().requires_grad_()
    result = function(x)
    for remaining in reversed(range(order)):
        # Unlike the point itself, which can hide a term.
        weights = sample(*result.shape).exp().to(result.dtype)
        (result,) = torch.autograd.grad(
            result, x, weights, create_graph=remaining > 0, materialize_grads=True
        )
    return result


def versions_added(write: Callable[[Tensor], Any], target: Tensor) -> int:
    before = target._version
    write(target)
    return int(target._version - before)


def large_sample(*shape: int) -> Tensor:
    """Like `sample`, but quick at any size."""
    places = torch.arange(1, math.prod(shape) + 1, dtype=torch.float64)
    return (0.7 * places**1.5).cos().view(shape)


def large_gradient(result: Tensor, x: Tensor) -> Tensor:
    return torch.autograd.grad(result, x, large_sample(*result.shape).exp())[0]
