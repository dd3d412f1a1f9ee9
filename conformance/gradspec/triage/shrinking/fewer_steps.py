"""Candidates with fewer steps, outputs or inputs than a program has."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gradspec.model.program import Form, Program, Ref, Step
from gradspec.triage.shrinking.editing import pruned, renamed, with_input, with_step, without
from gradspec.triage.shrinking.tape import Tape


def candidates(program: Program) -> Iterator[Program]:
    tape = Tape(program)
    units = list(tape.units())
    yield from _fewer_outputs(program)
    if len(units) > 3:  # Long jumps first.
        yield from (tape.up_to(unit.stop) for unit in units[len(units) // 2 :: -len(units) // 2])
        yield without(program, range(units[len(units) // 2].start, len(program.body)))
    for unit in reversed(units):
        yield without(program, unit)
    for unit in reversed(units):
        if not program.body[unit.start].is_inseparable:
            yield from _bypasses(tape, unit)
    yield from map(tape.alone, units)
    yield from _plainer_inputs(tape)


def _fewer_outputs(program: Program) -> Iterator[Program]:
    for position in range(len(program.after)):
        yield pruned(
            replace(program, after=program.after[:position] + program.after[position + 1 :])
        )
    for name in program.outputs:
        yield without(replace(program, outputs=(name,)), ())
    for name in program.outputs:
        others = tuple(each for each in program.outputs if each != name)
        yield without(replace(program, outputs=others), ())


def _bypasses(tape: Tape, unit: range) -> Iterator[Program]:
    program = tape.program
    step = program.body[unit.start]
    if len(step.results) == 1:
        for operand in step.operands:
            rest = replace(program, body=program.body[: unit.start] + program.body[unit.stop :])
            yield pruned(renamed(rest, {step.results[0]: operand}))
    if not step.results:
        return
    for dense in (True, False):
        yield tape.cut([unit], dense=dense)
    # Where the result is written to, it has to be a copy of the new input.
    if len(step.results) == 1 and (made := tape.made[unit.start].get(step.results[0])):
        source = f"{step.results[0]}_before"
        given = with_input(program, source, made.laid_out(dense=True), tracked=made.tracked)
        copy = Step("clone", Form.METHOD, (Ref(source),), result=step.results[0])
        yield pruned(with_step(given, unit.start, copy))
    yield without(replace(program, outputs=step.results), ())


def _plainer_inputs(tape: Tape) -> Iterator[Program]:
    program = tape.program
    if not any(step.is_inseparable for step in program.body):  # Only those draw random numbers.
        yield replace(program, setup=tuple(step for step in program.setup if step.operands))
    for name, snapshot in tape.inputs.items():
        yield pruned(
            with_input(program, name, snapshot.laid_out(dense=True), tracked=snapshot.tracked)
        )
