"""Operators that replace every value. The old values get a gradient of zero (INPL-5, INPL-6)."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import factories
from ..composite import composite
from ..devices import transferred
from ..dtypes import Array
from ..errors import invalid_call
from ..geometry import broadcast_shapes
from ..inplace import is_same_window
from ..kernel import kernel
from ..promotion import of_filled, of_input
from ..registry import Forms
from .elementwise import unchanged, zero


@kernel(
    "fill",
    Forms.INPLACE,
    derivatives={"input": zero, "src": unchanged},
    device=lambda args: transferred(args.src, args.input.device),
    dtype=of_input,
    exact=True,
    checks_overlap=lambda args: not is_same_window(args.input, args.src),
    write_rule="INPL-5",
)
def copy_(input: Array, src: Array, non_blocking: bool = False) -> Any:
    return np.broadcast_to(src, broadcast_shapes(input.shape, src.shape))


@kernel(
    "fill",
    Forms.INPLACE,
    derivatives={"input": zero, "value": unchanged},
    device=lambda args: transferred(args.value, args.input.device),
    dtype=lambda args: of_filled(args) if isinstance(args.value, complex) else of_input(args),
    exact=True,
    checks_overlap=lambda args: False,
    write_rule="INPL-6",
)
def fill_(input: Array, value: Array) -> Any:
    if value.ndim:
        raise invalid_call(f"fill_ takes a number or a 0-d tensor, not one of rank {value.ndim}")
    return np.full(input.shape, value)


@kernel(
    "fill",
    Forms.INPLACE,
    derivatives={"input": zero},
    checks_overlap=lambda args: False,
    write_rule="INPL-6",
)
def zero_(input: Array) -> Any:
    return np.zeros_like(input)


composite("fill", Forms.FUNCTION, order=0, inlined=True)(factories.zeros_like)
