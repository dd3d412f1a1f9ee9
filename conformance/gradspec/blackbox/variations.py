"""The other points and uses that follow from one example."""

from __future__ import annotations

import itertools
import math
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gradspec.blackbox.subject import Subject
from gradspec.blackbox.tensors import bits_of, is_floating, like, shape_as_read, torch
from gradspec.blackbox.trial import Point, Use, cotangent_name
from refgrad.geometry import Geometry

_MOST_FOR_EVERY_SUBSET = 4
# The values are kept, and the gaps hold a number that is no padding of zeros.
_LAYOUTS = {
    "transposed": (2, "{0}.mT.contiguous().mT"),
    "transposed in its first dimensions": (3, "{0}.transpose(0, 1).contiguous().transpose(0, 1)"),
    "transposed in its middle dimensions": (4, "{0}.transpose(1, 2).contiguous().transpose(1, 2)"),
    "channels-last": (4, "{0}.movedim(1, -1).contiguous().movedim(-1, 1)"),
    "strided": (1, "F.pad({0}[..., None], (0, 1), value=GAP)[..., 0]"),
    "a slice of longer rows": (2, "F.pad({0}, (0, 3), value=GAP)[..., :-3]"),
    "at an offset": (0, "F.pad({0}.flatten(), (4, 4), value=GAP)[4:-4].view({0}.shape)"),
}
_WITH_GAPS = ("strided", "a slice of longer rows")
# With a lazy bit, the values are kept too, and the memory holds others.
_CONJUGATED, _NEGATED = "{0}.conj_physical().conj()", "{0}.neg()._neg_view()"
# As a real tensor comes by the negative bit.
_IMAG_OF_CONJ = "({0} * -1j).conj().imag"


def _layouts(what: str, tensors: Mapping[str, Any], dense: Container[str] = ()) -> Iterator[Use]:
    for name, (least_rank, code) in _LAYOUTS.items():
        layouts = {
            key: code.replace("GAP", "7" if is_floating(each) else "0")
            for key, each in tensors.items()
            if each.ndim >= least_rank and each.numel()
            if not (key in dense and name in _WITH_GAPS)
        }
        if layouts:
            yield Use(f"{what} is {name}", layouts)
    if layouts := {key: _CONJUGATED for key, each in tensors.items() if each.is_complex()}:
        yield Use(f"{what} has the conjugate bit", layouts)


def with_the_negative_bit(subject: Subject, point: Point) -> Iterator[Use]:
    """Only where there are complex numbers, as the bit comes from those."""
    tensors = {name: (name, point.values[name]) for name in subject.arguments}
    for at, each in point.cotangents.items():
        tensors[f"the cotangent of {subject.output(at)}"] = cotangent_name(at), each
    if any(each.is_complex() for each in (*point.values.values(), *point.cotangents.values())):
        for what, (name, each) in tensors.items():
            if each.is_complex() or each.dtype in (torch.float32, torch.float64):
                code = _NEGATED if each.is_complex() else _IMAG_OF_CONJ
                yield Use(f"{what} has the negative bit", {name: code})


def _expanded(name: str, kept: tuple[int, ...], whole: Any) -> str:
    """A kernel that ignores the strides reads other numbers, but stays within the memory."""
    count, gap = math.prod(kept), 7 * is_floating(whole)
    room = f"F.pad({name}.flatten()[:{count}], (0, {whole.numel()}), value={gap})"
    return f"{room}[:{count}].view({kept}).expand({tuple(whole.shape)})"


def of_inputs(subject: Subject, point: Point) -> Iterator[Use]:
    """Tying, converting or flattening a module's parameters moves them, but leaves no gaps."""
    groups = subject.groups
    if len(groups) > 1:  # A kernel may take one tensor's strides for another's, or demand that.
        groups["each input"] = [name for names in groups.values() for name in names]
    for what, names in groups.items():
        yield from _layouts(what, {name: point.values[name] for name in names}, subject.parameters)


def in_own_strides(subject: Subject) -> Iterator[Use]:
    """A copy of the example has lost its gaps, what it repeats, and its lazy bits."""
    layouts = {}
    for name, each in subject.example.items():
        shape, strides, code = tuple(each.shape), each.stride(), "{0}"
        if each.numel() and not Geometry(shape, strides).is_dense:
            once = tuple(size if step else 1 for size, step in zip(shape, strides, strict=True))
            room = (
                f"{{0}}.new_zeros({Geometry(shape, strides).extent}).as_strided({once}, {strides})"
            )
            values = f"{{0}}[{', '.join(f':{size}' for size in once)}]"
            code = f"{room}.copy_({values}).expand({shape})"
        if flips := "".join(f".{bit}()" for bit in bits_of(each)):
            code = code.format(f"{{0}}{flips}.clone()") + flips
        if code != "{0}":
            layouts[name] = code
    if layouts:
        has_bits = any(map(bits_of, subject.example.values()))
        yield Use(f"the inputs have their own strides{' and bits' * has_bits}", layouts)


def of_cotangents(subject: Subject, point: Point) -> Iterator[Use]:
    for at, each in point.cotangents.items():
        yield from _layouts(f"the cotangent of {subject.output(at)}", {cotangent_name(at): each})


def tracked_groups(subject: Subject) -> dict[str, list[str]]:
    return {
        what: tracked
        for what, names in subject.groups.items()
        if (tracked := [each for each in names if each in subject.tracked])
    }


def of_flags(subject: Subject) -> Iterator[Use]:
    groups = tracked_groups(subject)
    count = len(groups)
    for size in range(1, count) if count <= _MOST_FOR_EVERY_SUBSET else (1, count - 1):
        for chosen in itertools.combinations(groups, size):
            name = f"only {' and '.join(chosen)} require{'s' * (size == 1)} grad"
            yield Use(name, tracked=[each for what in chosen for each in groups[what]])
    yield Use("no input requires grad", tracked=(), order=0)
    yield Use("under no_grad", order=0, context="no_grad")


def of_calls(subject: Subject, rng: np.random.Generator) -> Iterator[Use]:
    yield Use("backward runs twice", twice=True)
    later = redrawn(subject, rng)
    yield Use("a second call comes before backward", later=later)
    if subject.has_numbers:
        yield Use("a call with other numbers comes before backward", later=later, factor=0.5)


def overwrites(subject: Subject, point: Point, outputs: Iterable[Any]) -> Iterator[Use]:
    """Zero is a valid index, so a kernel that reads it does no harm."""

    def overwriting(what: str, tensors: Mapping[str, Any]) -> Use:
        writes = (f"{code}.fill_({0.375 * is_floating(each)})" for code, each in tensors.items())
        return Use(f"{what} is overwritten before backward", write="; ".join(writes))

    for what, names in subject.groups.items():
        yield overwriting(what, {f"{{{name}}}": point.values[name] for name in names})
    for at, each in enumerate(outputs):
        yield overwriting(subject.output(at), {f"outputs[{at}]": each})


def cotangent_points(subject: Subject, point: Point) -> Iterator[tuple[Point, list[Use]]]:
    """Each with the uses that only make sense there."""
    cotangents = point.cotangents
    equal = {at: like(each, np.full(shape_as_read(each), 1.5)) for at, each in cotangents.items()}
    layouts = {cotangent_name(at): _expanded("{0}", (), each) for at, each in equal.items()}
    if all(each.numel() for each in equal.values()):
        use = Use("expanded, as from sum()", layouts)
        yield replace(point, name="each cotangent is constant", cotangents=equal), [use]
    yield from ((each, []) for each in single_outputs(subject, point))


def single_outputs(subject: Subject, point: Point) -> Iterator[Point]:
    for at, each in point.cotangents.items() if len(point.cotangents) > 1 else ():
        yield replace(point, name=f"only {subject.output(at)} is used", cotangents={at: each})


def input_points(subject: Subject, point: Point) -> Iterator[tuple[Point, list[Use]]]:
    values, domains = point.values, subject.domains
    free = [name for name in subject.arguments if name not in subject.mutated]
    for name in free:
        tensor = values[name]
        # An expanded vector of indices would repeat one, which not every function allows.
        if tensor.ndim >= 2 - is_floating(tensor) and len(tensor) > 1 and tensor.numel():
            if domains[name].is_matrix and tensor.ndim == 2:
                continue
            code = _expanded(name, (1, *tensor.shape[1:]), tensor)
            equal = Point(
                f"{name} repeats along its first dimension",
                {**values, name: tensor[:1].clone()},
                {name: f"{name}.expand({tuple(tensor.shape)}).contiguous()"},
                is_degenerate=True,
            )
            yield equal, [Use("expanded", arguments={name: code})]
    for pair in itertools.combinations(free, 2):
        for kept, dropped in (pair, pair[::-1]):
            if _can_stand_for(subject, kept, dropped):
                others = {name: each for name, each in values.items() if name != dropped}
                arguments = {dropped: f"{kept}.clone()"}
                equal = Point(f"{dropped} equals {kept}", others, arguments, is_degenerate=True)
                yield equal, [Use("as the same tensor", arguments={dropped: kept})]
                break
    for name in subject.arguments:
        if name in subject.tracked and (domain := domains[name]).is_open:
            changes = {
                "has zeros": domain.with_zeros(),
                "has small values": domain.example / 1024,
                "has large values": domain.enlarged(),
            }
            for what, changed in changes.items():
                yield Point(f"{name} {what}", {**values, name: like(values[name], changed)}), []


def _can_stand_for(subject: Subject, kept: str, dropped: str) -> bool:
    first, second = subject.example[kept], subject.example[dropped]
    is_alike = all(getattr(first, e) == getattr(second, e) for e in ("shape", "dtype", "device"))
    keeps_flags = first.requires_grad == second.requires_grad
    takes_it = subject.domains[dropped].takes(subject.domains[kept])
    return bool(is_alike and keeps_flags and takes_it and is_floating(first))


def redrawn(subject: Subject, rng: np.random.Generator) -> dict[str, Any]:
    return {
        name: like(each.detach(), subject.domains[name].drawn(rng, tuple(each.shape)))
        if name not in subject.buffers
        else each.detach()
        for name, each in subject.example.items()
    }
