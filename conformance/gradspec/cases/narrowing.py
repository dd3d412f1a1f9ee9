"""Most cases are in float64. A backend that lacks it gets them in float32, where they fit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from refgrad.dtypes import Array

from ..program import Constant, Program, Step
from .case import Case

# The fixed suite's tiny and huge values are chosen for their dtype, and lie far outside this.
_ORDINARY = (1e-6, 1e6)


def narrowed(case: Case) -> Case:
    """A case that is about float64 itself stays as it is, and so is `unsupported`."""
    program = case.subject
    if not isinstance(program, Program) or not _fits_float32(program):
        return case
    program = replace(
        program,
        buffers=_arrays(program.buffers),
        cotangents=_arrays(program.cotangents),
        directions=_arrays(program.directions),
        setup=_steps(program.setup),
        body=_steps(program.body),
        after=_steps(program.after),
        has_arbitrary_values=True,
    )
    return replace(case, subject=program)


def _fits_float32(program: Program) -> bool:
    given = {each.dtype.name for each in program.buffers.values()}
    if {name for name in given if "float" in name} != {"float64"}:
        return False
    sizes = np.abs(np.concatenate([each.ravel() for each in program.buffers.values()]), dtype=float)
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return bool(np.all(sizes == sizes.clip(*_ORDINARY)))


def _arrays(arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {
        name: each.astype(np.float32) if each.dtype == np.float64 else each
        for name, each in arrays.items()
    }


def _steps(steps: tuple[Step, ...]) -> tuple[Step, ...]:
    def narrow(argument: Any) -> Any:
        return Constant("float32") if argument == Constant("float64") else argument

    return tuple(step.with_arguments(narrow) for step in steps)
