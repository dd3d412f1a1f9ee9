"""What several families of operators share."""

from __future__ import annotations

from typing import Any

from gradspec.backends.adapters.arguments import Operand

OUT_OF_RANGE = "an index that is out of range reads as 0 and writes nothing"


def if_small(input: Operand, limit: int, code: str) -> str | None:
    """Beyond `limit` elements the emulator takes minutes, and a timeout would count as a crash."""
    return code if input.values.size <= limit else None


def along(input: Operand, dim: int, index: object) -> str | None:
    if not -input.ndim <= dim < input.ndim:
        return None
    return f"{input}[{':, ' * (dim % input.ndim)}{index}]"


def moved(ndim: int, source: Any, destination: Any) -> tuple[int, ...]:
    if ndim == 0:
        return ()
    sources, destinations = (
        [range(ndim)[dim] for dim in ([dims] if isinstance(dims, int) else dims)]
        for dims in (source, destination)
    )
    order = [dim for dim in range(ndim) if dim not in sources]
    for place, dim in sorted(zip(destinations, sources, strict=True)):
        order.insert(place, dim)
    return tuple(order)


def is_beyond(index: Operand, size: int) -> bool:
    return bool(((index.values < 0) | (index.values >= size)).any())
