"""Which of a program's derivatives a backend is asked for. Adapters and reproductions share it."""

from __future__ import annotations

from dataclasses import replace

from gradreport.results import Backend
from gradspec.backends.pytorch.transforms import compiler_of, source_of
from gradspec.model.derivatives import first_order
from gradspec.model.facts import Phase
from gradspec.model.program import Program


def asked_of(backend: Backend, program: Program) -> Program:
    derivatives, abilities = program.derivatives, backend.abilities
    once = abilities.once_differentiable if abilities else []
    if (abilities and abilities.order == 1) or (once and not set(once).isdisjoint(program.ops)):
        derivatives = first_order(derivatives)
    if source_of(backend.name):
        compiler = compiler_of(backend.name)
        derivatives = tuple(
            replace(
                each,
                skips_constants=True,  # A transform may leave an output without history.
                # Dynamo traces through `torch.func`, but cannot be called from inside it.
                function="program"
                if compiler and each.phase is not Phase.TANGENTS
                else "transformed",
                compiler=compiler,
            )
            for each in derivatives
            if not (compiler and each.phase is Phase.BATCHED_BACKWARD)
        )
    return (
        program if derivatives is program.derivatives else replace(program, derivatives=derivatives)
    )
