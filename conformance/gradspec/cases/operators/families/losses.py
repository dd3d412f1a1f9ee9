"""Calls of the losses."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from gradspec.cases.operators.description import (
    DEFAULT,
    Call,
    Operand,
    Structure,
    call,
    describes,
    indices,
    pairs,
)
from gradspec.cases.values.domains import (
    MODERATE,
    NOT_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    REAL,
    Domain,
)
from gradspec.cases.values.edges import FINITE, ZEROS
from gradspec.model.arrays import Array
from gradspec.model.hashing import draw, permutations
from refgrad.geometry import Shape

_SHAPES: list[Shape] = [(2, 3), (), (1,), (0, 3), (2, 3, 1, 2), (131,)]
_REDUCTIONS = [DEFAULT, "sum", "none"]


def _elementwise(
    domains: tuple[Domain, Domain] = (REAL, REAL), *, broadcasts: bool = True, **options: Any
) -> Iterator[Call]:
    def make(shape: Shape, weighted: bool = False, **chosen: Any) -> Call:
        weight = Operand(shape, POSITIVE, is_real=True) if weighted else DEFAULT
        return call(*(Operand(shape, domain) for domain in domains), weight=weight, **chosen)

    yield from pairs(make, shape=_SHAPES, **{"reduction": _REDUCTIONS} | options)
    for shapes in [((2, 3), (3,)), ((2, 1), (1, 3))] if broadcasts else []:
        yield call(*map(Operand, shapes, domains))


describes("l1_loss mse_loss")(partial(_elementwise, weighted=[False, True]))
describes("smooth_l1_loss")(partial(_elementwise, beta=[DEFAULT, 0, 0.5, 100]))
describes("huber_loss")(partial(_elementwise, delta=[DEFAULT, 0.5, 100], weighted=[False, True]))
describes("soft_margin_loss", FINITE)(partial(_elementwise, (REAL, MODERATE), broadcasts=False))


@describes("binary_cross_entropy", FINITE)
def _binary_cross_entropy() -> Iterator[Call]:
    yield from _elementwise((PROBABILITY, PROBABILITY), broadcasts=False, weighted=[False, True])
    yield call(*(Operand((2, 3), PROBABILITY) for _ in range(2)), Operand((3,), POSITIVE))


@describes("binary_cross_entropy_with_logits", FINITE)
def _with_logits() -> Iterator[Call]:
    yield from _elementwise((REAL, PROBABILITY), broadcasts=False, weighted=[False, True])
    for reduction in _REDUCTIONS:
        pair = Operand((2, 3)), Operand((2, 3), PROBABILITY)
        yield call(*pair, pos_weight=Operand((3,), POSITIVE), reduction=reduction)


describes("multilabel_soft_margin_loss", FINITE)(
    partial(_elementwise, (REAL, PROBABILITY), broadcasts=False, weighted=[False, True])
)


@describes("poisson_nll_loss", FINITE)
def _poisson_nll_loss() -> Iterator[Call]:
    yield from _elementwise((MODERATE, POSITIVE), full=[DEFAULT, True])
    for eps in (DEFAULT, 0.5):
        yield call(*(Operand((2, 3), POSITIVE) for _ in range(2)), log_input=False, eps=eps)


@describes("gaussian_nll_loss", (*ZEROS, "tiny", "huge"))
def _gaussian_nll_loss() -> Iterator[Call]:
    def make(shapes: tuple[Shape, Shape], **options: Any) -> Call:
        return call(Operand(shapes[0]), Operand(shapes[0]), Operand(shapes[1], POSITIVE), **options)

    shapes = [*zip(_SHAPES, _SHAPES, strict=True), ((2, 3), (2,)), ((2, 3), (2, 1))]
    return pairs(
        make, shapes=shapes, full=[DEFAULT, True], eps=[DEFAULT, 1.5], reduction=_REDUCTIONS
    )


_SIGNS = Structure("signs", lambda seed, shape: draw(seed, shape, np.array([1, -1])), dims=0)
_MARGINS = [DEFAULT, 0.5, -0.5, 100]
_APART = (*ZEROS, "ties", "tiny", "large")


def _signed(count: int, shapes: Sequence[Shape], dropped: int = 0) -> Iterator[Call]:
    """So many inputs, and a target of 1 or -1 that lacks their last dimensions."""

    def make(shape: Shape, **options: Any) -> Call:
        signs = Operand(shape[: len(shape) - dropped], dtype="int64", structure=_SIGNS)
        return call(*(Operand(shape) for _ in range(count)), signs, **options)

    return pairs(make, shape=shapes, margin=_MARGINS, reduction=_REDUCTIONS)


_VECTORS: list[Shape] = [(4, 3), (3,), (2, 1), (0, 3), (2, 131)]
describes("hinge_embedding_loss", FINITE)(partial(_signed, 1, _SHAPES))
describes("margin_ranking_loss", FINITE)(partial(_signed, 2, _SHAPES))
describes("cosine_embedding_loss", _APART)(partial(_signed, 2, _VECTORS, 1))


def _triplets(**options: Sequence[Any]) -> Iterator[Call]:
    def make(shape: Shape, **chosen: Any) -> Call:
        return call(*(Operand(shape) for _ in range(3)), **chosen)

    margins, flags = [DEFAULT, 0.25, 100], [DEFAULT, True]
    return pairs(make, shape=_VECTORS, margin=margins, swap=flags, reduction=_REDUCTIONS, **options)


describes("triplet_margin_loss", _APART)(partial(_triplets, p=[DEFAULT, 1, 3], eps=[DEFAULT, 0.25]))
describes("triplet_margin_with_distance_loss", _APART)(_triplets)


@describes("kl_div", FINITE)
def _kl_div() -> Iterator[Call]:
    reductions = [*_REDUCTIONS, "batchmean"]
    for each in _elementwise(
        (REAL, NOT_NEGATIVE), reduction=reductions, log_target=[DEFAULT, True]
    ):
        input, target = each.operands
        logarithms = Operand(target.shape, MODERATE)
        yield each.with_operands([input, logarithms]) if "log_target" in each.kwargs else each


def _classified(shapes: Sequence[Shape], **options: Sequence[Any]) -> Iterator[Call]:
    def make(shape: Shape, weighted: bool, **chosen: Any) -> Call:
        classes = shape[min(len(shape) - 1, 1)]
        target = indices(shape[:1] + shape[2:] if len(shape) > 1 else (), classes)
        weight = Operand((classes,), POSITIVE) if weighted else DEFAULT
        return call(Operand(shape), target, weight=weight, **chosen)

    return pairs(make, shape=shapes, weighted=[True, False], reduction=_REDUCTIONS, **options)


_ROWS: list[Shape] = [(4, 3), (3,), (3, 3), (1, 1), (2, 5), (0, 3), (11, 13)]
_IGNORED = [DEFAULT, 0, 2, -1]

_MAPS: list[Shape] = [
    (2, 3, 2, 2), (2, 3, 4), (1, 1, 1, 1), (0, 3, 2, 2), (2, 3, 2, 1, 2), (2, 3, 7, 5),
]  # fmt: skip

describes("nll_loss", FINITE)(partial(_classified, _ROWS, ignore_index=_IGNORED))
describes("nll_loss.2d", FINITE)(partial(_classified, _MAPS, ignore_index=_IGNORED))
describes("multi_margin_loss", FINITE)(
    partial(_classified, _ROWS, p=[DEFAULT, 2], margin=[DEFAULT, 0, -0.5, 100])
)


@describes("cross_entropy", FINITE)
def _cross_entropy() -> Iterator[Call]:
    shapes, smoothings = [*_ROWS, *_MAPS[:2]], [DEFAULT, 0.25, 1.0]
    yield from _classified(shapes, ignore_index=_IGNORED, label_smoothing=smoothings)
    for each in _classified(shapes, label_smoothing=smoothings):
        scores, _, *weight = each.operands
        soft = each.with_operands([scores, Operand(scores.shape, PROBABILITY), *weight])
        yield soft.but(departures=min(each.departures + 1, 2))


def _labels(seed: str, shape: Shape) -> Array:
    """Distinct classes, with a -1 that ends each list at another place, or not at all."""
    labels = permutations(seed, shape)
    ends = draw(f"{seed}/ends", (*shape[:-1], 1), np.arange(shape[-1] + 1))
    return np.where(np.arange(shape[-1]) == ends, -1, labels)


@describes("multilabel_margin_loss", FINITE)
def _multilabel_margin_loss() -> Iterator[Call]:
    def make(shape: Shape, reduction: str) -> Call:
        target = Operand(shape, dtype="int64", structure=Structure("labels", _labels, dims=1))
        return call(Operand(shape), target, reduction=reduction)

    yield from pairs(make, shape=_ROWS, reduction=_REDUCTIONS)


@describes("ctc_loss", (*ZEROS, "ties"))
def _ctc_loss() -> Iterator[Call]:
    def make(lengths: tuple[Shape, Shape], classes: int, is_padded: bool, **options: Any) -> Call:
        frames, counts = lengths
        shape: Shape = (len(counts), max(counts)) if is_padded else (sum(counts),)
        log_probs = Operand((max(frames), len(frames), classes), Domain(-2.5, -0.25))
        # Where the frames are too few for the labels, the loss is infinite.
        options["zero_infinity"] = min(frames) < max(counts) or DEFAULT
        # Expanded, one row of them would make PyTorch read beyond its memory.
        row = Structure("labels", lambda seed, shape: draw(seed, shape, np.arange(classes - 1)), 1)
        labels = (
            indices(shape, classes - 1)
            if is_padded
            else Operand(shape, dtype="int64", structure=row)
        )
        return call(log_probs, labels, *lengths, classes - 1, **options)

    return pairs(
        make,
        lengths=[((4, 3), (1, 2)), ((1,), (1,)), ((3, 3), (0, 2)), ((5, 1), (2, 2)), ((9,), (4,))],
        classes=[3, 2, 19],
        is_padded=[True, False],
        reduction=_REDUCTIONS,
    )
