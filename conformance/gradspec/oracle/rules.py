"""From the rules that applied to a program: which to blame, and which allow a refusal where."""

from __future__ import annotations

from gradspec.model.answer import Blame
from gradspec.model.facts import OF_SECOND_ORDER, SHOWN_BY, Stage
from gradspec.model.program import Program
from gradspec.oracle.audit import Audit

# A wrong gradient is blamed on the first of these that applied.
_MOST_SPECIFIC_FIRST = (
    "SAVE-1", "VIEW-7", "INPL-9", "INPL-14", "VIEW-4", "VIEW-3", "INPL-5", "INPL-6", "INPL-3",
    "INPL-4", "VIEW-16",
)  # fmt: skip


def blame(program: Program, audit: Audit) -> Blame:
    applied, through_a_view = audit.events | audit.waived, "VIEW-4" in audit.events
    targets = tuple(dict.fromkeys(name for step in program.body for name in step.targets))
    targets_are_read = through_a_view or not set(targets).isdisjoint(program.outputs)
    return Blame(
        gradient=next((rule for rule in _MOST_SPECIFIC_FIRST if rule in applied), "OP-3"),
        requires_grad="VIEW-5" if through_a_view else "FLAG-1",
        computed=targets if targets_are_read else program.outputs,
        out_steps=tuple(at for at, step in enumerate(program.steps) if "out" in step.kwargs),
    )


def first_write(program: Program) -> int | None:
    return next((at for at, step in enumerate(program.steps) if step.targets), None)


def allowed_refusals(program: Program, audit: Audit) -> dict[str, tuple[Stage, ...]]:
    if not audit.waived:
        return {}
    forward, backward, write = program.stages, tuple(map(Stage, SHOWN_BY)), first_write(program)
    after_a_write = () if write is None else (*forward[write:], *backward)
    stages = {
        "SAVE-1": after_a_write,
        "VIEW-7": after_a_write,
        "ERR-1": backward,
        "ERR-2": forward,
        "ERR-3": tuple(map(Stage, OF_SECOND_ORDER)),
        "ERR-6": backward,
    }
    return {rule: stages[rule] for rule in sorted(audit.waived)}
