"""Fills with random numbers. Like any fill, they give the old values no gradient (INPL-6)."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ..dtypes import Array, of_array
from ..errors import require
from ..factories import drawn
from ..kernel import kernel
from ..promotion import only_floating
from ..randomness import Generator, numbers
from ..registry import Forms, also_named
from .elementwise import zero

_TRAITS: dict[str, Any] = {"exact": True, "write_rule": "INPL-6"}
continuous = kernel(
    "random", Forms.INPLACE, derivatives={"input": zero}, dtype=only_floating, **_TRAITS
)


@continuous
def uniform_(
    input: Array, from_: float = 0, to: float = 1, *, generator: Generator | None = None
) -> Any:
    require(from_ <= to, f"the range from {from_} to {to} is empty")
    return drawn(partial(numbers(generator).uniform, from_, to), input.shape, of_array(input))


also_named("uniform_", **{"from": "from_"})


@continuous
def normal_(
    input: Array, mean: float = 0, std: float = 1, *, generator: Generator | None = None
) -> Any:
    require(std >= 0, f"std cannot be {std}")
    scale = 0.5**0.5 if np.iscomplexobj(input) else 1  # The parts share the variance.
    return drawn(
        partial(numbers(generator).normal, mean, std * scale), input.shape, of_array(input)
    )


@continuous
def log_normal_(
    input: Array, mean: float = 1, std: float = 2, *, generator: Generator | None = None
) -> Any:
    require(std > 0, f"std cannot be {std}")
    return numbers(generator).lognormal(mean, std, input.shape)


@continuous
def exponential_(input: Array, lambd: float = 1, *, generator: Generator | None = None) -> Any:
    require(lambd > 0, f"lambd cannot be {lambd}")
    return numbers(generator).exponential(1 / lambd, input.shape)


@kernel("random", Forms.INPLACE, derivatives={"input": zero}, **_TRAITS)
def geometric_(input: Array, p: float, *, generator: Generator | None = None) -> Any:
    require(0 < p < 1, f"p cannot be {p}")
    return numbers(generator).geometric(p, input.shape)
