"""Where random numbers come from. They are repeatable, but not the ones that PyTorch draws."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


class Generator:
    def __init__(self, device: str = "cpu") -> None:
        self.numbers = np.random.default_rng()

    def manual_seed(self, seed: int) -> Generator:
        self.numbers = np.random.default_rng(seed)
        return self


_default = Generator()
manual_seed = _default.manual_seed


def numbers(generator: Generator | None = None) -> np.random.Generator:
    return (generator or _default).numbers


@contextmanager
def replaying(earlier: np.random.Generator) -> Iterator[None]:
    """Draws from a copy of `earlier`, and afterwards goes on as if nothing had been drawn."""
    present, _default.numbers = _default.numbers, copy.deepcopy(earlier)
    try:
        yield
    finally:
        _default.numbers = present
