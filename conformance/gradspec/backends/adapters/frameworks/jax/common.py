"""What several families of operators share."""

from __future__ import annotations

from gradspec.backends.adapters.arguments import Operand


def has_no_axis(input: Operand) -> bool:
    """PyTorch indexes a 0-d tensor as if it had one dimension. JAX does not."""
    return input.ndim == 0


def per_channel(values: Operand, trailing: int) -> str:
    """So that it broadcasts over the dimensions that follow the channels."""
    return f"{values}[:{', None' * trailing}]" if trailing > 0 else str(values)
