"""A custom Function together with what its author would hand to a test."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch

Tensor: TypeAlias = Any


@dataclass(frozen=True)
class Example:
    function: Any
    """The subclass of `torch.autograd.Function`."""
    inputs: tuple[Any, ...]
    """The arguments of `apply`. Its tensors are leaves, so clone those that `mutates` names."""
    reference: Callable[..., Any] | None = None
    """The plain PyTorch formula, with the same arguments."""
    mutates: tuple[int, ...] = ()
    """The positions of the inputs that the Function is meant to write."""
    shapes: tuple[str | None, ...] | None = None
    """Each input's dimensions. Equal names are equal sizes, and a number is a fixed size."""
    widest: Any = torch.float64
    """The widest dtype that the kernel both takes and computes in."""
    surrogate: bool = False
    """Whether the gradient is by design not the derivative, as in a straight-through estimator."""


class Draw:
    """Seeded inputs that leave the global generator alone."""

    def __init__(self, seed: int, dtype: Any = torch.float32) -> None:
        self.generator = torch.Generator().manual_seed(seed)
        self.dtype = dtype

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator).to(self.dtype).requires_grad_()

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        values = torch.empty(shape).uniform_(low, high, generator=self.generator)
        return values.to(self.dtype).requires_grad_()

    def integers(self, end: int, *shape: int) -> Tensor:
        return torch.randint(end, shape, generator=self.generator)
