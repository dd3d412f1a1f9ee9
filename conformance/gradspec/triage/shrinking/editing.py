"""Edits of a program as plain data. `revision` says whether the outcome has a meaning."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from gradspec.cases.values.layouts import LaidOut
from gradspec.model.program import Program, Step, detaching


def with_input(program: Program, name: str, laid_out: LaidOut, *, tracked: bool) -> Program:
    """Adds an input, or replaces the one of this name."""
    setup = [step for step in program.setup if step.result != name]
    if view := laid_out.view(name, name):
        setup += [view, *[detaching(name)] * tracked]
    return replace(
        program,
        buffers={**program.buffers, name: laid_out.buffer},
        setup=tuple(setup),
        inputs=tuple(dict.fromkeys([*program.inputs, name])),
        tracked=tuple(dict.fromkeys([*program.tracked, *[name] * tracked])),
    )


def with_step(program: Program, position: int, step: Step) -> Program:
    return replace(program, body=(*program.body[:position], step, *program.body[position + 1 :]))


def without(program: Program, positions: Collection[int]) -> Program:
    """Drops steps of the body, and all that cannot run without them."""
    defined, body = set(program.inputs), []
    for position, step in enumerate(program.body):
        if position not in positions and defined.issuperset(step.operands):
            defined.update(step.results)
            body.append(step)
    outputs = tuple(name for name in program.outputs if name in defined)
    if not outputs and body and not body[-1].is_inseparable:
        outputs = body[-1].results + body[-1].targets
    after = tuple(
        step for step in program.after if set(step.operands) <= {*outputs, *program.inputs}
    )
    return pruned(replace(program, body=tuple(body), outputs=outputs, after=after))


def pruned(program: Program) -> Program:
    """Without the results and the inputs that nothing uses. Inputs that alias each other stay."""
    needed = {*program.outputs, *(name for step in program.after for name in step.operands)}
    body: list[Step] = []
    for step in reversed(program.body):
        is_ending = not (body or program.outputs)  # The step that raises.
        if not step.results or is_ending or needed.intersection(step.results):
            needed.update(step.operands)
            body.insert(0, step)
    for step in reversed(program.setup):
        sharers = {each.result for each in program.setup if each.operands == step.operands}
        is_shared = len(sharers | (set(step.operands) & set(program.inputs))) > 1
        if is_shared or needed.intersection(step.results):
            needed.update(step.results + step.operands)
    return replace(
        program,
        buffers={name: each for name, each in program.buffers.items() if name in needed},
        setup=tuple(step for step in program.setup if needed.issuperset(step.results)),
        inputs=tuple(name for name in program.inputs if name in needed),
        tracked=tuple(name for name in program.tracked if name in needed),
        body=tuple(body),
    )


def renamed(program: Program, new_names: Mapping[str, str]) -> Program:
    return program.renamed(lambda name: new_names.get(name, name))
