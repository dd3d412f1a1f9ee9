"""Python's own spellings for tensors: `a + b`, `a += b`, `len(a)`, `float(a)` and so on."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from . import ops as ops  # Declares the operators that the syntax stands for.
from .dtypes import NUMBER_TYPES, Array
from .errors import invalid_call
from .registry import FUNCTIONS, method
from .tensors import Tensor

_OPERAND_TYPES = (Tensor, *NUMBER_TYPES)
_ARITHMETIC = {
    "add": "add",
    "sub": "sub",
    "mul": "mul",
    "truediv": "div",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "pow",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift",
}
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_UNARY = {"neg": "neg", "abs": "abs", "invert": "bitwise_not"}


def _binary(name: str, call: Callable[..., Any], *, swap: bool = False) -> None:
    @method(f"__{name}__")
    def apply(self: Tensor, other: Any) -> Any:
        if not isinstance(other, _OPERAND_TYPES):
            return NotImplemented
        return call(other, self) if swap else call(self, other)


def _arithmetic(name: str, operator: str) -> None:
    _binary(name, FUNCTIONS[operator])
    _binary(f"r{name}", FUNCTIONS[operator], swap=True)
    _binary(f"i{name}", getattr(Tensor, f"{operator}_"))


for _name, _operator in _ARITHMETIC.items():
    _arithmetic(_name, _operator)


for _name in (*_COMPARISONS, "matmul"):
    _binary(_name, FUNCTIONS[_name])
_binary("rmatmul", FUNCTIONS["matmul"], swap=True)
for _name, _operator in _UNARY.items():
    method(f"__{_name}__")(getattr(Tensor, _operator))

method("__pos__")(lambda self: self)
method("__bool__")(lambda self: bool(self.item()))
method("__int__")(lambda self: int(self.item()))
method("__float__")(lambda self: float(self.item()))
method("__complex__")(lambda self: complex(self.item()))
method("__contains__")(lambda self, element: bool(self.eq(element).any()))
Tensor.T = property(lambda self: self.permute(tuple(reversed(range(self.ndim)))))  # type: ignore[attr-defined]


@method("__index__")
def _as_index(self: Tensor) -> int:
    if self.dtype.can_require_grad or self.numel() != 1:
        raise invalid_call("only an integer tensor of one element can be an index", TypeError)
    return int(self.item())


@method("__len__")
def _length(self: Tensor) -> int:
    if self.ndim == 0:
        raise invalid_call("a 0-d tensor has no length", TypeError)
    return self.shape[0]


@method("__iter__")
def _rows(self: Tensor) -> Iterator[Tensor]:
    if self.ndim == 0:
        raise invalid_call("a 0-d tensor has no rows", TypeError)
    rows: tuple[Tensor, ...] = FUNCTIONS["unbind"](self)
    return iter(rows)


@method("__format__")
def _formatted(self: Tensor, specification: str) -> str:
    return format(self.item() if self.ndim == 0 else repr(self), specification)


@method("__array__")
def _as_array(self: Tensor, dtype: Any = None, copy: bool | None = None) -> Array:
    return self.numpy().astype(dtype or self.dtype.numpy, copy=bool(copy))
