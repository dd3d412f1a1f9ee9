"""Runs the parts of a recording with the same tensors wrapped as in the user's code."""

from __future__ import annotations

from dataclasses import replace

from gradspec.backends.pytorch.surroundings import (
    ProgramOnSubclass,
    Subclass,
    on_subclass,
    with_subclass,
)
from gradspec.model.program import Program
from gradspec.triage.examiner import Examiner


def as_in_the_code(part: Program, recorded: Subclass | None) -> Program:
    """`recorded.only` names every tensor that was of the subclass."""
    if not recorded:
        return part
    given = {*part.buffers, *part.inputs}
    # A write that runs alone gets a copy of its target's old value.
    wrapped = {e for e in given if recorded.wraps(e) or recorded.wraps(e.removesuffix("_before"))}
    for step in reversed(part.setup):
        if wrapped.intersection(step.results):
            wrapped.update(step.operands)
    only = None if wrapped >= part.buffers.keys() else frozenset(wrapped & part.buffers.keys())
    return on_subclass(part, replace(recorded, only=only))


def for_shrinking(program: Program, examiner: Examiner) -> Examiner | None:
    """`None` if only some inputs are wrapped, since shrinking makes new ones and renames all."""
    if not (isinstance(program, ProgramOnSubclass) and (subclass := program.subclass)):
        return examiner
    if subclass.only is not None:
        return None
    return replace(
        examiner,
        backend=with_subclass(examiner.backend, subclass),
        observe=lambda edited: examiner.observe(on_subclass(edited, subclass)),
    )
