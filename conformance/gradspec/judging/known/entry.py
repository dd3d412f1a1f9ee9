"""Faults of a backend itself, which the reference does not copy.

An entry excuses one symptom of one operator, under the conditions that cause it. It holds for
every release before `fixed_in`, and so for all new ones until one is seen to be right.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from packaging.version import Version

import refgrad
from gradreport.results import Backend
from refgrad.dtypes import Array

from ..eager import Scope
from ..observation import FIRST_ORDER, Aspect
from ..program import Program, Ref, Step
from ..spec import Example
from .finding import Finding


@dataclass(frozen=True)
class Occurrence:
    """A finding about a program, beside one of the program's steps."""

    finding: Finding
    step: Step
    # The step's positional arguments, as they were when it ran.
    arguments: list[Array]

    def is_wrong(self, *aspects: Aspect) -> bool:
        return self.finding.mismatch is not None and self.finding.mismatch.fact.aspect in aspects

    def raised(self, words: str) -> bool:
        return self.finding.stage is not None and words in str(self.finding.actual)

    def gaps(self) -> tuple[Array, Array]:
        """By how much each element is wrong beyond rounding, and what it should be."""
        mismatch = self.finding.mismatch
        assert mismatch
        expected, actual = np.asarray(mismatch.expected), np.asarray(mismatch.actual)
        if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
            return np.full(expected.shape, np.inf), expected
        return np.maximum(np.abs(actual - expected) - mismatch.allowance, 0), expected


@dataclass(frozen=True)
class KnownFailure:
    name: str
    backend: str
    op: str
    summary: str
    applies: Callable[[Occurrence], bool]
    # Code that asserts the right answer, which is known without gradspec.
    evidence: str
    fixed_in: str | None = None

    def holds_for(self, backend: Backend) -> bool:
        if backend.name != self.backend:
            return False
        return self.fixed_in is None or Version(backend.version) < Version(self.fixed_in)


def _at_zero_exponent(seen: Occurrence) -> bool:
    exponent, mismatch = seen.step.args[1], seen.finding.mismatch
    if not (mismatch and seen.is_wrong(Aspect.SECOND_GRADIENT)):
        return False
    is_exponent = exponent == Ref(mismatch.fact.subject)
    return is_exponent and not np.any(seen.gaps()[0], where=seen.arguments[1] != 0)


def _below_equal_bounds(seen: Occurrence) -> bool:
    if len(seen.arguments) < 3 or not seen.finding.mismatch:
        return False
    (input, low, high), subject = seen.arguments, Ref(seen.finding.mismatch.fact.subject)
    of_the_bound = seen.is_wrong(*FIRST_ORDER) and subject == seen.step.args[1]
    reaches_it = of_the_bound or seen.is_wrong(Aspect.COTANGENT_GRADIENT)
    return reaches_it and bool(np.any((input < low) & (low == high)))


def _mask_too_small(seen: Occurrence) -> bool:
    shapes = [argument.shape for argument in seen.arguments]
    if len(shapes) < 3 or not seen.raised("doesn't match the broadcast shape"):
        return False
    with_each_bound = {np.broadcast_shapes(shapes[0], bound) for bound in shapes[1:]}
    return with_each_bound != {np.broadcast_shapes(*shapes)}


def _nine_digits_right(seen: Occurrence) -> bool:
    if not seen.is_wrong(Aspect.SECOND_GRADIENT):
        return False
    gaps, expected = seen.gaps()
    return bool(np.all(gaps <= 1e-9 * np.abs(expected).max()))


KNOWN_FAILURES = [
    KnownFailure(
        "pow-mixed-derivative-at-zero-exponent",
        "torch",
        "pow",
        "where y is 0, the gradient of x ** y by x is treated as if it did not depend on y",
        _at_zero_exponent,
        """
x = torch.tensor(2.0, requires_grad=True)
y = torch.tensor(0.0, requires_grad=True)
(by_x,) = torch.autograd.grad(x**y, x, create_graph=True)  # y * x ** (y - 1)
(mixed,) = torch.autograd.grad(by_x, y)
assert mixed.item() == 0.5, mixed  # 1 / x, as the other order of differentiation gives
""",
    ),
    KnownFailure(
        "clamp-below-equal-bounds",
        "torch",
        "clamp",
        "where the input is below two equal bounds, neither bound gets the gradient",
        _below_equal_bounds,
        """
t = torch.tensor(1.0, requires_grad=True)
torch.tensor(0.0).clamp(t, t).backward()  # The result is t, whatever t is.
assert t.grad.item() == 1, t.grad
""",
    ),
    KnownFailure(
        "clamp-broadcast-bounds",
        "torch",
        "clamp",
        "backward raises if one bound adds a dimension that the input and the other bound lack",
        _mask_too_small,
        """
x = torch.tensor([0.5, 2.0], requires_grad=True)
low, high = torch.zeros(3, 1, requires_grad=True), torch.ones((), requires_grad=True)
x.clamp(low, high).sum().backward()
assert (x.grad.tolist(), high.grad.item()) == ([3, 0], 3)
""",
    ),
    KnownFailure(
        "remainder-of-a-number",
        "torch",
        "remainder",
        "number % tensor has no derivative, although tensor % tensor has",
        lambda seen: (
            not isinstance(seen.step.args[0], Ref)
            and seen.raised("derivative for aten::remainder is not implemented")
        ),
        """
x = torch.tensor(2.0, requires_grad=True)
(7 % x).backward()  # 7 - 3 * x nearby
assert x.grad.item() == -3, x.grad
""",
    ),
    KnownFailure(
        "lgamma-second-derivative-precision",
        "torch",
        "lgamma",
        "in float64 the second derivative is right to only about nine digits",
        _nine_digits_right,
        """
x = torch.tensor(1.0, dtype=torch.float64, requires_grad=True)
(first,) = torch.autograd.grad(x.lgamma(), x, create_graph=True)
(second,) = torch.autograd.grad(first, x)
assert abs(second.item() - 1.6449340668482264) < 1e-14, second.item()  # pi ** 2 / 6
""",
    ),
]


def known_failure(
    backend: Backend, subject: Program | Example, finding: Finding
) -> KnownFailure | None:
    if isinstance(subject, Example):
        return None
    for known in KNOWN_FAILURES:
        if known.holds_for(backend) and known.op in subject.ops:
            calls = _calls_of(known.op, subject)
            if any(known.applies(Occurrence(finding, *call)) for call in calls):
                return known
    return None


def _calls_of(op: str, program: Program) -> Iterator[tuple[Step, list[Array]]]:
    scope = Scope(refgrad)
    scope.tensors.update({name: scope.tensor(each) for name, each in program.buffers.items()})
    last = max(position for position, step in enumerate(program.steps) if step.op == op)
    for position, step in enumerate(program.steps[: last + 1]):
        if step.op == op:
            given = [
                scope.tensors[each.name] if isinstance(each, Ref) else each for each in step.args
            ]
            yield step, [np.array(each) for each in given]
        if position < last:
            scope.run(step)
