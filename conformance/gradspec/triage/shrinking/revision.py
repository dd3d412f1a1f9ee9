"""Turns an edited program into one that can be judged, if the edit has left it a meaning."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace

import numpy as np

from gradspec.cases.builder import Builder, Refused
from gradspec.cases.modes import has_meaning
from gradspec.cases.search.strides import open_results, reads_strides
from gradspec.model.arrays import Array, is_complex
from gradspec.model.modes import STILL, Mode
from gradspec.model.program import Program
from gradspec.oracle.audit import auditing


@dataclass(frozen=True)
class Revision:
    program: Program
    # What makes a failure harder to believe. Shrinking must bring in none of these.
    doubts: frozenset[str]


def revised(edited: Program) -> Revision | None:
    """Runs the program on the reference, and fits its cotangents and directions to the result."""
    try:
        builder = Builder.at_start_of(edited)
        with auditing(builder.audit) as audit, warnings.catch_warnings():
            warnings.simplefilter("error")  # As when an `out=` no longer fits.
            doubts = _run(builder, edited)
            program = builder.finish(() if "refused" in doubts else edited.outputs)
    except MemoryError:
        raise
    except Exception:  # An edit can make any nonsense of a call.
        return None
    if audit.undefined:
        return None
    doubts |= {"tied"} if audit.tied else set()
    way = edited.way
    if audit.kinked and way.mode in (Mode.JVP_VJP, Mode.THIRD):
        way = way._replace(variant=STILL)
    directions = program.directions if edited.directions else {}
    program = replace(program, way=way).with_vectors(
        {
            name: _carried(edited.cotangents.get(name), fresh, may_expand=True)
            for name, fresh in program.cotangents.items()
        },
        {name: _carried(edited.directions.get(name), fresh) for name, fresh in directions.items()},
    )
    program = replace(
        program,
        has_arbitrary_values=edited.has_arbitrary_values,
        is_large=edited.is_large,
        has_wide_steps=edited.has_wide_steps,
        symmetric=tuple(name for name in edited.symmetric if name in program.inputs),
    )
    if way.mode is Mode.SECOND_CALL and not has_meaning(program):  # A size may be gone, say.
        program = program.in_way(way._replace(variant="no_grad"))
    return Revision(program, frozenset(doubts)) if has_meaning(program) else None


def _run(builder: Builder, program: Program) -> set[str]:
    doubts: set[str] = set()
    unspecified: set[str] = set()
    tensors = builder.scope.tensors
    try:
        for step in program.body:
            if reads_strides(step) and step.operands[0] in unspecified:
                doubts.add("unspecified strides")
            builder.do(step)
            unspecified |= open_results(step, tensors, unspecified)
        for step in program.after:
            builder.afterwards(step)
    except Refused:
        doubts.add("refused")
    if not all(np.isfinite(each.array).all() for each in tensors.values()):
        doubts.add("not finite")
    return doubts


def _carried(old: Array | None, fresh: Array, *, may_expand: bool = False) -> Array:
    """The old weights where they still fit, cropped if need be, which keeps their structure."""
    if old is not None and old.ndim in (fresh.ndim, 0 if may_expand else None):
        old = old if is_complex(fresh) else np.asarray(old.real)
        cropped = np.asarray(old[tuple(map(slice, fresh.shape[: old.ndim]))], fresh.dtype)
        if cropped.shape in (fresh.shape, ()):
            return cropped
    return fresh
