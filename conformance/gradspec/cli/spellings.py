"""The names of operators and dtypes, as people type them."""

from __future__ import annotations

import re
from collections.abc import Callable

from gradspec.model.errors import UsageError, unknown
from gradspec.spec.operator_table import FORMER_NAMES
from refgrad.registry import OPERATORS

_NAMESPACES = re.compile(r"^((torch|ops|aten|Tensor|nn|functional|F|special)(\.|::))+")
_DTYPES = {
    **dict.fromkeys(["double", "fp64", "f64"], "float64"),
    **dict.fromkeys(["float", "single", "fp32", "f32"], "float32"),
    **dict.fromkeys(["half", "fp16", "f16"], "float16"),
    **dict.fromkeys(["long", "i64"], "int64"),
    **dict.fromkeys(["cdouble", "c128"], "complex128"),
    **dict.fromkeys(["cfloat", "c64"], "complex64"),
    "bf16": "bfloat16",
}


def operators(lists: list[str] | None) -> tuple[str, ...]:
    return _each("--ops", lists, _operators)


def dtypes(lists: list[str] | None) -> tuple[str, ...]:
    return _each("--dtype", lists, _dtype)


def without_namespace(typed: str) -> str:
    """Also without the overload, as in `aten::mul.Tensor`."""
    name = _NAMESPACES.sub("", typed).removesuffix("()")
    if re.search(r"\baten\b", typed) and name not in OPERATORS:
        return (
            name.partition(".")[0]
            .replace("linalg_", "linalg.")
            .replace("special_", "special.")
            .replace("fft_", "fft.")
        )
    return name


def _each(flag: str, lists: list[str] | None, meant: Callable[[str], list[str]]) -> tuple[str, ...]:
    typed = re.findall(r"[^,\s]+", ",".join(lists or []))
    if lists and not typed:  # An empty variable must not select everything.
        raise UsageError(f"{flag} names nothing")
    return tuple(dict.fromkeys(name for each in typed for name in meant(each)))


def _operators(typed: str) -> list[str]:
    native = without_namespace(typed).lower().strip("_")
    name = native.removeprefix("native_")
    if named := [each for each in dict.fromkeys([name, native, f"_{name}"]) if each in OPERATORS]:
        return named
    found = [each.name for each in OPERATORS.values() if each.stem == name]
    found = found or [each for each, former in FORMER_NAMES.items() if former == name]
    if not found:
        raise unknown("operator", name or typed, OPERATORS, "the spec's operator table lists them")
    return found


def _dtype(typed: str) -> list[str]:
    name = re.sub(r"^(torch|np|numpy|jnp)\.", "", typed.lower())
    return ["complex128", "complex64"] if name == "complex" else [_DTYPES.get(name, name)]
