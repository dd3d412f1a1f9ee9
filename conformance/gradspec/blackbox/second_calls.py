"""Checks that one call leaves nothing behind that makes the next one wrong."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from dataclasses import replace

from gradspec.blackbox import variations
from gradspec.blackbox.examination import Examination
from gradspec.blackbox.faults import Fault, blaming
from gradspec.blackbox.inquiry import Inquiry
from gradspec.blackbox.subject import module_of
from gradspec.blackbox.tensors import is_floating
from gradspec.blackbox.trial import Point, Trial, Use
from gradspec.blackbox.truth import Truth

# Compilers treat 1 apart, and make a size dynamic once they have seen two.
_SIZES = (1, 2, 17, 64)
_GRAPHS = 64
_KEPT = Use(keeps_module=True)


def second_call(inquiry: Inquiry) -> bool:
    known, example = inquiry.examination, inquiry.point
    # Later, noisy runs would come from what the other calls have spoilt.
    inquiry.truth.add_noise(known.run(example).eps)
    is_judged, others = False, []
    with blaming("MODE-8"), _recompiling():
        for examination, point, use in _other_calls(inquiry):
            point, first = examination.completed(point), known.run(example, _KEPT)
            name = ", ".join(filter(None, [point.name, use.name]))
            again = replace(_KEPT, name=f"second-call, the example after a call ({name})")
            kept = replace(use, keeps_module=True)
            # A fresh copy of a module can also meet the other call first.
            for before in (first, None) if module_of(known.subject.fn) is not None else (first,):
                other = examination.run(point, kept, before)
                is_judged |= _holds(known, inquiry.truth, known.run(example, again, other))
            others.append((examination, point, use))
    # These run in other dtypes too, which would use up a compiler's limit of graphs.
    for each in others:
        _judge_other_call(inquiry, *each)
    return is_judged


def _recompiling() -> contextlib.AbstractContextManager[object]:
    """After its eighth graph, a compiled function would run as it is written."""
    dynamo = sys.modules.get("torch._dynamo")
    return dynamo.config.patch(cache_size_limit=_GRAPHS) if dynamo else contextlib.nullcontext()


def _other_calls(inquiry: Inquiry) -> Iterator[tuple[Examination, Point, Use]]:
    known, subject, example = inquiry.examination, inquiry.subject, inquiry.point
    for resized, point in inquiry.sizes.points(example, known.rng, known.account, _SIZES):
        yield known.of(resized), point, Use()
    for point, uses in variations.input_points(subject, example):
        yield from ((known, point, use) for use in uses)
    yield from ((known, example, use) for use in variations.of_flags(subject))
    yield known, example, Use("under inference_mode", order=0, context="inference_mode")
    drawn = variations.redrawn(subject, known.rng)
    values = {name: drawn[name] for name in subject.arguments if is_floating(drawn[name])}
    yield known, Point("the inputs have other values", {**example.values, **values}), Use()
    for use in variations.of_inputs(subject, example):
        if use.layouts.keys().isdisjoint(subject.parameters):
            yield known, example, use


def _judge_other_call(inquiry: Inquiry, examination: Examination, point: Point, use: Use) -> None:
    """A function has seen the example before, so a stale cache makes the other call wrong."""
    known, truth = inquiry.examination, inquiry.truth
    first = known.run(inquiry.point, _KEPT)
    try:
        # With `vjp`, this is one of its variations, and has its rules.
        with contextlib.nullcontext() if inquiry.has_vjp else blaming("MODE-8"):
            if point is inquiry.point:
                examination.compare(truth, [use])
            elif found := examination.judge(point, [use] * bool(use.name)):
                truth = found
            else:
                return
    except Fault as fault:
        fault.after = first
        raise
    if module_of(known.subject.fn) is not None:  # Until here, it has been a fresh copy.
        name = ", ".join(filter(None, [use.name, "in a second call"]))
        with blaming("MODE-8"):
            trial = examination.run(point, replace(use, name=name, keeps_module=True), first)
            _holds(examination, truth, trial)


def _holds(examination: Examination, truth: Truth, trial: Trial) -> bool:
    """A module may go on from what it has written to its buffers, as spectral norm does."""
    if examination.subject.buffers and not trial.error and truth.fault_in(trial):
        trial = examination.run(
            trial.point, replace(trial.use, resets_buffers=True), _replayed(trial.after)
        )
    return examination.hold(truth, trial)


def _replayed(trial: Trial | None) -> Trial | None:
    if trial is None:
        return None
    after = _replayed(trial.after)
    return Trial(trial.subject, trial.fn, trial.point, trial.use, watches=False, after=after)
