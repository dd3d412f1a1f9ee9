"""Finds the mistakes in an adapter that show without running a case."""

from __future__ import annotations

import difflib
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator

from gradspec.backends.adapters.arguments import HELPERS, REQUIRED, parameters_of
from gradspec.backends.adapters.declaration import Framework, Spelling, operator_of
from gradspec.backends.adapters.spelling import names_in
from gradspec.model.program import DTYPES
from refgrad.registry import OPERATORS, Forms

_VJP = ("function", "inputs", "cotangents", "create_graph")
_ARGUMENTS_OF_FIELDS = {
    "tensor": ("array", "dtype"),
    "vjp": _VJP,
    "second_vjp": _VJP,
    "jvp": ("function", "inputs", "tangents"),
    "vmap": ("function", "dims"),
    **dict.fromkeys(["checkpoint", "jit"], ("function",)),
    "device": ("device",),
    "seed": ("seed",),
    **dict.fromkeys(["to_numpy", "dtype_name", "track"], ("tensor",)),
}
_KEYS = {*OPERATORS, *HELPERS} | {
    f"{name}_"
    for name, each in OPERATORS.items()
    if (Forms.INPLACE in each.forms or each.takes_inplace_flag) and not name.endswith("_")
}


def mistakes(framework: Framework) -> Iterator[str]:
    yield from _unknown("dtypes", framework.dtypes, [*DTYPES, "int32"])
    if not {"float32", "float64"} & framework.dtypes.keys():
        yield "`dtypes` needs float32 or float64"
    for device, lacked in framework.dtypes_lacked_on.items():
        yield from _unknown("dtypes_lacked_on", lacked.split(), framework.dtypes)
        if not {"float32", "float64"} & framework.on(device).dtypes.keys():
            yield f"`dtypes_lacked_on` leaves {device} neither float32 nor float64"
    if framework.order not in (1, 2):
        yield f"`order` is {framework.order!r}, and not 1 or 2"
    yield from _in_convention(framework)
    for field, arguments in _ARGUMENTS_OF_FIELDS.items():
        if (spelling := getattr(framework, field)) is not None:
            yield from _in_spelling(field, spelling, arguments)
    for field in ("once_differentiable", "mutable_views"):
        yield from _unknown(field, getattr(framework, field).split(), OPERATORS)
    for field in ("version_check", "lacks", "refuses"):
        try:
            re.compile(getattr(framework, field) or "")
        except re.error as error:
            yield f"`{field}` is not a regular expression: {error}"
    yield from _in_table(framework)
    for each in framework.differences:
        yield from _unknown("differences", each.operators.split(), OPERATORS)
        for op in OPERATORS.keys() & each.operators.split():
            yield from _in_spelling(f"when, for {op}", each.when, parameters_of(op))
            if each.gives is not None:
                offered = [*parameters_of(op), "call"]
                yield from _in_spelling(f"gives, for {op}", each.gives, offered)


def _in_convention(framework: Framework) -> Iterator[str]:
    declared, choices = framework.complex_gradients, "'pytorch', or 'conjugate' as in JAX"
    if declared is None and framework.has_complex:
        yield f"`dtypes` has a complex one, so `complex_gradients` must be {choices}"
    elif declared not in (None, "pytorch", "conjugate"):
        yield f"`complex_gradients` is {declared!r}, and not {choices}"
    elif declared == "conjugate" and "conj" not in framework.table:
        yield "`complex_gradients` is 'conjugate', so `operators` needs conj"


def _in_table(framework: Framework) -> Iterator[str]:
    counts = Counter(name for names in framework.operators for name in names.split())
    yield from (f"`operators` has {name} twice" for name, count in counts.items() if count > 1)
    yield from _unknown("operators", counts, _KEYS)
    for key, spelling in framework.table.items():
        if key in _KEYS:
            parameters = parameters_of(operator_of(key))
            needed = [name for name, default in parameters.items() if default is REQUIRED]
            yield from _in_spelling(key, spelling, [*parameters, "op"], needed)


def _in_spelling(
    where: str,
    spelling: Spelling | Callable[..., object],
    offered: Collection[str],
    needed: Collection[str] = (),
) -> Iterator[str]:
    try:
        taken = names_in(spelling)
    except (TypeError, ValueError) as error:
        yield f"`{where}` is neither a format string nor a function: {error}"
        return
    for name in sorted(taken.difference(offered)):
        yield f"`{where}` has no argument {name!r}; it has {', '.join(offered)}"
    yield from (f"`{where}` does not use {name!r}" for name in needed if name not in taken)


def _unknown(field: str, names: Collection[str], known: Collection[str]) -> Iterator[str]:
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(str(name), known, n=1)
            yield f"`{field}` has the unknown name {name!r}" + "".join(
                f"; did you mean {each}?" for each in close
            )
