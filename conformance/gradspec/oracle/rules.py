"""From the rules that applied to a program: which to blame, and which allow a refusal where."""

from __future__ import annotations

from gradspec.model.answer import Blame
from gradspec.model.facts import OF_HIGHER_ORDER, SHOWN_BY, Phase, Stage
from gradspec.model.modes import Mode
from gradspec.model.program import Program
from gradspec.oracle.audit import SAVED_AND_DETACHED, Audit

# A wrong gradient is blamed on the first of these that applied.
_MOST_SPECIFIC_FIRST = (
    "SAVE-1", "VIEW-7", "INPL-9", "INPL-14", "VIEW-4", "VIEW-3", "INPL-5", "INPL-6", "INPL-3",
    "INPL-4", "VIEW-16",
)  # fmt: skip
_OF_MODES = {Mode.VMAP: "MODE-3", Mode.CHECKPOINT: "MODE-4", Mode.SECOND_CALL: "MODE-8"}
# Forward mode saves nothing, and has formulas of its own.
_FORWARD_MODE = (Stage(Phase.TANGENTS), Stage(Phase.FORWARD_OVER_FORWARD))
_BACKWARD = tuple(each for each in map(Stage, SHOWN_BY) if each not in _FORWARD_MODE)


def blame(program: Program, audit: Audit) -> Blame:
    applied, through_a_view = audit.events | audit.waived, "VIEW-4" in audit.events
    targets = tuple(dict.fromkeys(name for step in program.body for name in step.targets))
    targets_are_read = through_a_view or not set(targets).isdisjoint(program.outputs)
    gradient = next((rule for rule in _MOST_SPECIFIC_FIRST if rule in applied), "OP-3")
    if program.way.mode is Mode.JVP and targets:
        gradient = "FWD-2"
    elif program.way.mode.is_forward:
        gradient = "FWD-1"
    return Blame(
        gradient=_OF_MODES.get(program.way.mode) or gradient,
        requires_grad="VIEW-5" if through_a_view else "FLAG-1",
        computed=targets if targets_are_read else program.outputs,
        out_steps=tuple(at for at, step in enumerate(program.steps) if "out" in step.kwargs),
    )


def first_write(program: Program) -> int | None:
    return next((at for at, step in enumerate(program.steps) if step.targets), None)


def allowed_refusals(program: Program, audit: Audit) -> dict[str, tuple[Stage, ...]]:
    if not (rules := audit.waived | (audit.events & {SAVED_AND_DETACHED})):
        return {}
    forward, backward, write = program.stages, _BACKWARD, first_write(program)
    after_a_write = () if write is None else (*forward[write:], *backward)
    stages = {
        "SAVE-1": after_a_write,
        "VIEW-7": after_a_write and (*after_a_write, *_FORWARD_MODE),
        SAVED_AND_DETACHED: backward,
        "ERR-1": (*backward, *_FORWARD_MODE),
        "ERR-2": forward,
        "CPLX-6": (*forward, *backward, *_FORWARD_MODE),
        "ERR-3": tuple(map(Stage, OF_HIGHER_ORDER)),
        "ERR-6": (*backward, *_FORWARD_MODE),
    }
    return {rule: stages[rule] for rule in sorted(rules)}
