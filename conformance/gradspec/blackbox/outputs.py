"""Learns from a first call which tensors a callable returns."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from gradspec.blackbox.subject import Subject, has_own_kernels, require_supported
from gradspec.blackbox.tensors import nodes_behind, tensors_in, torch, widened
from gradspec.model.errors import UsageError, first_line


def learn_outputs(subject: Subject, reference: Callable[..., Any] | None) -> None:
    names, found = _called(subject, subject.fn, is_reference=False)
    for path, each in found.items():
        require_supported(each, label := path.replace("result", "the output", 1))
        if has_own_kernels(each) and not (subject.wrapping and type(each) is subject.wrapping.kind):
            kind = type(each).__name__
            raise UsageError(f"{label} is a {kind}, and no input is; pass one in, or unwrap it")
    # An input that is returned counts among the written ones.
    returned = {n: p for p, each in found.items() for n in subject.mutated if each is names[n]}
    subject.paths = [path for path in found if path not in returned.values()]
    subject.returned = list(returned)
    if reference is not None:
        _, theirs = _called(subject, reference, is_reference=True)
        if len(theirs) != len(found):
            raise UsageError(
                f"the reference must return as many tensors as `fn`, which is {len(found)}, "
                f"and returns {len(theirs)}"
            )
        # By key where both have the same, and else in order.
        same = dict(zip(found, found if found.keys() == theirs.keys() else theirs, strict=True))
        written = [same[returned[n]] if n in returned else n for n in subject.mutated]
        subject.of_reference = [*(same[path] for path in subject.paths), *written]
    own = _leaves(names[name] for name in subject.tracked)
    subject.held = len(_leaves(found.values()) - own)


def _called(
    subject: Subject, fn: Callable[..., Any], *, is_reference: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The variables of the call, and its outputs by path."""
    names = subject.names(fn)
    try:
        for name, each in subject.values().items():
            each = widened(each, torch.float64) if is_reference else each
            if subject.wrapping and name in subject.wrapped and not is_reference:
                each = subject.wrapping.wrap(each)
            each.requires_grad_(name in subject.tracked)
            names[name] = each.clone() if name in subject.mutated else each
        return names, dict(tensors_in(eval(subject.expression(fn), names), "result"))
    except Exception as error:
        who = "in float64, the reference" if is_reference else "the example"
        advice = "; name the input in `mutates`" * ("leaf Variable" in str(error))
        message = f"{who} raises {type(error).__name__}: {first_line(error)}{advice}"
        raise UsageError(message) from error


def _leaves(tensors: Iterable[Any]) -> set[int]:
    tensors = list(tensors)
    behind = (node.variable for node in nodes_behind(tensors) if hasattr(node, "variable"))
    return {id(each) for each in (*tensors, *behind) if each.is_leaf and each.requires_grad}
