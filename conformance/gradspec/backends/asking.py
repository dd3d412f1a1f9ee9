"""Which of a program's derivatives a backend is asked for. Adapters and reproductions share it."""

from __future__ import annotations

from dataclasses import replace

from gradreport.results import Backend
from gradspec.backends.pytorch.transforms import source_of
from gradspec.model.derivatives import first_order, forward_mode
from gradspec.model.program import Program


def asked_of(backend: Backend, program: Program) -> Program:
    derivatives, abilities = program.derivatives, backend.abilities
    once = abilities.once_differentiable if abilities else []
    if backend.name == "forward":
        derivatives = forward_mode(derivatives)
    elif (abilities and abilities.order == 1) or (once and not set(once).isdisjoint(program.ops)):
        derivatives = first_order(derivatives)
    if source_of(backend.name):  # A transform may leave an output without history.
        derivatives = tuple(replace(each, skips_constants=True) for each in derivatives)
    return (
        program if derivatives is program.derivatives else replace(program, derivatives=derivatives)
    )
