"""Invariants: what is compared where a result is not unique, as `Q @ R` is for a QR factorisation.

An operator's description gives them as a function from `Tensors` to outputs by name. It is ordinary
PyTorch code, but its tensors are symbols, which record each operation as a step of the program.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial, partialmethod
from typing import Any, NamedTuple

from gradspec.model.program import GETITEM, Form, Ref, Step, leaves_of, with_leaves


@dataclass(frozen=True, eq=False)
class Symbol:
    name: str
    # Shared by all the symbols of one trace.
    steps: list[Step]

    def __getattr__(self, op: str) -> Callable[..., Symbol]:
        return partial(_record, op, Form.METHOD, self)

    def __getitem__(self, subscript: Any) -> Symbol:
        return _record(GETITEM, Form.METHOD, self, subscript)

    @property
    def mT(self) -> Symbol:
        return self.transpose(-2, -1)

    @property
    def values(self) -> Symbol:
        """Of the call that has just given values and indices."""
        self.steps[-1] = replace(self.steps[-1], item=0)
        return self

    def _binary(self, op: str, other: Any) -> Symbol:
        return _record(op, Form.OPERATOR, self, other)

    def __rmul__(self, other: Any) -> Symbol:
        return _record("mul", Form.OPERATOR, other, self)

    def __lt__(self, other: Any) -> Symbol:
        return self._binary("lt", other)

    __add__, __sub__ = partialmethod(_binary, "add"), partialmethod(_binary, "sub")
    __mul__, __truediv__ = partialmethod(_binary, "mul"), partialmethod(_binary, "div")
    __le__ = partialmethod(_binary, "le")
    __gt__, __ge__ = partialmethod(_binary, "gt"), partialmethod(_binary, "ge")
    __matmul__ = partialmethod(_binary, "matmul")


def function(op: str, *args: Any) -> Symbol:
    """`function("linalg.lu_solve", ...)` stands for `torch.linalg.lu_solve(...)`."""
    return _record(op, Form.FUNCTION, *args)


def _record(op: str, form: Form, *args: Any, **kwargs: Any) -> Symbol:
    steps = next(each.steps for each in leaves_of(args) if isinstance(each, Symbol))
    given = with_leaves(args, lambda each: Ref(each.name) if isinstance(each, Symbol) else each)
    name = f"t{len(steps) + 1}"
    steps.append(Step(op, form, given, kwargs, name))
    return Symbol(name, steps)


class Tensors:
    """The operand `x` and the results: `result`, or PyTorch's names, or `part0` and so on."""

    def __init__(
        self,
        renamed: Mapping[str, str],
        *,
        is_tied: bool,
        is_finite: bool = True,
        is_complex: bool = False,
    ) -> None:
        # Whether the reference chose an index among equal elements, and whether `x` is finite.
        self.is_tied, self.is_finite = is_tied, is_finite
        self._renamed, self.steps, self.is_complex = renamed, list[Step](), is_complex

    def adjoint(self, matrices: Symbol) -> Symbol:
        return function("adjoint", matrices) if self.is_complex else matrices.mT

    def squares(self, factor: Symbol) -> Symbol:
        """No sign changes them, and no phase."""
        return _record("mul", Form.OPERATOR, factor, factor.conj() if self.is_complex else factor)

    def __getattr__(self, name: str) -> Symbol:
        return Symbol(self._renamed.get(name, name), self.steps)


Outputs = Mapping[str, Symbol]


class Trace(NamedTuple):
    steps: list[Step]
    # None if the results themselves are compared.
    outputs: list[str]


def traced(invariants: Callable[[Tensors], Outputs], tensors: Tensors) -> Trace:
    names = {symbol.name: name for name, symbol in invariants(tensors).items()}
    steps = [step.renamed(lambda name: names.get(name, name)) for step in tensors.steps]
    return Trace(steps, list(names.values()))
