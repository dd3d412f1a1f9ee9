"""The lines by which a script reads and checks a fact.

They use no more of the backend than the run did, and no operator: any may be the faulty one.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from packaging.version import Version

from gradreport.results import Backend
from gradspec.backends.pytorch.surroundings import Surroundings
from gradspec.eager.scope import MOST_IN_A_LIST, travels_as_array
from gradspec.model.answer import Answer
from gradspec.model.arrays import Array, is_floating, wide
from gradspec.model.facts import DERIVATIVES, Aspect, Fact
from gradspec.model.finding import Mismatch
from gradspec.model.program import indented, nested

_MOST_LISTED, _WORST_ELEMENTS = 256, 5
_IS_ZERO = 'getattr({}, "_is_zerotensor", bool)()'
_HELPERS = """\
def close(actual, expected, atol):
    if isinstance(expected, list):
        pairs = zip(actual, expected)
        return len(actual) == len(expected) and all(close(a, e, atol) for a, e in pairs)
    is_nan = actual != actual and expected != expected
    return expected is None or actual == expected or is_nan or abs(actual - expected) <= atol

def addresses(t):
    steps = [range(0, n * step or 1, step or 1) for n, step in zip(t.shape, t.stride())]
    steps += [(0, 0.5)] if "complex" in str(t.dtype) else []
    return {t.data_ptr() + sum(at) * t.element_size() for at in product(*steps)}
"""
# No tensor may be called so.
NAMES = ("close", "addresses", "read", "product", "actual", "expected", "version", "original")


class Reading:
    def __init__(self, answer: Answer, backend: Backend, around: Surroundings) -> None:
        self.answer, self.around = answer, around
        is_eager = backend.name == "torch" and not around
        has_bridge = is_eager and backend.device.partition(":")[0] in ("cpu", "cuda")
        self._is_bridged = has_bridge and Version(backend.version).release >= (2, 3)
        self._may_be_refused = backend.device != "cpu" and answer.first_write is not None

    def helpers(self) -> str:
        values = "[t.tolist() for t in held(each)]" if self.around.subclass else "each.tolist()"
        if any(self._as_array(each) for each in self.answer.facts.values()):
            floats = "(torch.float64, torch.float32, torch.float16)"
            is_large = f"each.numel() > {MOST_IN_A_LIST} and each.dtype in {floats}"
            values = f"each.numpy(force=True) if {is_large} else {values}"
        return (
            f"{_HELPERS}\ndef read(*tensors):\n"
            "    for each in tensors:\n"
            "        if isinstance(each, (tuple, list)):\n"
            "            read(*each)\n"
            f"        elif {self._has_values('each')}:\n"
            f"            {values}\n"
        )

    def _has_values(self, tensor: str) -> str:
        """PyTorch's zeros without memory cannot be read. For a subclass, `held` sees to them."""
        is_there = f"{tensor} is not None"
        return is_there if self.around.subclass else f"{is_there} and not {_IS_ZERO.format(tensor)}"

    def _as_array(self, values: Array | bool | None) -> bool:
        if not (self._is_bridged and isinstance(values, np.ndarray)):
            return False
        return travels_as_array(values.dtype, values.size)

    def all_of(self, tensors: Sequence[str]) -> list[str]:
        return self._unrecorded(f"read({', '.join(dict.fromkeys(tensors))})") if tensors else []

    def _unrecorded(self, line: str) -> list[str]:
        """As in the run: after a write, autograd may refuse to record a view's copy to the CPU."""
        return ["with torch.no_grad():", *indented([line])] if self._may_be_refused else [line]

    def of(self, fact: Fact, tensor: str) -> list[str]:
        """For a fact that could not be read. `tensor` is the code for its subject."""
        expected = self.answer.facts.get(fact)
        if fact.aspect is Aspect.REQUIRES_GRAD:
            return [f"print({tensor}.requires_grad)"]
        if fact.aspect is Aspect.SHARES_MEMORY:
            lines = self._sharing(fact)
            return [*lines, "assert all(shared) or not any(shared), shared"][
                : 1 + bool(self.around)
            ]
        shown = self._unrecorded(f"print({self._values(expected)})")
        lines = self._for_each_copy(tensor, [*_typed(expected), *shown])
        if fact.aspect not in DERIVATIVES:
            return lines
        return [f"if {self._has_values(tensor)}:", *indented(lines)]

    def check(self, mismatch: Mismatch, tensor: str) -> list[str]:
        fact, expected = mismatch.fact, mismatch.expected
        if fact.aspect is Aspect.SHARES_MEMORY:
            shared = "any(shared)" if self.around.subclass else "shared"
            return [*self._sharing(fact), f"assert {'' if expected else 'not '}{shared}"]
        if isinstance(expected, bool):
            return [f"assert {tensor}.requires_grad is {expected}"]
        lines = _typed(expected)
        is_derivative = fact.aspect in DERIVATIVES
        may_be_zero = not replace(mismatch, actual=np.zeros_like(expected)).wrong.any()
        if is_derivative and (may_be_zero or not np.any(mismatch.actual)):
            lines.append(f"actual = actual.clone() if {_IS_ZERO.format('actual')} else actual")
        lines += [*self._unrecorded(f"actual = {self._values(expected)}"), *_comparison(mismatch)]
        lines = self._for_each_copy(tensor, lines)
        if is_derivative and may_be_zero:
            return [f"if {tensor} is not None:", *indented(lines)]
        is_absent = is_derivative and not np.any(mismatch.actual)
        return [f"assert {tensor} is not None"] * is_absent + lines

    def _for_each_copy(self, tensor: str, lines: list[str]) -> list[str]:
        if self.around.subclass:
            return [f"for actual in held({tensor}):", *indented(lines)]
        return [f"actual = {tensor}", *lines]

    def _values(self, expected: Array | None) -> str:
        return f"actual{'.numpy(force=True)' * self._as_array(expected)}.tolist()"

    def _sharing(self, fact: Fact) -> list[str]:
        if not self.around.subclass:
            return [f"shared = addresses({fact.subject}) & addresses({fact.other})"]
        return [
            f"own, other = copies({fact.subject}), copies({fact.other})\n"
            "shared = [any(addresses(a) & addresses(b) for b in other) for a in own]"
        ]


def _comparison(mismatch: Mismatch) -> list[str]:
    expected = np.asarray(mismatch.expected)
    if elements := some_elements(mismatch):
        return [
            f"assert close({code}, {nested(np.array(value))}, atol={atol!r}), {code}"
            for code, value, atol in elements
        ]
    # Rounding the numbers that are printed must not bring the wrong ones within reach.
    is_narrow = not replace(mismatch, tolerance=2 * mismatch.tolerance).wrong.any()
    is_narrow = is_narrow and bool(mismatch.wrong.any())
    atol = repr(float(mismatch.tolerance)) if is_narrow else f"{mismatch.tolerance:.3g}"
    exact = wide(expected) if is_narrow and is_floating(expected) else expected
    return [
        f"expected = {_listed(exact, np.broadcast_to(mismatch.exempt, exact.shape))}",
        f"assert close(actual, expected, atol={atol}), (actual, expected)",
    ]


def some_elements(mismatch: Mismatch) -> list[tuple[str, float, float]]:
    """Where no one list and tolerance will do: the code for each, its value and its tolerance."""
    expected = np.asarray(mismatch.expected)
    if not (mismatch.is_comparable and (mismatch.is_by_element or expected.size > _MOST_LISTED)):
        return []
    return [
        ("actual" + "".join(f"[{each}]" for each in place), expected[place].item(), atol)
        for place, atol in mismatch.worst(_WORST_ELEMENTS)
    ]


def _typed(expected: Array | None) -> list[str]:
    if expected is None:
        return []
    kind = "(tuple(actual.shape), actual.dtype)"
    return [f"assert {kind} == ({expected.shape}, torch.{expected.dtype}), {kind}"]


def _listed(values: Array, exempt: Array) -> str:
    """`None` stands for an element that is not judged."""
    if not exempt.any():
        return nested(values) if values.size <= _MOST_LISTED else "None"
    return f"[{', '.join(map(_listed, values, exempt))}]" if values.ndim else "None"
