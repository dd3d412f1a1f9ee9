"""What several families of operators share."""

from __future__ import annotations

from typing import Any

from gradspec.backends.adapters.arguments import Operand, Subscript


def along(input: Operand, dim: int, index: Any) -> Subscript:
    """Raises for a dimension that there is not, which only an invalid call names."""
    return Subscript((slice(None),) * range(input.ndim)[dim] + (index,))


def loaded(made: str, **parameters: object) -> str:
    given = ", ".join(f"{name}={each}" for name, each in parameters.items() if each is not None)
    return f"nn.{made}.update(dict({given}))" if given else f"nn.{made}"


def channels_last(function: str, input: Operand, *arguments: Any) -> str:
    given = ", ".join(map(str, [f"mx.moveaxis({input}, 1, -1)", *arguments]))
    return f"mx.moveaxis({function}({given}), -1, 1)"


def class_axis(input: Operand) -> int:
    return min(input.ndim - 1, 1)
