"""Sums of products over any dimensions."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from typing import Any

from ..composite import composite
from ..errors import require
from ..geometry import broadcast_shapes, wrap_dims
from ..promotion import identical_floating, promoted_alike
from ..registry import FUNCTIONAL, LINALG, Forms
from ..tensors import Tensor
from .blas import dot
from .several_views import listed

WITH_OUT = Forms.FUNCTION | Forms.OUT
# A letter, or for a dimension under the ellipsis its place from the end.
Labels = list[Any]
Term = tuple[Tensor, Labels]


def _labels(subscript: str, under_ellipsis: int) -> Labels:
    before, ellipsis, after = subscript.partition("...")
    return [*before, *range(-under_ellipsis * bool(ellipsis), 0), *after]


def _term(operand: Tensor, subscript: str) -> Term:
    """A label that is repeated takes the diagonal."""
    labels = _labels(subscript, operand.ndim - len(subscript.replace("...", "")))
    require(len(labels) == operand.ndim, f"{subscript!r} does not fit rank {operand.ndim}")
    for label in [each for each, count in Counter(labels).items() for _ in range(count - 1)]:
        first, second = [at for at, each in enumerate(labels) if each == label][:2]
        require(operand.shape[first] == operand.shape[second], f"{label!r} has two sizes")
        operand = operand.diagonal(0, first, second)
        labels = [each for at, each in enumerate(labels) if at not in (first, second)] + [label]
    return operand, labels


def _only(term: Term, wanted: Labels) -> Tensor:
    """Sums over the other labels, and puts these in order."""
    operand, labels = term
    dropped = [at for at, each in enumerate(labels) if each not in wanted]
    kept = [each for each in labels if each in wanted]
    summed = operand.sum(dropped) if dropped else operand
    return summed.permute([kept.index(each) for each in wanted])


def _contracted(left: Term, right: Term, needed: Labels) -> Term:
    """As one batch of matrix products."""
    sizes = [dict(zip(labels, each.shape, strict=True)) for each, labels in (left, right)]
    shared = {
        e: broadcast_shapes((sizes[0][e],), (sizes[1][e],))[0] for e in left[1] if e in right[1]
    }
    batch, inner = [e for e in shared if e in needed], [e for e in shared if e not in needed]
    rows, columns = ([e for e in own if e in needed and e not in shared] for own in sizes)
    size = sizes[0] | sizes[1] | shared

    def matrices(term: Term, *groups: Labels) -> Tensor:
        order = [each for group in groups for each in group]
        whole = _only(term, order).expand([size[each] for each in order])
        return whole.reshape([math.prod(size[each] for each in group) for group in groups])

    product = matrices(left, batch, rows, inner) @ matrices(right, batch, inner, columns)
    labels = batch + rows + columns
    return product.reshape([size[each] for each in labels]), labels


def _evaluated(equation: str, operands: Sequence[Tensor]) -> Tensor:
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    subscripts = inputs.split(",")
    is_valid = all(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", e) for e in [*subscripts, output])
    require(
        is_valid and len(subscripts) == len(operands), f"{equation!r} does not fit the operands"
    )
    terms = list(map(_term, operands, subscripts))
    known = {label for _, labels in terms for label in labels}
    if not arrow:
        output = "..." + "".join(sorted(e for e in inputs if e.isalpha() and inputs.count(e) == 1))
    wanted = _labels(output, sum(isinstance(each, int) for each in known))
    require(len(known.intersection(wanted)) == len(wanted), f"{output!r} has a stray label")
    while len(terms) > 1:
        later = [label for _, labels in terms[2:] for label in labels]
        terms[:2] = [_contracted(terms[0], terms[1], wanted + later)]
    return _only(terms[0], wanted)


@composite(saves="operands")
def einsum_of_several(equation: str, operands: Sequence[Tensor]) -> Tensor:
    return _evaluated(equation, operands)


@composite("blas", Forms.FUNCTION, "operands", aliases=True, inlined=True)
def einsum(equation: str, *operands: Tensor) -> Any:
    """Of a single operand with nothing to sum, it is a view."""
    given = listed(operands)
    require(isinstance(equation, str), "the reference takes an equation", NotImplementedError)
    return (_evaluated if len(given) == 1 else einsum_of_several)(equation, given)


@composite("blas", WITH_OUT, "a b")
def tensordot(a: Tensor, b: Tensor, dims: int | Sequence[Sequence[int]] = 2) -> Tensor:
    """Over the last `dims` dimensions of `a` and the first of `b`, or over two lists of them."""
    require(not isinstance(dims, int) or 0 <= dims <= min(a.ndim, b.ndim), "dims is out of range")
    require(isinstance(dims, int) or len(dims) == 2, "expected two lists of dimensions", ValueError)
    own, other = (range(-dims, 0), range(dims)) if isinstance(dims, int) else dims
    require(len(own) == len(other), "the two lists of dimensions must be equally long")
    paired = dict(zip(wrap_dims(other, b.ndim), wrap_dims(own, a.ndim), strict=True))
    left, right = list(range(a.ndim)), [paired.get(each, a.ndim + each) for each in range(b.ndim)]
    free = [each for each in left + right if each not in paired.values()]
    return _contracted((a, left), (b, right), free)[0]


@composite("blas", saves="input other")
def inner(input: Tensor, other: Tensor) -> Any:
    if not (input.ndim and other.ndim):
        return input * other
    require(input.shape[-1] == other.shape[-1], "the last dimensions must have one size")
    return tensordot.function(input, other, [[-1], [-1]])


@composite("blas", saves="input other")
def vdot(input: Tensor, other: Tensor) -> Any:
    return dot.function(input.conj(), other)


@composite("blas", WITH_OUT, "x y", module=LINALG, dtype=identical_floating)
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    return (x.conj() * y).sum(dim)


@composite("blas", saves="input other", dtype=promoted_alike)
def kron(input: Tensor, other: Tensor) -> Tensor:
    rank = max(input.ndim, other.ndim)
    outer, within = ((1,) * (rank - each.ndim) + each.shape for each in (input, other))
    blocks = input.reshape([n for size in outer for n in (size, 1)])
    product = blocks * other.reshape([n for size in within for n in (1, size)])
    return product.reshape([a * b for a, b in zip(outer, within, strict=True)])


@composite("blas", WITH_OUT, "tensors", module=LINALG)
def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    """The first and the last may be vectors."""
    ranks = [each.ndim for each in tensors]
    fits = len(ranks) > 1 and {*ranks[1:-1]} <= {2} and {ranks[0], ranks[-1]} <= {1, 2}
    require(fits, "expected a chain of matrices")
    return reduce(Tensor.__matmul__, tensors)


@composite("blas", Forms.FUNCTION, "input1 input2 weight", module=FUNCTIONAL)
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    fits = weight.ndim == 3 and weight.shape[1:] == input1.shape[-1:] + input2.shape[-1:]
    require(fits and input1.shape[:-1] == input2.shape[:-1], "the shapes do not fit the weight")
    require(bias is None or bias.shape == weight.shape[:1], "expected one bias for each output")
    product = _evaluated("...i,oij,...j->...o", [input1, weight, input2])
    return product if bias is None else product + bias
