"""Building blocks for the programs that show a fault in complex numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..witnesses import sample


def complexes(values: Any) -> Tensor:
    return torch.tensor(values, dtype=torch.complex128)


def complex_sample(*shape: int) -> Tensor:
    """Fixed values whose two parts lie in (-1, 1)."""
    return torch.view_as_complex(sample(*shape, 2)).clone()


def parts(tensor: Tensor) -> Tensor:
    """A tensor as real numbers, which alone are rounded before outcomes are compared."""
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def complex_gradient(function: Callable[[Tensor], Tensor], point: Tensor, order: int = 1) -> Tensor:
    """The parts of a gradient taken `order` times over, with complex weights where they fit."""
    x = point.clone().requires_grad_()
    result = function(x)
    for remaining in reversed(range(order)):
        weights = (complex_sample if result.is_complex() else sample)(*result.shape).exp()
        (result,) = torch.autograd.grad(result, x, weights, create_graph=remaining > 0)
    return parts(result)
