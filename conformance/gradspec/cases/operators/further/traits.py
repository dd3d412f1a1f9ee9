"""What decides which further cases an operator gets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gradspec.cases.operators.description import Call, Description
from refgrad.registry import Declaration

NARROW = ("float32", "float16", "bfloat16")
_SWEPT_SHAPE = (2, 3)
_COMBINING = ("activation", "blas", "loss", "norm", "pool", "reduce", "resample")
_OF_MASKED_SCORES = (
    "cross_entropy",
    "logcumsumexp",
    "max_pool1d",
    "max_pool2d",
    "amax",
    "max",
    "topk",
)
_WITH_A_MAXIMUM = ("max", "min", "sumexp", "topk", "sort", "kthvalue", "median", "cross_entropy")


class Further(NamedTuple):
    call: Call
    choices: dict[str, str]
    is_standard: bool


def combines(operator: Declaration, described: Description) -> bool:
    is_of_each = next(of_each_element(operator, described), None) and operator.family != "loss"
    return operator.family in _COMBINING and not is_of_each


def kinds_of(operator: Declaration, described: Description) -> Sequence[str]:
    return (*described.values, "masked") if operator.name in _OF_MASKED_SCORES else described.values


def takes_the_scale(operator: Declaration, kind: str) -> bool:
    if kind == "brimming":
        return any(each in operator.name for each in ("mean", "avg", "interpolate", "upsample"))
    if kind in ("lowest", "highest"):
        return seeks_an_extremum(operator)
    return kind in ("offset", "level", "staggered") or not multiplies(operator)


def multiplies(operator: Declaration) -> bool:
    """The result of such a one leaves the range along with its inner steps."""
    if any(each in operator.name for each in ("dist", "cosine_similarity", "attention")):
        return operator.family == "loss"
    return operator.family in ("blas", "loss") or operator.name in ("prod", "cov", "corrcoef")


def of_each_element(operator: Declaration, described: Description) -> Iterator[Call]:
    for call in described.calls if operator.family in ("elementwise", "activation", "loss") else ():
        is_unreduced = operator.family != "loss" or call.kwargs.get("reduction") == "none"
        is_plain = all(
            (each.shape, each.dtype, each.structure) == (_SWEPT_SHAPE, None, None)
            for each in call.operands
        )
        # For a loss, not to reduce is a departure already.
        is_near = call.departures < 2 or operator.family == "loss"
        if is_unreduced and is_plain and is_near and not call.is_random:
            yield call


def seeks_an_extremum(operator: Declaration) -> bool:
    return any(each in operator.name for each in _WITH_A_MAXIMUM)
