"""Ways to change a result or a first gradient that leave its own derivatives in place."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..planting import Call, amend_gradient, overwrite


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
