"""Ways to change a result or a first gradient that leave its own derivatives in place."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .planting import Call, amend_gradient, overwrite


def overwrite_where(tensor: Tensor, spoiled: Tensor, values: Tensor | float) -> None:
    """Changes the chosen elements of a tensor, but not its history or version."""
    if spoiled.any():
        overwrite(tensor, torch.where(spoiled, values, tensor.detach()))


def unrecorded(call: Call, /, **replaced: Any) -> Any:
    """What the kernel gives for other arguments, without a history."""
    with torch.no_grad():
        return call.real(**replaced)


def misstate_gradient(
    result: Tensor, edge: int, change: Callable[[Tensor, Tensor], Tensor]
) -> None:
    """Like `amend_gradient`, but the wrong gradient has the history of the right one."""

    def misstated(right: Tensor, cotangent: Tensor) -> Tensor:
        wrong = right.clone()
        overwrite(wrong, change(right.detach(), cotangent.detach()))
        return wrong

    amend_gradient(result, edge, misstated)


def misstate_operand_gradient(operand: Tensor, change: Callable[[Tensor], Tensor]) -> Tensor:
    """A stand-in for an operand that passes on `change(right_gradient)`.

    It serves operators that are many nodes, or that write to a view. Being a view itself, it
    shares the operand's version counter.
    """
    if not (operand.requires_grad and torch.is_grad_enabled()):
        return operand
    stand_in = operand.view_as(operand)
    misstate_gradient(stand_in, 0, lambda right, _: change(right))
    return stand_in


def misstate_own_gradient(result: Tensor, change: Callable[[Tensor, Tensor], Tensor]) -> None:
    """Like `misstate_gradient` for the first operand, which may be a view written in place."""
    base = result._base
    if base is None:
        misstate_gradient(result, 0, change)
        return
    # The write is then recorded on the base, whose gradient holds that of the view.
    layout = base.shape, base.stride()
    window = result.shape, result.stride(), result.storage_offset() - base.storage_offset()

    def within_base(right: Tensor, cotangent: Tensor) -> Tensor:
        wrong, seed = (each.new_empty_strided(*layout).copy_(each) for each in (right, cotangent))
        part = wrong.as_strided(*window)
        part.copy_(change(part.clone(), seed.as_strided(*window)))
        return wrong

    misstate_gradient(base, 0, within_base)


def run_with_gradient_error(call: Call, name: str, error: Callable[[Tensor], Tensor]) -> Tensor:
    """Runs an operator of many nodes, adding `error(cotangent)` to one operand's gradient."""
    operand = getattr(call, name)
    if not (operand.requires_grad and torch.is_grad_enabled()):
        return call.real()
    stand_in = operand.view_as(operand)
    result = call.real(**{name: stand_in})
    # Empty in a second pass that reaches the operand without going through the result.
    arrived: list[Tensor] = []
    result.grad_fn.register_prehook(
        lambda seeds: arrived.extend(each.detach() for each in seeds if each is not None)
    )
    misstate_gradient(
        stand_in, 0, lambda right, _: right + error(arrived.pop()) if arrived else right
    )
    return result
