"""Finite differences, for `gradcheck` and for the suite. They use no derivative code."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

# By order: the larger step, and the relative error that differences at that size can have.
STEP = {1: 2.0**-18, 2: 2.0**-14, 3: 2.0**-10}
ACCURACY = {1: 1e-7, 2: 1e-5, 3: 1e-4}


def central(function: Callable[[float], Any], step: float) -> Any:
    return (function(step) - function(-step)) / (2 * step)


class Estimate(NamedTuple):
    value: Any
    # False if two step sizes disagree, as they do next to a kink.
    is_conclusive: bool


def settle(
    difference: Callable[[float], Any], step: float, tolerance: Callable[[Any], Any]
) -> Estimate:
    """Takes a difference at two steps. `tolerance` says, for a value, how near they must be."""

    def agree(coarse: Any, fine: Any) -> bool:
        return bool(np.all((np.abs(coarse - fine) <= tolerance(fine)) & np.isfinite(fine)))

    coarse, fine = difference(step), difference(step / 2)
    if not agree(coarse, fine):  # Richardson's extrapolation removes the error of a sharp curve.
        coarse, fine = (4 * fine - coarse) / 3, (4 * difference(step / 4) - fine) / 3
    return Estimate(fine, agree(coarse, fine))
