"""The example in other sizes, where `shapes` names its dimensions or makes its inputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gradspec.blackbox.account import Account
from gradspec.blackbox.subject import Subject
from gradspec.blackbox.tensors import is_floating, like, torch
from gradspec.blackbox.trial import Point
from gradspec.model.errors import UsageError, first_line

# Either side of the usual blocks.
SIZES = (0, 1, 2, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 257, 1025)
MOST_ELEMENTS = 100_000

Shapes = Sequence[str | None] | Callable[[int], Any]


class Sizes:
    def __init__(self, subject: Subject, shapes: Shapes | None, mutates: Sequence[int | str]):
        self._subject, self._shapes, self._mutates = subject, shapes, mutates
        self._named = (
            {} if shapes is None or callable(shapes) else _named_dimensions(subject, shapes)
        )

    def points(
        self,
        example: Point,
        rng: np.random.Generator,
        account: Account,
        among: Sequence[int] = SIZES,
    ) -> Iterator[tuple[Subject, Point]]:
        if callable(self._shapes):
            yield from self._made(self._shapes, account, among)
        for point in _resized(self._subject, example, self._named, rng, account, among):
            yield self._subject, point

    def _made(
        self, make: Callable[[int], Any], account: Account, among: Sequence[int]
    ) -> Iterator[tuple[Subject, Point]]:
        failures, count = [], len(self._subject.inputs)
        for size in among:
            name = f"the size is {size}"
            try:
                torch.manual_seed(size)
                made = make(size)
            except Exception as error:
                why = f"{type(error).__name__}: {first_line(error)}"
                failures.append(f"{name}: `shapes` raises {why}")
                continue
            inputs = made if isinstance(made, list | tuple) else (made,)
            if len(inputs) != count:
                raise UsageError(f"shapes({size}) gives {len(inputs)} of {count} inputs")
            subject = self._subject.with_inputs(inputs, self._mutates)
            if sum(subject.example[each].numel() for each in subject.arguments) > MOST_ELEMENTS:
                failures.append(f"a size of {size} or more: over {MOST_ELEMENTS} elements")
                break
            if not subject.tracked:
                raise UsageError(f"no input from shapes({size}) requires grad")
            yield subject, Point(name, subject.values())
        if len(failures) == len(among):
            raise UsageError(f"no size could be made; {failures[-1]}")
        account.unjudged += failures


def _named_dimensions(subject: Subject, shapes: Sequence[str | None]) -> dict[str, list[str]]:
    """By tensor. Raises `UsageError` unless they describe the example."""
    if not isinstance(shapes, list | tuple) or len(shapes) != len(subject.inputs):
        raise UsageError(
            f"`shapes` must be a function of a size, or have an entry for each of the "
            f"{len(subject.inputs)} inputs, such as ('rows cols', 'cols', None)"
        )
    named, sizes = {}, dict[str, int]()
    for at, (names, shape) in enumerate(zip(subject.by_position, shapes, strict=True)):
        if shape is None:
            continue
        if not (isinstance(shape, str) and names):
            raise UsageError(f"shapes[{at}] must be None, or for a tensor a string of names")
        for name in names:
            dims, actual = shape.replace(",", " ").split(), list(subject.example[name].shape)
            given = [
                int(dim) if dim.isdecimal() else sizes.setdefault(dim, size)
                for dim, size in zip(dims, actual, strict=False)
            ]
            if len(dims) != len(actual) or given != actual:
                raise UsageError(f"shapes[{at}] is {shape!r}, but {name} has the shape {actual}")
            named[name] = dims
    return named


def _resized(
    subject: Subject,
    point: Point,
    named: Mapping[str, list[str]],
    rng: np.random.Generator,
    account: Account,
    among: Sequence[int],
) -> Iterator[Point]:
    """One dimension at a time, and the smallest sizes first."""
    example = {
        dim: size
        for name, dims in named.items()
        for dim, size in zip(dims, point.values[name].shape, strict=True)
    }
    for size in among:
        for varied in (each for each in example if not each.isdecimal()):
            sizes, values = example | {varied: size}, dict(point.values)
            shapes = {name: tuple(sizes[dim] for dim in dims) for name, dims in named.items()}
            if size == example[varied]:
                continue
            if sum(map(math.prod, shapes.values())) > MOST_ELEMENTS:
                account.unjudged.append(f"{varied} is {size}: over {MOST_ELEMENTS} elements")
                continue
            for name in subject.arguments:
                tensor, domain = values[name], subject.domains[name]
                shape = shapes.get(name, tuple(tensor.shape))
                drawn = domain.drawn(rng, shape) if shape != tensor.shape else domain.example
                is_index = not (is_floating(tensor) or tensor.dtype.itemsize == 1)
                # It may point into the dimension that has shrunk.
                if is_index and size < example[varied] > domain.example.max(initial=0):
                    drawn = np.where(drawn >= size, drawn % max(size, 1), drawn)
                if drawn is not domain.example:
                    values[name] = like(tensor, drawn)
            yield Point(f"{varied} is {size}", values)
