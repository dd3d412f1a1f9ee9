"""Errors that wait in the graph until a gradient arrives (ERR-1, ERR-3, ERR-4, ERR-6)."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .dtypes import boolean
from .errors import violation
from .graph import Edge, Node
from .tangents import share_tangents
from .tensors import Tensor, is_recorded
from .watching import refuse_unless_watched


class Refusal(Node):
    """Stands where the reference has no derivative either."""

    def __init__(self, edges: Sequence[Edge | None], rule: str, message: str) -> None:
        super().__init__(edges)
        self.rule, self.message = rule, message

    def adopt(self, tensor: Tensor) -> Tensor:
        alias = tensor.aliased()
        alias.history = self.add_result(alias)
        share_tangents(alias, tensor)
        return alias

    def apply(self, grads: dict[int, Tensor], wanted: list[int]) -> Sequence[Tensor | None]:
        raise violation(self.rule, self.message)


class Checkpoint(Node):
    """Hands the gradient to a function, which may change or refuse it."""

    def __init__(self, tensor: Tensor, inspect: Callable[[Tensor], Tensor]) -> None:
        super().__init__([tensor.gradient_edge()])
        self.inspect = inspect

    def apply(self, grads: dict[int, Tensor], wanted: list[int]) -> Sequence[Tensor | None]:
        return [self.inspect(grads[0]) for _ in wanted]


def behind_checkpoint(tensor: Tensor, inspect: Callable[[Tensor], Tensor]) -> Tensor:
    if not is_recorded(tensor):
        return tensor
    alias = tensor.aliased()
    alias.history = Checkpoint(tensor, inspect).add_result(alias)
    share_tangents(alias, tensor)
    return alias


def refusing(
    tensor: Tensor, rule: str, message: str, kind: type[Exception] = RuntimeError
) -> Tensor:
    """Refuses where PyTorch does. The derivative is still there, and an oracle gets it."""

    def refuse(grad: Tensor) -> Tensor:
        refuse_unless_watched(rule, message, kind)
        return grad

    return behind_checkpoint(tensor, refuse)


def without_derivative(result: Tensor, operator: str) -> Tensor:
    message = f"the derivative for {operator!r} is not implemented"
    # PyTorch's error has another type where the whole operator lacks a formula.
    kind = RuntimeError if operator == "floor_divide" else NotImplementedError
    return refusing(result, "ERR-1", message, kind)


def with_first_order_only(operand: Tensor, operator: str) -> Tensor:
    message = f"derivative for aten::{operator}_backward is not implemented"

    def guard(grad: Tensor) -> Tensor:
        # The gradient counts as a function of the operand even where it is piecewise constant.
        return refusing(grad.where(operand.new_ones((), dtype=boolean), operand), "ERR-3", message)

    return behind_checkpoint(operand, guard)
