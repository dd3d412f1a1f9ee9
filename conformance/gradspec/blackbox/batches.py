"""Checks that what `vmap` gives is what a loop gives."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from gradspec.blackbox import transforms
from gradspec.blackbox.examination import error_of
from gradspec.blackbox.faults import blaming
from gradspec.blackbox.inquiry import Inquiry
from gradspec.blackbox.subject import Subject
from gradspec.blackbox.tensors import torch
from gradspec.blackbox.transforms import SAMPLES
from gradspec.blackbox.trial import Use, cotangent_name
from gradspec.blackbox.truth import Truth
from gradspec.blackbox.variations import redrawn


def vmap(inquiry: Inquiry) -> bool:
    with blaming("MODE-2"):
        is_judged = _with_batched_cotangents(inquiry)
    with blaming("MODE-3"):
        for what, names in _batched(inquiry.subject):
            is_judged |= _per_sample(inquiry, f"vmap over {what}", names)
    return is_judged


def _batched(subject: Subject) -> Iterator[tuple[str, tuple[str, ...]]]:
    """What is written must have a batch."""
    groups, everything = subject.groups, [*subject.arguments, *subject.parameters]
    choices = {"every input": everything, "all but the parameters": subject.arguments}
    choices |= {f"{what} alone": names for what, names in groups.items()}
    for what, names in groups.items():
        choices[f"all but {what}"] = [each for each in everything if each not in names]
    seen = set()
    for what, names in choices.items():
        batched = tuple(
            e for e in subject.example if e in (*names, *subject.mutated, *subject.buffers)
        )
        if names and batched not in seen:
            seen.add(batched)
            yield what, batched


def _with_batched_cotangents(inquiry: Inquiry) -> bool:
    name, is_judged = "vmap over the cotangents", False
    if not (loop := _loop(inquiry, name, ())):
        return False
    dims = {"as by is_grads_batched": {}, **_dimensions(loop, ())}
    for where, each in dims.items():
        use = Use(f"{name}, {where}", way=partial(transforms.with_batched_cotangents, each))
        trial = inquiry.examination.run(loop.trial.point, use)
        is_judged |= inquiry.compare(inquiry.unless_lacking(trial), loop)
    return is_judged


def _per_sample(inquiry: Inquiry, name: str, batched: Sequence[str]) -> bool:
    if not (loop := _loop(inquiry, name, batched)):
        return False
    is_judged = False
    for where, dims in _dimensions(loop, batched).items():
        # The values alone come first, since an operator may have a batching rule and no `vjp`.
        for order in (0, 1):
            way = partial(transforms.per_sample, dims)
            use = Use(f"{name}, {where}", tracked=(), order=order, way=way)
            trial = inquiry.examination.run(loop.trial.point, use)
            checked = inquiry.unless_lacking(trial, is_strided=any(dims.values()))
            if not inquiry.compare(checked, loop, may_redraw=True):
                break
            is_judged = True
    return is_judged


def _dimensions(loop: Truth, batched: Sequence[str]) -> dict[str, Mapping[str, int]]:
    point = loop.trial.point
    tensors = {name: point.values[name] for name in batched}
    tensors |= {cotangent_name(at): each for at, each in point.cotangents.items()}
    last = {name: each.ndim - 1 for name, each in tensors.items()}
    first: dict[str, Mapping[str, int]] = {"in the first dimension": dict.fromkeys(tensors, 0)}
    return first | {"in the last dimension": last} if any(last.values()) else first


def _loop(inquiry: Inquiry, name: str, batched: Sequence[str]) -> Truth | None:
    """The first sample is the example. So are the others, if it refuses new values."""
    examination, subject, point = inquiry.examination, inquiry.subject, inquiry.point
    cotangents = {
        at: torch.stack([each, *(examination.uneven(each) for _ in range(SAMPLES - 1))])
        for at, each in point.cotangents.items()
    }
    use = Use(tracked=(), way=partial(transforms.in_a_loop, batched))
    drawn: list[Any] = [redrawn(subject, examination.rng) for _ in range(SAMPLES - 1)]
    for samples in ([point.values, *drawn], [point.values] * SAMPLES):
        values = {each: torch.stack([sample[each] for sample in samples]) for each in batched}
        batch = replace(point, values={**point.values, **values}, cotangents=cotangents)
        loop = Truth(subject, subject.fn, batch, use, "a loop gives")
        if not loop.trial.error:
            if batched and samples[1] is point.values:
                inquiry.leave(name, "samples that differ, as the function refuses new values")
            return loop
    inquiry.leave(name, f"in a loop, {error_of(loop.trial)}")
    return None
