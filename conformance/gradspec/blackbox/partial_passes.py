"""Checks backward from some outputs, to some inputs, by an output, and into `.grad`."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

from gradspec.blackbox import passes, variations
from gradspec.blackbox.examination import error_of
from gradspec.blackbox.faults import Fault, blaming, describe
from gradspec.blackbox.inquiry import Inquiry
from gradspec.blackbox.tensors import nodes_behind, torch
from gradspec.blackbox.trial import Point, Trial, Use
from gradspec.blackbox.truth import Truth

_WITHOUT_COMPILING = "without torch.compile it is"


def partial(inquiry: Inquiry) -> bool:
    examination, subject = inquiry.examination, inquiry.subject
    singles = list(variations.single_outputs(subject, inquiry.point))
    with blaming("MODE-7"):
        is_judged = _accumulating(inquiry)
    with blaming("MODE-5"):
        if not inquiry.has_vjp:
            examination.compare(inquiry.truth, (e for e in variations.of_flags(subject) if e.order))
            for point in singles:
                examination.judge(point)
        for what, names in variations.tracked_groups(subject).items():
            use = Use(f"partial, to {what} alone", way=functools.partial(passes.to_inputs, names))
            if trial := inquiry.attempt(use):
                is_judged |= inquiry.compare(trial, inquiry.truth)
                _require_no_accumulation(trial)
        if singles:
            _by_outputs(inquiry)
        for point in (inquiry.point, *singles):
            _require_none_where_due(inquiry, point)
    return is_judged


def _accumulating(inquiry: Inquiry) -> bool:
    name, subject = "partial, after two more passes", inquiry.subject
    apart, together = (
        Use(name, way=functools.partial(passes.in_three_passes, each)) for each in (False, True)
    )
    truth = Truth(subject, subject.fn, inquiry.point, apart, "passes that are kept apart give")
    trial = inquiry.attempt(together)
    if trial and truth.trial.error:
        return inquiry.leave(name, f"in passes that are kept apart, {error_of(truth.trial)}")
    return inquiry.compare(trial, truth)


def _require_no_accumulation(trial: Trial) -> None:
    for name in trial.tracked:
        if trial.names[name].grad is not None:
            what = f"torch.autograd.grad has set {name}.grad"
            raise Fault(trial, "MODE-6", what, [f"assert {name}.grad is None"])


def _by_outputs(inquiry: Inquiry) -> None:
    """Finite differences cannot move one output and let the others follow."""
    if not (trial := inquiry.attempt(Use("partial, by the outputs", way=passes.by_outputs))):
        return
    if not (truth := _graph_of(inquiry, trial, is_of_whole=False)):
        why = "autograd sees no path between the outputs of one step"
        inquiry.examination.leave(trial, why if _is_fused(trial) else "that takes a reference")
    elif _is_compiled(trial):
        with torch.compiler.set_stance("force_eager"):  # For the noisy runs.
            inquiry.compare(trial, truth, may_redraw=True)
    else:
        inquiry.compare(trial, truth, may_redraw=True)


def _require_none_where_due(inquiry: Inquiry, point: Point) -> None:
    """An optimizer skips a parameter whose gradient is `None`, and decays one with zeros."""
    trial = inquiry.examination.run(replace(point, name=point.name or "partial"))
    truth = None if trial.error else _graph_of(inquiry, trial, is_of_whole=not point.name)
    if not truth:
        return
    for quantity, code in truth.trial.absent.items():
        if quantity not in trial.absent:
            what = f"{describe(trial, quantity)} is a tensor, but {truth.source} None"
            raise Fault(trial, "MODE-6", what, [f"assert {code} is None"])


def _graph_of(inquiry: Inquiry, trial: Trial, *, is_of_whole: bool) -> Truth | None:
    """A run that shows what depends on what. One step hides that, but for the whole of it."""
    subject, truth = inquiry.subject, None
    if _is_compiled(trial):
        with torch.compiler.set_stance("force_eager"):
            truth = Truth(subject, subject.fn, trial.point, trial.use.plain, _WITHOUT_COMPILING)
    elif inquiry.examination.reference and (is_of_whole or not _is_fused(trial)):
        truth = inquiry.examination.by_reference(trial)
    return truth if truth and not truth.trial.error else None


def _is_compiled(trial: Trial) -> bool:
    return any(each.name() == "CompiledFunctionBackward" for each in nodes_behind(trial.outputs))


def _is_fused(trial: Trial) -> bool:
    """Whether several outputs may come from one step, as from a custom Function."""
    steps: list[Any] = [each.grad_fn for each in trial.outputs if each.grad_fn]
    custom = torch.autograd.function.BackwardCFunction
    has_custom = any(isinstance(each, custom) for each in nodes_behind(trial.outputs))
    return has_custom or len(set(steps)) < len(steps)
