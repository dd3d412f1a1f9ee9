"""An operator's described calls with complex operands, and what varies only among those."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gradspec.cases.operators.description import Call, Description, Operand
from gradspec.cases.operators.families import DESCRIPTIONS
from gradspec.cases.operators.invariants import Outputs, Tensors
from gradspec.cases.operators.recipe import OPERAND_NAMES, REFUSED_FORMS, forms_of, write_forms
from gradspec.cases.operators.variations import axes_of
from gradspec.cases.values import complex_values, edges
from gradspec.cases.values.domains import NONZERO, REAL
from gradspec.cases.values.layouts import LAZY_LAYOUTS, LAZY_OPS
from gradspec.model.program import COMPLEX_DTYPES, Constant
from refgrad.complex_support import Support
from refgrad.registry import FUNCTIONAL, Declaration, Forms

# What these cases use beside their own operator.
HELPERS = (*LAZY_OPS, "complex")
UP_TO_A_TURN = ("logaddexp", "logcumsumexp")
_DOUBLE, _SINGLE = {"dtype": "complex128"}, {"dtype": "complex64"}
_MIXED = ({"dtype": "real-complex"}, {"dtype": "complex-real"})
# The numbers among the arguments that may be complex.
_FACTORS = ("alpha", "beta", "value", "other", "input", "exponent", "weight")
_MOST_OPERANDS = 4


class Complex(NamedTuple):
    call: Call
    choices: dict[str, str]
    is_standard: bool = False
    is_smoke: bool = False
    # Whether the default selection has it.
    is_sampled: bool = False


def complex_cases(operator: Declaration, *, only_sampled: bool) -> Iterator[Complex]:
    described, support = DESCRIPTIONS[operator.name], operator.complex_support
    if support is Support.NONE or operator.family == "random":
        return
    first = adapted(operator, described.calls[0])
    if support is Support.REFUSED:
        yield Complex(described.calls[0], _SINGLE, is_standard=True, is_smoke=True)
        return
    sample = [{"x": "conjugated"} | _SINGLE, _DOUBLE | {"cotangent": "conjugated"}]
    yield from (Complex(first, each, is_standard=True, is_sampled=True) for each in sample)
    if only_sampled and not described.needs_complex:
        return
    seen = {(first.label, str(each)) for each in sample}
    for call, choices in _varied(operator, described):
        if (call.label, str(choices)) not in seen:
            seen.add((call.label, str(choices)))
            is_plain = call.label == first.label and choices in (_DOUBLE, _SINGLE)
            is_standard = call.label == first.label or (call.departures < 2 and choices == _DOUBLE)
            yield Complex(call, choices, is_standard, is_plain, described.needs_complex)


def _varied(operator: Declaration, described: Description) -> Iterator[tuple[Call, dict[str, str]]]:
    calls = [adapted(operator, each) for each in described.calls if not each.is_random]
    for call in [*calls, *_with_complex_arguments(operator, calls)]:
        yield call, _DOUBLE
        if call.departures > 1:
            continue
        names = [
            n
            for n, e in zip(OPERAND_NAMES[:_MOST_OPERANDS], call.operands, strict=False)
            if not e.dtype
        ]
        yield call, _SINGLE
        yield call, dict.fromkeys(names, "conjugated") | _DOUBLE
        is_of_each = operator.family in ("elementwise", "activation", "complex")
        for kind in complex_values.KINDS if is_of_each else ():
            yield from ((call, {"values": kind} | each) for each in (_DOUBLE, _SINGLE))
        if len(names) > 1 or any(map(_is_complex, call.args)):
            yield from ((call, each) for each in _MIXED)
        if call is calls[0]:
            yield from ((call, each) for each in _of_the_first(operator, call, names))


def _is_complex(argument: Any) -> bool:
    return type(argument) is complex or (
        isinstance(argument, Constant) and "complex" in argument.name
    )


def _of_the_first(operator: Declaration, call: Call, names: list[str]) -> Iterator[dict[str, str]]:
    """Each choice alone, and each form and operand with a lazy bit."""
    axes = dict(axes_of(operator, call))
    # Arithmetic on complex infinities has no agreed result.
    kinds = (
        *edges.ZEROS,
        "tiny",
        "huge",
        *edges.NOT_FINITE * (operator.family in ("compare", "shape")),
    )
    axes["values"] = [
        *(each for each in axes["values"] if each in kinds),
        *["axes"] * all(e.domain in (REAL, NONZERO) for e in call.operands),
    ]
    axes["form"] = [*axes["form"], *["out-conjugated"] * (Forms.OUT in operator.forms)]
    axes |= {name: [*axes[name], *LAZY_LAYOUTS] for name in names}
    del axes["dtype"]
    for axis, choices in axes.items():
        yield from ({axis: each} | _DOUBLE for each in choices)
    yield from ({"values": each} | _SINGLE for each in axes["values"])
    forms = [each for each in forms_of(operator)[1:] if each in (*write_forms(operator), "out")]
    for form in (each for each in forms if each not in REFUSED_FORMS):
        for name in names:
            yield from ({"form": form, name: each} | _DOUBLE for each in LAZY_LAYOUTS)
        yield from ({"form": form} | each for each in _MIXED * (len(names) > 1))
    for name in names[1:]:
        yield {"x": "adjoint", name: "adjoint"} | _SINGLE
        yield {"tracked": name, "x": "conjugated"} | _DOUBLE


def _up_to_a_turn(call: Call, got: Tensors) -> Outputs:
    """The imaginary part of a logarithm of a sum is open by whole turns (CPLX-4)."""
    return {"summed": got.result.exp()}


def adapted(operator: Declaration, call: Call) -> Call:
    """A function of each element has no limits to keep to, and a dtype to sum in is complex."""
    if operator.family == "elementwise":
        call = call.with_operands([*map(_unlimited, call.operands)])
    if operator.name in UP_TO_A_TURN:
        call = call.but(invariants=_up_to_a_turn)
    if operator.name == "cholesky_inverse" and not call.operands[0].may_be_tracked:
        # LAPACK takes the diagonal of a factor for real, and for that it must be.
        structure = call.operands[0].structure
        call = call.with_operands(
            [
                replace(
                    call.operands[0], structure=structure and structure._replace(project=np.asarray)
                )
            ]
        )
    if isinstance(dtype := call.kwargs.get("dtype"), Constant) and dtype.name in COMPLEX_DTYPES:
        call = call.but(kwargs=call.kwargs | {"dtype": Constant(COMPLEX_DTYPES[dtype.name])})
    return call


def _unlimited(operand: Operand) -> Operand:
    if operand.domain.low == REAL.low:
        return operand
    return replace(operand, domain=REAL if operand.domain.has_zero else NONZERO)


def _with_complex_arguments(operator: Declaration, calls: list[Call]) -> Iterator[Call]:
    """Each number that may be complex once is, and a cast goes to each complex dtype."""
    seen: set[Any] = set()
    for call in (each for each in calls if each.departures < 2):
        for name, given in call.by_name(operator).items():
            is_factor = name in _FACTORS and operator.module != FUNCTIONAL
            if is_factor and type(given) is float and (name, call.only_operator) not in seen:
                seen.add((name, call.only_operator))
                yield call.with_argument(operator, name, 1.5 - 0.75j).but(departures=1)
    for dtype in COMPLEX_DTYPES.values() if operator.name == "to" else ():
        yield Call((calls[0].args[0], Constant(dtype)))
