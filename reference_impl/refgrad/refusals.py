"""Derivatives that PyTorch lacks. Forward succeeds, and backward is refused (ERR-1, ERR-3)."""

from __future__ import annotations

from collections.abc import Callable

from . import audit
from .graph import Node
from .tensors import Tensor, is_recorded


class Checkpoint(Node):
    """Hands the gradient to a function, which may refuse it."""

    def __init__(self, tensor: Tensor, inspect: Callable[[Tensor], Tensor]) -> None:
        super().__init__([tensor.gradient_edge()])
        self.inspect = inspect

    def apply(self, grads: dict[int, Tensor], wanted: list[int]) -> list[Tensor]:
        return [self.inspect(grads[0])]


def _behind(tensor: Tensor, inspect: Callable[[Tensor], Tensor]) -> Tensor:
    if not is_recorded(tensor):
        return tensor
    alias = tensor.aliased()
    alias.history = Checkpoint(tensor, inspect).add_result(alias)
    return alias


def without_derivative(result: Tensor, operator: str, rule: str = "ERR-1") -> Tensor:
    def refuse(grad: Tensor) -> Tensor:
        message = f"the derivative for {operator!r} is not implemented"
        audit.refuse_unless_audited(rule, message, NotImplementedError)
        return grad

    return _behind(result, refuse)


def with_first_order_only(operand: Tensor, operator: str) -> Tensor:
    return _behind(operand, lambda grad: without_derivative(grad, f"{operator}_backward", "ERR-3"))
