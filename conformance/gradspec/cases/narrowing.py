"""Most cases are in float64. A backend that lacks it gets them in float32, where they fit."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gradspec.cases.case import Built, Candidate
from gradspec.model.arrays import Array
from gradspec.model.program import Constant, Program
from gradspec.oracle.answers import answer_for

# The fixed suite's tiny and huge values are chosen for their dtype, and lie far outside this.
_ORDINARY = (1e-6, 1e6)
NARROWER = {"float64": "float32", "complex128": "complex64"}


def narrowed(candidate: Candidate) -> Candidate:
    return candidate._replace(build=lambda: _narrowed(candidate.build()))


def _narrowed(built: Built | None) -> Built | None:
    """A case that is about float64 itself stays as it is, and so is `unsupported`."""
    if not (built and isinstance(built.subject, Program) and _fits_float32(built.subject)):
        return built
    program = built.subject.with_arrays(_array).with_steps(lambda s: s.with_arguments(_argument))
    program = replace(program, has_arbitrary_values=True)
    return Built(program, partial(answer_for, program))


def _fits_float32(program: Program) -> bool:
    given = {each.dtype.name for each in program.buffers.values()}
    if given.isdisjoint(NARROWER) or any(re.search("float(16|32)|complex64", e) for e in given):
        return False
    sizes = np.abs(np.concatenate([each.ravel() for each in program.buffers.values()])).astype(
        float
    )
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return bool(np.all(sizes == sizes.clip(*_ORDINARY)))


def _array(values: Array) -> Array:
    return values.astype(NARROWER.get(values.dtype.name, values.dtype), copy=False)


def _argument(argument: Any) -> Any:
    is_wide = isinstance(argument, Constant) and argument.name in NARROWER
    return Constant(NARROWER[argument.name]) if is_wide else argument
