"""The code for the body as a function: under a checkpoint, and after an earlier call."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from gradspec.model.derivatives import tuple_of
from gradspec.model.modes import DYNAMIC, REENTRANT, SIZES, Mode
from gradspec.model.program import Program, indented

_OTHER_VALUES = "t.detach() * 0.75 if t.is_floating_point() or t.is_complex() else t.clone()"
_OTHER_STRIDES = "t.mT.contiguous().mT if t.dim() > 1 else torch.stack([t, t], -1)[..., 0]"


def body_of(program: Program) -> list[str]:
    steps = [step.lines() for step in program.body]
    if program.way.mode is not Mode.CHECKPOINT:
        return [*itertools.chain(*steps)]
    # What tests random numbers stays outside. Inside, it would be recomputed with them.
    draws = (at for at, step in enumerate(program.body, 1) if step.is_random)
    end = next(draws, len(steps)) if program.body[0].is_inseparable else len(steps)
    needed = {*program.returned, *(name for step in program.body[end:] for name in step.operands)}
    made = dict.fromkeys(name for step in program.body[:end] for name in step.results)
    results, inputs = tuple_of([each for each in made if each in needed]), ", ".join(program.inputs)
    kind = f"use_reentrant={program.way.variant == REENTRANT}"
    return [
        f"def region({inputs}):",
        *indented([*itertools.chain(*steps[:end]), f"return {results}"]),
        f"{results} = torch.utils.checkpoint.checkpoint(region, {inputs}, {kind})",
        *itertools.chain(*steps[end:]),
    ]


def function_of(program: Program) -> list[str]:
    """Defines `program`, and what it needs."""
    body = [*body_of(program), f"return {tuple_of(program.returned)}"]
    return [*program.definitions, f"def program({', '.join(program.inputs)}):", *indented(body)]


def earlier_variants(program: Program) -> Iterator[str]:
    """The ways in which an earlier call can differ. It has other values in all of them."""
    yield from ("strides", "requires_grad", "no_grad")
    dense = [(at, program.buffers.get(name)) for at, name in enumerate(program.inputs)]
    for (first, one), (second, other) in itertools.combinations(dense, 2):
        if one is not None and other is not None and one.shape == other.shape:
            yield from [f"aliasing {first} {second}"] * (one.dtype == other.dtype)
    for size in sorted({size for each in program.buffers.values() for size in each.shape} - {0}):
        yield from (f"{SIZES} {size}", f"{DYNAMIC} {size}")


def earlier_inputs(program: Program) -> list[str]:
    """Defines `earlier`, which is like `inputs`."""
    kind, *numbers = program.way.variant.split()
    flags = [name in program.tracked for name in program.inputs]
    lines = [f"given = [{_OTHER_VALUES} for t in inputs(device)]"]
    if kind in (SIZES, DYNAMIC):
        repeats = f"[1 + (size == {numbers[0]}) for size in t.shape]"
        lines.append(f"given = [t.repeat({repeats}) if t.dim() else t for t in given]")
    elif kind == "strides" and not any(step.operands for step in program.setup):
        lines.append(f"given = [{_OTHER_STRIDES} for t in given]")
    elif kind == "aliasing":
        lines.append(f"given[{numbers[1]}] = given[{numbers[0]}]")
        flags[int(numbers[1])] = flags[int(numbers[0])]
    elif kind == "requires_grad":
        flags = [not each for each in flags]
    tracking = "t.requires_grad_(flag and (t.is_floating_point() or t.is_complex()))"
    lines.append(f"return tuple({tracking} for t, flag in zip(given, {flags}))")
    return ["def earlier(device):", *indented(lines)]


def earlier_call(program: Program, function: str) -> list[str]:
    """Nothing of it is judged: it is there for what it leaves behind."""
    call = [f"outputs = [y for y in {function}(*earlier(device)) if y.requires_grad]"]
    if program.way.variant == "no_grad":
        call = ["with torch.no_grad():", f"    {function}(*earlier(device))"]
    else:
        ones = "[torch.ones_like(y) for y in outputs]"
        call.append(f"torch.autograd.backward(outputs, {ones}, retain_graph=True)")
    return ["try:", *indented(call), "except Exception:", "    pass"]
