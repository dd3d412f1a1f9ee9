"""Parts from which wrong formulas are written."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import refgrad
from gradspec.model.arrays import Array, wide
from gradspec.oracle.derived import IS_FOR_TANGENTS
from gradspec.triage.known.call import Call, is_tracked
from refgrad.geometry import Geometry, contiguous, positions
from refgrad.graph import Node
from refgrad.ops.flat import constant
from refgrad.tensors import Tensor, is_recorded

Backward = Callable[[Tensor], Tensor]


class _Branch(Node):
    def __init__(self, paths: Sequence[tuple[Tensor, Backward]]) -> None:
        super().__init__([operand.gradient_edge() for operand, _ in paths])
        self.backwards = [backward for _, backward in paths]

    def apply(self, grads: dict[int, Tensor], wanted: list[int]) -> Sequence[Tensor | None]:
        return [self.backwards[edge](grads[0]) for edge in wanted]


class _ByDirection(Node):
    """Its first edge is for backward, and its second for forward mode."""

    def apply(self, grads: dict[int, Tensor], wanted: list[int]) -> Sequence[Tensor | None]:
        return [grads[0] if edge == IS_FOR_TANGENTS.get() else None for edge in wanted]


def with_tangent(result: Tensor, source: Tensor) -> Tensor:
    """`result`, which in forward mode moves as `source` does."""
    if not (is_recorded(result) and is_recorded(source)):
        return result
    alias = result.aliased()
    alias.history = _ByDirection([result.gradient_edge(), source.gradient_edge()]).add_result(alias)
    return alias


def with_tangent_rule(
    result: Tensor, rule: Callable[..., Tensor], *operands: Tensor, at_result: Sequence[int] = ()
) -> Tensor:
    """The tangent of `rule(result, *operands)`, in which all but the operands stand still.

    Those at the positions `at_result` keep their tangents, and have the result's values. An outer
    level of forward mode sees everything move.
    """
    operands = tuple(each.clone() for each in operands)

    def by(position: int) -> Backward:
        def backward(grad: Tensor) -> Any:
            with refgrad.enable_grad():
                moving = [(own if at in at_result else e).clone() for at, e in enumerate(operands)]
                moved = rule(own, *moving)
            return refgrad.autograd.grad(moved, moving[position], grad, create_graph=True)[0]

        return backward

    paths = [(each, by(position)) for position, each in enumerate(operands)]
    own = with_tangent(result, with_gradients(result.detach(), *paths))
    return own.clone()


def is_at_the_origin(call: Call) -> Array:
    input, other = (getattr(each, "array", each) for each in (call.input, call.other))
    return np.asarray((input == 0) & (other == 0))


def is_certain(call: Call) -> Array:
    return np.isin(call.input.array.astype(float), (0, 1))


def for_the_first(results: Any, change: Callable[[Tensor], Tensor]) -> Any:
    """Of one result or several."""
    return (change(results[0]), *results[1:]) if isinstance(results, tuple) else change(results)


def with_values(tensor: Tensor, values: Any) -> Tensor:
    """Other values with the same derivative."""
    result = tensor.blank()
    result.store(values.array if isinstance(values, Tensor) else values)
    return with_gradients(result, (tensor, lambda grad: grad))


def with_gradients(result: Tensor, *paths: tuple[Any, Backward]) -> Tensor:
    """`result`, which also sends each of these operands what its function makes of the gradient."""
    tracked = [(each, way) for each, way in paths if isinstance(each, Tensor) and is_recorded(each)]
    if not tracked:
        return result
    alias = result.aliased()
    alias.history = _Branch([(result, lambda grad: grad), *tracked]).add_result(alias)
    return alias


def spoiled(tensor: Tensor, where: Array, garbage: float) -> Tensor:
    """With garbage at these elements, and in every derivative that passes through them."""
    if not tensor.dtype.can_require_grad:
        return with_values(tensor, np.where(where, np.nan_to_num(garbage), tensor.array))
    factor = constant(np.where(where, garbage, 1).astype(tensor.dtype.numpy))
    return with_values(tensor * factor, np.where(where, garbage, tensor.array))


def with_nan_slopes(tensor: Any, where: Any) -> Any:
    """The same values. At these elements each derivative is NaN, even that of a constant one."""
    if not is_tracked(tensor):
        return tensor
    factor = constant(np.where(where, np.nan, 0).astype(tensor.dtype.numpy))
    return tensor + with_values(tensor.sin() * factor, 0)


def with_nan_curvature(
    result: Tensor, operand: Tensor, *, by_operand: Any = False, by_cotangent: Any = False
) -> Tensor:
    """The operand's gradient is right. At these elements, its own derivative is NaN."""

    def nans(where: Any, like: Tensor) -> tuple[Tensor, Backward]:
        values = np.where(where, np.nan, np.zeros(like.shape)).astype(like.dtype.numpy)
        return like, lambda _: constant(values)

    def backward(grad: Tensor) -> Tensor:
        zeros = constant(np.zeros(operand.shape, operand.dtype.numpy))
        return with_gradients(zeros, nans(by_operand, operand), nans(by_cotangent, grad))

    return with_gradients(result, (operand, backward))


def gradient_spoiled(result: Any, garbage: float) -> Any:
    """Garbage reaches every derivative that passes through the result, and not its values."""
    if isinstance(result, tuple):
        return tuple(gradient_spoiled(each, garbage) for each in result)
    return with_values(result * garbage, result) if is_recorded(result) else result


def with_a_spoiled_gradient(call: Call) -> Any:
    """On both sides of the step, whose own formula may mask what passes through it."""
    tracked = {name: each for name, each in call.arguments.items() if is_tracked(each)}
    operands = {name: gradient_spoiled(each, call.garbage) for name, each in tracked.items()}
    return gradient_spoiled(call.run(**operands), call.garbage)


def with_a_spoiled_result(call: Call) -> Tensor:
    return spoiled(call.run(), np.asarray(True), call.garbage)


def packed(tensor: Tensor) -> Geometry:
    """Where a kernel that ignores strides takes the elements to be."""
    return contiguous(tuple(tensor.shape))._replace(offset=tensor.geometry.offset)


def read_at(tensor: Tensor, geometry: Geometry, garbage: float = math.nan) -> Array:
    """What the tensor's memory holds at these places, as floats."""
    cells = wide(tensor.storage.data)
    return np.asarray(np.append(cells, garbage)[np.minimum(positions(geometry), cells.size)])
