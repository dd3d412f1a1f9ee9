"""What may share memory and what may depend on what, as far as the text of a program tells."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Iterable

from gradspec.model.program import Program, Ref, Step
from refgrad.registry import OPERATORS

# Whether these give a view, a copy or an error depends on the strides of their input.
SEES_STRIDES = {
    "view",
    "view_as",
    "reshape",
    "reshape_as",
    "ravel",
    "flatten",
    "contiguous",
    "to",
    "view_as_complex",
}
_UPDATES = {
    "batch_norm": ("training", ("running_mean", "running_var")),
    "instance_norm": ("use_input_stats", ("running_mean", "running_var")),
    "embedding": ("max_norm", ("weight",)),
    "embedding_bag": ("max_norm", ("weight",)),
}


def may_alias(step: Step) -> bool:
    return OPERATORS[step.op].aliases if step.op in OPERATORS else step.op == "ReturnsView"


def _viewed(step: Step) -> tuple[str, ...]:
    """With several results, there may be one for each operand."""
    return step.operands if step.results[1:] else step.operands[:1]


def with_aliases(program: Program, names: Iterable[str]) -> set[str]:
    found = set(names)
    links = [{*_viewed(each), *each.results} for each in program.steps if may_alias(each)]
    while more := [each for each in links if each & found and not each <= found]:
        found.update(*more)
    return found


def written(program: Program) -> set[str]:
    """The tensors whose memory a step may write to."""
    targets = [(*each.targets, *updated_parameters(each).values()) for each in program.steps]
    return with_aliases(program, itertools.chain(*targets))


def updated_parameters(step: Step) -> dict[str, str]:
    """These operators write to operands, although they are no writes by their form."""
    if step.op not in _UPDATES:
        return {}
    switch, parameters = _UPDATES[step.op]
    definition = OPERATORS[step.op].definition
    assert definition
    names = inspect.signature(definition).parameters
    given = {name: each.default for name, each in names.items()}
    given |= dict(zip(names, step.args, strict=False)) | dict(step.kwargs)
    is_on = given.get(switch) is not None and given[switch] is not False  # A max_norm may be 0.
    updated = {each: given.get(each) for each in parameters} if is_on else {}
    return {parameter: each.name for parameter, each in updated.items() if isinstance(each, Ref)}


def reached_from(program: Program, name: str) -> set[str]:
    reached = with_aliases(program, [name])
    for step in program.body + program.after:
        if reached.intersection(step.operands):
            reached |= with_aliases(program, step.results + step.targets)
    return reached


def settled_results(program: Program) -> list[str]:
    """Those with a memory of their own that nothing writes to. Each has one value and history."""
    made = [name for step in program.body if not may_alias(step) for name in step.results]
    changed = written(program)
    return [name for name in made if name not in changed]
