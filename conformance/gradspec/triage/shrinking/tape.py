"""What a program's tensors hold at each step, so that parts of it can stand alone."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gradspec.cases.builder import Builder, Refused
from gradspec.cases.values.layouts import LaidOut, laid_out_as
from gradspec.model.arrays import Array
from gradspec.model.dataflow import written
from gradspec.model.program import Form, Program, Ref, Step
from gradspec.oracle.audit import auditing
from gradspec.triage.shrinking.editing import pruned, with_input, without
from refgrad.complex_numbers import CONJUGATE, NEGATIVE, flipped
from refgrad.dtypes import DType
from refgrad.geometry import Geometry, positions
from refgrad.tensors import Storage, Tensor

_SETTING = {CONJUGATE: "conj", NEGATIVE: "_neg_view"}


@dataclass(frozen=True)
class Snapshot:
    data: Array
    # Not that of `data` after `view(dtype)`, nor for the parts of complex numbers.
    dtype: DType
    geometry: Geometry
    tracked: bool
    bits: int

    @property
    def _cells(self) -> Array:
        return np.ndarray(self.data.nbytes // self.dtype.itemsize, self.dtype.numpy, self.data)

    @property
    def values(self) -> Array:
        return np.asarray(flipped(self._cells[positions(self.geometry)], self.bits))

    def laid_out(self, *, dense: bool = False) -> LaidOut:
        """An input is one view of a buffer, so it keeps a lazy bit only if it is contiguous."""
        if dense:
            return LaidOut(self.values)
        memory = laid_out_as(self.geometry, self._cells)
        if self.bits in _SETTING and not memory.op:
            return LaidOut(memory.buffer, _SETTING[self.bits])
        return memory._replace(buffer=np.asarray(flipped(memory.buffer, self.bits)))


class Tape:
    def __init__(self, program: Program) -> None:
        self.program = program
        # By position in the body: the operands before the step, and what it made or wrote.
        self.before: list[dict[str, Snapshot]] = []
        self.made: list[dict[str, Snapshot]] = []
        self._copies: dict[Storage, Array] = {}
        builder = Builder.at_start_of(program)
        with auditing(builder.audit), contextlib.suppress(Refused):
            self.inputs = {name: self._snapshot(builder[name]) for name in program.inputs}
            for step in program.body:
                self.before.append({name: self._snapshot(builder[name]) for name in step.operands})
                self.made.append({})
                builder.do(step)
                changed = step.results + step.targets
                self.made[-1] = {name: self._snapshot(builder[name]) for name in changed}
        self._copies.clear()

    def _snapshot(self, tensor: Tensor) -> Snapshot:
        """Snapshots of a memory share one copy of it for as long as it holds the same bytes."""
        cells, copy = tensor.storage.data, self._copies.get(tensor.storage)
        if copy is None or not np.array_equal(copy.view(np.uint8), cells.view(np.uint8)):
            copy = self._copies[tensor.storage] = cells.copy()
        return Snapshot(copy, tensor.dtype, tensor.geometry, tensor.requires_grad, tensor.bits)

    def units(self) -> Iterator[range]:
        """The positions of each step, or of each run of inseparable steps."""
        body = self.program.body
        for is_inseparable, run in itertools.groupby(
            range(len(self.before)), lambda at: body[at].is_inseparable
        ):
            positions = list(run)
            whole = range(positions[0], positions[-1] + 1)
            yield from [whole] if is_inseparable else (range(at, at + 1) for at in whole)

    def alone(self, unit: range) -> Program:
        """Just these steps, on inputs with the values and strides that their operands had."""
        original, steps = self.program, self.program.body[unit.start : unit.stop]
        seeding = tuple(step for step in original.setup if not step.operands)
        program = replace(original, buffers={}, setup=seeding, inputs=(), tracked=(), after=())
        written = dict.fromkeys(name for step in steps for name in step.targets)
        made = [name for step in steps for name in step.results]
        copying: list[Step] = []
        given = {name: each for at in reversed(unit) for name, each in self.before[at].items()}
        for name, snapshot in given.items():
            if name in made:
                continue
            laid_out = snapshot.laid_out()
            if name not in written:
                program = with_input(program, name, laid_out, tracked=snapshot.tracked)
                continue
            # A leaf cannot be written, so the write goes to a copy.
            source, base = f"{name}_before", f"{name}_base" if laid_out.op else name
            program = with_input(
                program, source, LaidOut(laid_out.buffer), tracked=snapshot.tracked
            )
            copying.append(Step("clone", Form.METHOD, (Ref(source),), result=base))
            copying += filter(None, [laid_out.view(base, name)])
            written[base] = None
        if steps[0].is_inseparable:
            outputs = [name for name in made if name in original.outputs]
            outputs += [name for name in written if name not in made]
        else:
            outputs = [*made, *written]
        return replace(program, body=(*copying, *steps), outputs=tuple(outputs))

    def up_to(self, stop: int) -> Program:
        """The first steps, returning what the others go on to use."""
        program = self.program
        body = program.body[:stop]
        later = {name for step in program.body[stop:] + program.after for name in step.operands}
        needed = later.union(program.outputs)
        known = [name for step in body for name in step.results + step.targets]
        outputs = tuple(dict.fromkeys(name for name in known if name in needed))
        return pruned(replace(program, body=body, outputs=outputs, after=()))

    def cut(
        self, units: Sequence[range], *, dense: bool = False, as_copies: bool = False
    ) -> Program:
        """Replaces steps by inputs that hold what they computed or wrote.

        `as_copies` is for the modes in which no later step may write to an input.
        """
        program, body, dropped = self.program, list(self.program.body), []
        for at in itertools.chain(*units):
            step = body[at]
            if step.is_inseparable or not self.made[at] or len(step.targets) > 1:
                dropped.append(at)
            elif step.targets:
                (target,), source = step.targets, f"{step.targets[0]}_{at}"
                new = self.made[at][target]
                tracked = new.tracked and not step.no_grad
                program = with_input(program, source, LaidOut(new.values), tracked=tracked)
                body[at] = Step(
                    "copy_", Form.INPLACE, (Ref(target), Ref(source)), no_grad=step.no_grad
                )
            elif as_copies and len(step.results) == 1 and step.results[0] in written(program):
                (name,), source = step.results, f"{step.results[0]}_{at}"
                new = self.made[at][name]
                program = with_input(program, source, new.laid_out(dense=True), tracked=new.tracked)
                body[at] = Step("clone", Form.METHOD, (Ref(source),), result=name)
            else:
                dropped.append(at)
                for name, new in self.made[at].items():
                    program = with_input(
                        program, name, new.laid_out(dense=dense), tracked=new.tracked
                    )
        return without(replace(program, body=tuple(body)), dropped)
