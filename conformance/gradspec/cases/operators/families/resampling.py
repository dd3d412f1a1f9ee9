"""Calls of the operators that read images between their pixels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from gradspec.cases.operators.description import DEFAULT, Call, Operand, call, describes, pairs
from gradspec.cases.values.domains import Domain
from gradspec.cases.values.edges import ARITHMETIC, MOVED
from refgrad.geometry import Shape

_PLANES: list[Shape] = [(2, 2, 3, 4), (1, 1, 1, 1), (0, 2, 3, 3), (1, 19, 2, 3), (1, 1, 2, 35)]
_EVERY_RANK = [*_PLANES, (2, 2, 4), (1, 2, 2, 3, 3)]
_SCALINGS: list[dict[str, Any]] = [
    {"size": (2, 5, 3)},
    {"size": 1},
    {"size": 3},
    {"scale_factor": 2},
    {"scale_factor": 1.75},
    {"scale_factor": 0.75},
    {"scale_factor": 1.75, "recompute_scale_factor": True},
]


def _resizings(
    shapes: Sequence[Shape],
    scalings: Sequence[dict[str, Any]] = _SCALINGS,
    **options: Sequence[Any],
) -> Iterator[Call]:
    def make(shape: Shape, scaling: dict[str, Any], **chosen: Any) -> Call:
        rank = len(shape) - 2
        if isinstance(scaling.get("size"), tuple):
            scaling = {"size": scaling["size"][-rank:]}
        if chosen.get("mode") == "linear":
            chosen["mode"] = ("linear", "bilinear", "trilinear")[rank - 1]
        return call(Operand(shape), **scaling, **chosen)

    return pairs(make, shape=shapes, scaling=scalings, **options)


_SMOOTH: dict[str, Sequence[Any]] = {"align_corners": [DEFAULT, True], "antialias": [DEFAULT, True]}
describes("interpolate", MOVED)(partial(_resizings, _EVERY_RANK, mode=[DEFAULT, "nearest-exact"]))
describes("interpolate.area", ARITHMETIC)(partial(_resizings, _EVERY_RANK, mode=["area"]))
describes("interpolate.linear", ARITHMETIC)(
    partial(_resizings, _EVERY_RANK, mode=["linear"], **_SMOOTH)
)
describes("interpolate.bicubic", ARITHMETIC)(
    partial(_resizings, _PLANES, mode=["bicubic"], **_SMOOTH)
)
describes("upsample_nearest upsample_bilinear", ARITHMETIC)(
    partial(_resizings, _PLANES[:2], _SCALINGS[:4])
)


@describes("grid_sample", ("zeros", "one-zero", "halves", "tiny", "huge"))
def _grid_sample() -> Iterator[Call]:
    def make(shapes: tuple[Shape, Shape], **options: Any) -> Call:
        image, points = shapes
        # Some points lie outside, where the padding decides.
        grid = Operand((image[0], *points, len(points)), Domain(-1.7, 1.7, limits=(-2, 2)))
        return call(Operand(image), grid, **options)

    return pairs(
        make,
        shapes=[
            ((2, 2, 3, 4), (2, 3)), ((1, 1, 1, 1), (2, 2)), ((0, 2, 3, 3), (2, 2)),
            ((1, 2, 3, 4), (3, 13)), ((1, 2, 2, 3, 4), (2, 1, 3)),
        ],
        mode=[DEFAULT, "nearest", "bicubic"],
        padding_mode=[DEFAULT, "border", "reflection"],
        align_corners=[False, True],
    )  # fmt: skip
