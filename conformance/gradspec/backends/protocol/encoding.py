"""How numbers, tensors and arguments travel, in what every JSON library reads without loss."""

from __future__ import annotations

import math
from typing import Annotated, Any, cast

import msgspec
import numpy as np

from gradspec.backends.protocol.messages import Digits, Dtype, Malformed, Real, Tensor
from gradspec.model.arrays import Array, dtype_named, is_floating, name_of, wide
from gradspec.model.program import DTYPES, Constant, Ref

# JavaScript reads every number as a double.
_MOST_EXACT = 2**53
_Integer = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] | Digits
# By NumPy's kind of dtype. msgspec works out how to check a struct only once.
_CHECKED = {
    kind: msgspec.defstruct("Checked", [("values", elements)])
    for kind, elements in [
        ("b", list[bool]),
        ("i", list[_Integer]),
        ("f", list[Real]),
        ("c", list[tuple[Real, Real]]),
    ]
}


def number(value: complex) -> Any:
    if isinstance(value, complex):
        return [number(value.real), number(value.imag)]
    if isinstance(value, int):
        return value if abs(value) < _MOST_EXACT else str(value)
    if math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def elements(array: Array) -> list[Any]:
    values: list[Any] = (wide(array) if is_floating(array) else array).ravel().tolist()
    is_plain = array.dtype.kind == "f" and math.isfinite(sum(values))
    return values if is_plain else list(map(number, values))


def encoded(array: Array) -> Tensor:
    return Tensor(cast(Dtype, name_of(array.dtype)), list(array.shape), elements(array))


def decoded(tensor: Tensor, field: str) -> Array:
    dtype, size = dtype_named(tensor.dtype), math.prod(tensor.shape)
    if len(tensor.values) != size:
        count = len(tensor.values)
        raise Malformed(f"`{field}.values` has {count} elements, and its shape has {size}")
    kind = "f" if tensor.dtype == "bfloat16" else dtype.kind
    try:
        msgspec.convert(tensor, _CHECKED[kind], from_attributes=True)
        array = np.array(tensor.values, dtype if kind in "bi" else float)
        array = (array.view(complex) if kind == "c" else array).reshape(tensor.shape)
    except (msgspec.ValidationError, OverflowError, ValueError) as error:
        cause = str(error).replace("`$", f"`{field}")
        raise Malformed(f"`{field}` is no tensor of {tensor.dtype}: {cause}") from None
    if array.dtype == dtype:
        return array
    with np.errstate(over="ignore"):
        return array.astype(dtype)


def argument(value: Any) -> Any:
    """Whatever JSON would confuse with something else is an object with one key."""
    match value:
        case Ref(name):
            return {"tensor": name}
        case Constant(name):
            return {"dtype" if name in (*DTYPES, "int32") else "constant": name}
        case list() | tuple():
            return [argument(each) for each in value]
        case float():
            return {"float": number(value)}
        case complex():
            return {"complex": number(value)}
        case int() if abs(value) >= _MOST_EXACT:
            return {"integer": number(value)}
        case slice():
            return {"slice": argument([value.start, value.stop, value.step])}
    return {"constant": "..."} if value is Ellipsis else value
