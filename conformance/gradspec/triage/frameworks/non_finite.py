"""What a sound framework may make of a NaN or an infinity, where PyTorch makes something else."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gradspec.backends.adapters.arguments import named
from gradspec.backends.adapters.spelling import call_of
from gradspec.model.arrays import Array, gaps, is_complex, is_floating, wide
from gradspec.model.facts import DERIVATIVES, Aspect, Fact
from gradspec.model.finding import Mismatch
from gradspec.model.hashing import weights
from gradspec.model.program import Program, Step, spell
from gradspec.oracle.answers import Oracle
from gradspec.oracle.formulas import oracle_with

# A NaN has no place in an order, so these may take it for the least or the greatest number.
_ORDERING = (
    "maximum minimum clamp amax amin max min max.all min.all sort topk kthvalue median median.all "
    "mode max_pool2d max_pool3d adaptive_max_pool2d multi_margin_loss multilabel_margin_loss "
    "relu hardtanh threshold sign sgn relu6 hardsigmoid aminmax argmax argmin cummax cummin msort "
    "max_pool1d adaptive_max_pool1d adaptive_max_pool3d hinge_embedding_loss margin_ranking_loss"
)
# These choose a branch by comparisons, all of which a NaN fails. So it may count as zero.
_BRANCHING = "hardshrink softshrink leaky_relu prelu rrelu elu celu selu"
_ROUNDINGS = 8


class Reading(NamedTuple):
    """Another answer, and how far from it each element may be. Where that is NaN, there is none."""

    values: Array
    tolerance: Array


def sensible_elements(oracle: Oracle, mismatch: Mismatch) -> Array:
    """Where the backend's answer is one of those that a NaN or an infinity leaves open."""
    sensible = _is_complex_infinity(oracle, mismatch)
    for each in other_readings(oracle, mismatch.fact, mismatch.tolerance):
        sensible = sensible | (gaps(each.values, mismatch.actual) <= each.tolerance)
    return np.asarray(sensible)


def other_readings(oracle: Oracle, fact: Fact, tolerance: float | Array) -> Iterator[Reading]:
    expected = oracle.answer.facts[fact]
    eps = oracle.answer.precision.eps * is_floating(expected)

    def near(answer: Array) -> Reading:
        """The tolerance is the case's own, so that a huge stand-in cannot widen it."""
        if answer.shape != expected.shape:
            return Reading(expected, np.full(expected.shape, np.nan))
        rounding = _ROUNDINGS * eps * np.abs(np.nan_to_num(answer, posinf=0, neginf=0))
        return Reading(answer, np.asarray(tolerance + rounding))

    if fact.aspect is Aspect.COTANGENT_GRADIENT:
        # A NaN, such as the mean of nothing, has no derivative.
        is_nan = np.isnan(wide(oracle.answer.facts[Fact(Aspect.KEPT, fact.subject)]))
        for each in (np.nan, 0):
            yield Reading(np.full(expected.shape, each), np.where(is_nan, 0, np.nan))
    elif fact.aspect in DERIVATIVES:
        yield from map(near, _at_poles(oracle, fact))
    else:
        if fact.aspect is Aspect.PRIMAL:
            fact = Fact(Aspect.READBACK if oracle.program.after else Aspect.VALUE, fact.subject)
        yield from map(near, _with_nans_replaced(oracle, fact))
        if limits := [near(each) for each in _limits(oracle, fact)]:
            yield _common(limits[0], limits[1], np.isnan(wide(expected)))


def _at_poles(oracle: Oracle, fact: Fact) -> Iterator[Array]:
    """Where a derivative is infinite, another formula may give the other infinity, or NaN."""
    program, expected = oracle.program, wide(oracle.answer.facts[fact])
    if not (is_pole := np.isinf(expected)).any():
        return
    others: list[tuple[Oracle | None, np.ufunc]] = [
        (_at_plus_zero(program), np.isinf),
        (_rewritten(_logit_as_a_logarithm, program), np.isinf),
    ]
    if not is_complex(expected):
        others.append((_rewritten(_with_a_nan_slope_at_poles, program), np.isnan))
    for other, is_allowed in others:
        if other and (answer := _answer(other, fact)).shape == expected.shape:
            yield np.where(is_pole & is_allowed(answer), answer, expected)


def _at_plus_zero(program: Program) -> Oracle | None:
    """A pole at -0.0 is the one at 0.0, and its slope may have the sign of either side."""
    real = {name: each for name, each in program.buffers.items() if not is_complex(each)}
    if not any(np.signbit(wide(each)[each == 0]).any() for each in real.values()):
        return None
    unsigned = {name: np.where(e == 0, np.zeros_like(e), e) for name, e in real.items()}
    return Oracle(replace(program, buffers={**program.buffers, **unsigned}))


def _logit_as_a_logarithm(step: Step) -> str | None:
    """At -0.0 PyTorch's `log` has the slope -inf, and its `logit` that of 0.0."""
    if step.op != "logit" or named(step, str)["eps"] is not None:
        return None
    return "{0}.log() - (1 - {0}).log()".format(step.operands[0])


def _with_a_nan_slope_at_poles(step: Step) -> str | None:
    """`0 ** y` is infinite all around a negative `y`, so it has no slope by `y` from any side."""
    if step.op not in ("pow", "float_power"):
        return None
    base, exponent = (spell(named(step, str)[name]) for name in ("input", "exponent"))
    if exponent not in step.operands:
        return None
    # The root adds zero, with a slope of zero times infinity.
    return f"""if {exponent}.is_floating_point():
    is_pole = ({base} == 0) & ({exponent} < 0) & {exponent}.isfinite()
    {exponent} = {exponent} + ({exponent} * 0).where(is_pole, 1).sqrt().where(is_pole, 0)
{call_of(step)}"""


@np.errstate(invalid="ignore", over="ignore")
def _common(first: Reading, second: Reading, where: Array) -> Reading:
    """What lies within both."""
    low = np.maximum(first.values - first.tolerance, second.values - second.tolerance)
    high = np.minimum(first.values + first.tolerance, second.values + second.tolerance)
    is_one = (gaps(first.values, second.values) == 0) & (first.tolerance >= 0)
    tolerance = np.where(is_one, first.tolerance, (high - low) / 2)
    values = np.where(is_one, first.values, (low + high) / 2)
    return Reading(values, np.where(where & (tolerance >= 0), tolerance, np.nan))


def _is_complex_infinity(oracle: Oracle, mismatch: Mismatch) -> Array:
    """Which parts a pole or an overflow makes infinite, and which NaN, is open (CPLX-4)."""
    expected, actual = wide(mismatch.expected), wide(mismatch.actual)
    is_computed = all(np.isfinite(wide(each)).all() for each in oracle.program.buffers.values())
    is_open = is_computed and is_complex(expected)
    is_open &= mismatch.fact.aspect is not Aspect.COTANGENT_GRADIENT
    return np.asarray(is_open & ~np.isfinite(expected) & ~np.isfinite(actual))


def _with_nans_replaced(oracle: Oracle, fact: Fact) -> Iterator[Array]:
    program, largest = _forward_only(oracle.program), oracle.answer.precision.largest
    if not any(np.isnan(wide(each)).any() for each in program.buffers.values()):
        return
    for stand_in in (-math.inf, -largest, 0, largest, math.inf):
        if other := _rewritten(partial(_taking_nan_for, stand_in), program):
            answer = _answer(other, fact)
            # A finite stand-in marks where the NaN itself ends up, as in a sort.
            yield np.where(np.abs(answer) == largest, np.nan, answer)


def _taking_nan_for(stand_in: float, step: Step) -> str | None:
    def replaced(name: str) -> str:
        filled = f"{name}.masked_fill({name} != {name}, {stand_in})"
        return f"{name} = {filled} if {name}.is_floating_point() else {name}\n"

    is_ordering = step.op in _ORDERING.split() or _keeps_one(step)
    if is_ordering if stand_in else step.op in _BRANCHING.split():
        return "".join(map(replaced, step.operands)) + call_of(step)
    if step.op in ("sign", "sgn"):  # PyTorch's sign of a NaN is 0, and NumPy's is NaN.
        return "{0}.sign().where({0} == {0}, {0})".format(step.operands[0])
    # These norms are the greatest and the least size, so a NaN may be passed over.
    order = {0: math.inf, math.inf: -math.inf}.get(stand_in)
    if step.op not in ("norm", "dist") or order is None:
        return None
    if order not in (*step.args, *step.kwargs.values()):
        return None
    if step.op == "norm":
        return replaced(step.operands[0]) + call_of(step)
    apart = f"apart = {step.operands[0]} - {step.operands[-1]}\n"
    return f"{apart}{replaced('apart')}apart.norm({order})"


def _keeps_one(step: Step) -> bool:
    """Whether it scatters, and keeps the greatest or the least of what meets in one place."""
    arguments = (*step.args, *step.kwargs.values())
    is_scatter = step.op in ("scatter_reduce", "index_reduce")
    return is_scatter and any(each in arguments for each in ("amax", "amin"))


def _limits(oracle: Oracle, fact: Fact) -> Iterator[Array]:
    """PyTorch may make a NaN of an infinity although the result has a limit, as `silu` has."""
    program, huge = _forward_only(oracle.program), math.sqrt(oracle.answer.precision.largest) / 4
    buffers = program.buffers
    # A complex infinity is approached from no one side.
    is_real = not any(map(is_complex, (oracle.answer.facts[fact], *buffers.values())))
    if not (is_real and any(np.isinf(wide(each)).any() for each in buffers.values())):
        return
    # Two approaches at uneven speeds, as `inf - inf` and `sin(inf)` have no limit.
    for side in (1, -1):
        buffers = {
            name: _finite(each, huge * (1 + side * weights(f"limit/{name}", each.shape) / 8))
            for name, each in program.buffers.items()
        }
        near = _answer(Oracle(replace(program, buffers=buffers)), fact)
        yield np.where(np.abs(near) > math.sqrt(huge), np.copysign(np.inf, near), near)


def _finite(values: Array, sizes: Array) -> Array:
    if not is_floating(values):
        return values
    given = wide(values)
    return np.where(np.isinf(given), np.copysign(sizes, given), given).astype(values.dtype)


def _forward_only(program: Program) -> Program:
    return program.with_vectors({}, {})


def _rewritten(formula_of: Callable[[Step], str | None], program: Program) -> Oracle | None:
    """`None` if no step has another formula."""
    formulas = {at: each for at, step in enumerate(program.steps) if (each := formula_of(step))}
    return oracle_with(program, formulas) if formulas else None


def _answer(other: Oracle, fact: Fact) -> Array:
    """Empty if that run was refused before it got so far."""
    return wide(other.answer.facts.get(fact, ()))
