"""Calls of the elementwise operators and the comparisons."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

from gradspec.cases.operators.description import EXACT, INTEGERS, Call, Operand, call, describes
from gradspec.cases.operators.families.matrices import WITH_GAPS
from gradspec.cases.values.domains import (
    INSIDE_UNIT,
    MODERATE,
    NONZERO,
    NOT_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    REAL,
    Domain,
)
from gradspec.cases.values.edges import FINITE, MOVED, NOT_FINITE, ZEROS
from refgrad.geometry import Shape

pointwise = partial(describes, is_pointwise=True, takes_numbers=True, is_arithmetic=True)

MATRIX = (2, 3)
# The last is longer than any vector register, and no multiple of one.
_SHAPES: list[Shape] = [MATRIX, (), (1,), (0, 3), (2, 3, 1, 2), (131,)]
_BROADCASTS: list[tuple[Shape, Shape]] = [
    (MATRIX, (3,)),
    (MATRIX, ()),
    ((2, 1), (1, 3)),
    ((), (3,)),
]


def _tensors(*domains: Domain) -> Iterator[Call]:
    """Operands of one shape, then operands that broadcast."""
    for shape in _SHAPES:
        yield call(*(Operand(shape, domain) for domain in domains))
    for first, rest in _BROADCASTS if len(domains) > 1 else []:
        yield call(Operand(first, domains[0]), *(Operand(rest, each) for each in domains[1:]))
    if len(domains) > 2:
        shapes = [(3,), (2, 1), ()]
        yield call(*(Operand(*each) for each in zip(shapes, domains, strict=True)))


def _matrices(*domains: Domain) -> list[Operand]:
    return [Operand(MATRIX, domain) for domain in domains]


def _with_number(domain: Domain, *numbers: float) -> Iterator[Call]:
    for number in numbers:
        yield call(Operand(MATRIX, domain), number)


def _number_first(number: float, domain: Domain) -> Call:
    return Call((number, Operand(MATRIX, domain)), only_operator=True)


_UNARY = [
    (REAL, EXACT, "atan cos cosh erf exp sigmoid sign sin sinh tanh"),
    (REAL, INTEGERS, "abs ceil floor neg trunc"),
    (REAL, EXACT, "asinh deg2rad erfc exp2 expm1 rad2deg sinc"),
    (REAL, EXACT, "special.erfcx special.i0e special.i1e special.log_ndtr special.ndtr"),
    (REAL, INTEGERS, "positive sgn square"),
    (REAL, (), "frac frexp"),
    # Beyond these limits, float32 overflows on the way.
    (Domain(-2.5, 2.5, limits=(-80, 80)), EXACT, "i0 special.i1"),
    (NOT_NEGATIVE, INTEGERS, "log10 log2 special.entr"),
    (Domain(1.1, 4, has_zero=False, limits=(1, math.inf), closed=True), INTEGERS, "acosh"),
    (INSIDE_UNIT, INTEGERS, "atanh"),
    (PROBABILITY, (), "special.ndtri"),
    (NONZERO, INTEGERS, "reciprocal"),
    (NOT_NEGATIVE, INTEGERS, "log rsqrt sqrt"),
    (INSIDE_UNIT, INTEGERS, "acos asin erfinv"),
    (Domain(-0.75, 3, limits=(-1, math.inf), closed=True), INTEGERS, "log1p"),
]
for _domain, _takes, _names in _UNARY:
    pointwise(_names, takes=_takes)(partial(_tensors, _domain))


def _branches(main: Domain, *between_poles: tuple[float, float]) -> Iterator[Call]:
    """A function with poles has other branches, and kernels have other code for them."""
    yield from _tensors(main)
    for size, (low, high) in enumerate(between_poles, 4):
        yield call(Operand((size,), Domain(low, high, limits=(low, high))))


pointwise("lgamma digamma", takes=INTEGERS)(
    partial(_branches, POSITIVE, (-0.9, -0.2), (-3.9, -3.1))
)
pointwise("tan", takes=INTEGERS)(partial(_branches, Domain(-1.25, 1.25), (1.9, 4.4), (-7.5, -5)))
pointwise("atan2 maximum minimum fmax fmin", takes=EXACT)(partial(_tensors, REAL, REAL))
pointwise("hypot logaddexp logaddexp2")(partial(_tensors, REAL, REAL))
pointwise("ldexp")(partial(_tensors, REAL, MODERATE))

logic = partial(pointwise, values=(*ZEROS, *NOT_FINITE), takes=EXACT, is_arithmetic=False)
logic("logical_not isfinite isinf isnan")(partial(_tensors, REAL))
logic("logical_and logical_or logical_xor")(partial(_tensors, REAL, REAL))
logic("bitwise_not", values=("one-zero", "huge"))(partial(_tensors, REAL))
logic("bitwise_and bitwise_or bitwise_xor", values=("one-zero", "huge"))(
    partial(_tensors, REAL, REAL)
)


@pointwise("logit")
def _logit() -> Iterator[Call]:
    yield from _tensors(PROBABILITY)
    for eps in (1e-6, 0.25, 0.5):
        yield call(Operand(MATRIX, PROBABILITY), eps=eps)


@pointwise("polygamma", FINITE)
def _polygamma() -> Iterator[Call]:
    for each in _branches(POSITIVE, (-0.9, -0.2)):
        yield call(1, *each.args)
    for n in (0, 2, 3):
        yield call(n, Operand(MATRIX, POSITIVE))


@pointwise("mvlgamma", FINITE)
def _mvlgamma() -> Iterator[Call]:
    above_the_poles = Domain(1.25, 4, has_zero=False, limits=(1, math.inf))
    for each in _tensors(above_the_poles):
        yield call(*each.args, 2)
    yield from _with_number(above_the_poles, 1, 3)


@pointwise("nan_to_num", takes=EXACT)
def _nan_to_num() -> Iterator[Call]:
    yield from _tensors(REAL)
    for name in ("nan", "posinf", "neginf"):
        yield call(Operand(MATRIX), **{name: 1.5})
    yield call(Operand(MATRIX, structure=WITH_GAPS))


@pointwise("copysign", takes=INTEGERS)
def _copysign() -> Iterator[Call]:
    yield from _tensors(REAL, REAL)
    yield from _with_number(REAL, 1.5, -2, -0.0)


def _times_logarithm(argument: Domain) -> Iterator[Call]:
    yield from _tensors(REAL, argument)
    yield from _with_number(REAL, 1.5)
    yield call(1.5, Operand(MATRIX, argument))


pointwise("xlogy", takes=INTEGERS)(partial(_times_logarithm, POSITIVE))
pointwise("special.xlog1py", takes=INTEGERS)(
    partial(_times_logarithm, Domain(-0.75, 3, limits=(-1, math.inf)))
)


@pointwise("rsub", takes=INTEGERS)
def _rsub() -> Iterator[Call]:
    yield from _tensors(REAL, REAL)
    yield from _with_number(REAL, 1.5)
    yield call(*_matrices(REAL, REAL), alpha=-2.5)


@pointwise("float_power", takes=INTEGERS)
def _float_power() -> Iterator[Call]:
    yield from _tensors(POSITIVE, MODERATE)
    yield from _with_number(NONZERO, 2, -1)
    yield call(2.5, Operand(MATRIX, MODERATE))


@pointwise("round")
def _round() -> Iterator[Call]:
    yield from _tensors(REAL)
    for decimals in (0, 1, -1):
        yield call(Operand(MATRIX, Domain(-20, 20)), decimals=decimals)


@pointwise("mul", takes=EXACT)
@pointwise("eq ne lt le gt ge", takes=EXACT, is_arithmetic=False)
def _two_reals() -> Iterator[Call]:
    yield from _tensors(REAL, REAL)
    yield from _with_number(REAL, 1.5, 0, -2)
    yield _number_first(1.5, REAL)


@pointwise("add sub", takes=INTEGERS)
def _add() -> Iterator[Call]:
    yield from _two_reals()
    for alpha in (-2.5, 0, 1000):
        yield call(*_matrices(REAL, REAL), alpha=alpha)
    yield call(Operand(MATRIX), 1.5, alpha=2)


@pointwise("fmod floor_divide", takes=INTEGERS)
def _quotient() -> Iterator[Call]:
    yield from _tensors(REAL, NONZERO)
    yield from _with_number(REAL, 1.5, -2)


@pointwise("remainder", takes=INTEGERS)
def _remainder() -> Iterator[Call]:
    yield from _quotient()
    yield _number_first(1.5, NONZERO)


@pointwise("div", takes=INTEGERS)
def _div() -> Iterator[Call]:
    yield from _remainder()
    for mode in ("floor", "trunc"):
        yield call(*_matrices(REAL, NONZERO), rounding_mode=mode)
        yield call(Operand(MATRIX), -1.5, rounding_mode=mode)


@pointwise("pow", takes=INTEGERS)
def _pow() -> Iterator[Call]:
    yield from _tensors(NOT_NEGATIVE, MODERATE)
    yield from _with_number(REAL, 0, 1, 2, 3)
    yield from _with_number(NONZERO, -1, -2)
    yield from _with_number(POSITIVE, 0.5, -0.5, 1.7)
    yield call(2.5, Operand(MATRIX, MODERATE))
    yield _number_first(1.5, MODERATE)


def _scaled_product(last: Domain) -> Iterator[Call]:
    yield from _tensors(REAL, REAL, last)
    for value in (-2.5, 0, 1000):
        yield call(*_matrices(REAL, REAL, last), value=value)


pointwise("addcmul", takes=INTEGERS)(partial(_scaled_product, REAL))
pointwise("addcdiv")(partial(_scaled_product, NONZERO))


@pointwise("lerp", (*FINITE, "nan"))
def _lerp() -> Iterator[Call]:
    yield from _tensors(REAL, REAL, REAL)
    for weight in (0.3, 0, 1, -1.5):
        yield call(*_matrices(REAL, REAL), weight)


@pointwise("clamp", takes=INTEGERS)
def _clamp() -> Iterator[Call]:
    yield from _tensors(REAL, Domain(-2, 0.5), Domain(-0.5, 2))
    for bound in ("min", "max"):
        yield call(Operand(MATRIX), **{bound: Operand(MATRIX)})
        yield call(Operand(MATRIX), **{bound: 0.5})
    for low, high in [(-1, 1.5), (0, 0), (1, -1), (-100, 100)]:
        yield call(Operand(MATRIX), low, high)


@pointwise("where", MOVED, EXACT)
def _where() -> Iterator[Call]:
    for each in _tensors(REAL, REAL, REAL):
        condition, *choices = each.operands
        yield Call((Operand(condition.shape, dtype="bool"), *choices), receiver=1)
    for with_number in [(Operand(MATRIX), 1.5), (0, Operand(MATRIX))]:
        yield Call((Operand(MATRIX, dtype="bool"), *with_number), receiver=1, takes_out=False)
