"""Reads images between their pixels. Positions are tensors, so that the oracle sees them round."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arguments import Arguments
from ..composite import composite
from ..dtypes import Array
from ..errors import require
from ..geometry import NOWHERE, places
from ..promotion import identical_floating
from ..registry import FUNCTIONAL, MODULES, Forms, add_row
from ..tensors import Tensor
from .elementwise import where
from .flat import constant
from .windows import Sizes

# For each pixel that is read: its index, and its weight.
Taps = list[tuple[Array, Any]]
Factors = float | Sequence[float]
resampling = composite("resample", Forms.FUNCTION, module=FUNCTIONAL, dtype=identical_floating)


def _cubic(distance: Tensor, a: float = -0.75) -> Tensor:
    """Keys's kernel, for distances up to 2."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return where(constant(distance.array <= 1), near, far)


def _taps(position: Tensor, *, is_cubic: bool) -> Taps:
    below = position.floor()
    index, past = np.nan_to_num(below.array).clip(-(2**31), 2**31).astype(int), position - below
    if not is_cubic:
        return [(index, 1 - past), (index + 1, past)]
    distances = (past + 1, past, 1 - past, 2 - past)
    return [(index + step, _cubic(each)) for step, each in enumerate(distances, -1)]


def _smoothing_taps(centres: Tensor, scale: float, size: int, *, is_cubic: bool) -> Taps:
    """The kernel is as much wider as the image shrinks, and is cut off at the border."""
    width, reach = max(scale, 1), 1 + is_cubic
    first, taps = np.floor(centres.array - width * reach).astype(int), []
    for index in (first + step for step in range(math.ceil(2 * width * reach) + 2)):
        distance = (centres - constant(index)).abs() / width
        counts = (index >= 0) & (index < size) & (distance.array < reach)
        weight = _cubic(distance, -0.5) if is_cubic else 1 - distance
        taps.append((index, where(constant(counts), weight, 0)))
    total = sum(weight for _, weight in taps)
    return [(index, weight / total) for index, weight in taps]


def _resized(input: Tensor, dim: int, count: int, factor: float | None, options: Arguments) -> Any:
    size, mode, at = input.shape[dim], options.mode, np.arange(count)
    scale = 1 / factor if factor else size / count
    if mode.startswith("nearest"):  # PyTorch finds the pixel in float32, whatever the dtype.
        scaled = (at + 0.5 * (mode == "nearest-exact")).astype(np.float32) * np.float32(scale)
        return input.index_select(dim, constant(np.minimum(scaled.astype(int), size - 1)))
    if options.align_corners:
        scale = (size - 1) / max(count - 1, 1) * (count > 1)
    shift = 0 if options.align_corners and not options.antialias else 0.5
    positions, is_cubic = constant(at + float(shift)) * scale - shift, mode == "bicubic"
    if options.antialias:
        taps = _smoothing_taps(positions, scale, size, is_cubic=is_cubic)
    else:
        taps = _taps(positions if is_cubic else positions.clamp(min=0), is_cubic=is_cubic)
    rows = input.movedim(dim, -1)
    terms = [rows.index_select(-1, constant(i.clip(0, size - 1))) * weight for i, weight in taps]
    return sum(terms[1:], terms[0]).movedim(-1, dim)


_RANKS = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}


@composite("resample", Forms.FUNCTION, "input", module=FUNCTIONAL, dtype=identical_floating)
def interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: Factors | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Any:
    """A pixel is a square. With `align_corners` it is a point, and the outermost ones stay put."""
    rank, given = input.ndim - 2, size if scale_factor is None else scale_factor
    is_blocky = mode in ("nearest", "nearest-exact", "area")
    require(is_blocky or mode in _RANKS, f"there is no mode {mode!r}", NotImplementedError)
    require(rank in (1, 2, 3) and _RANKS.get(mode, rank) == rank, f"{mode} has no rank {rank}")
    require(not is_blocky or align_corners is None, f"{mode} has no corners", ValueError)
    require(not antialias or _RANKS.get(mode) == 2, f"{mode} cannot antialias", ValueError)
    require((size is None) != (scale_factor is None), "give size or scale_factor", ValueError)
    require(size is None or not recompute_scale_factor, "there is no scale_factor", ValueError)
    numbers: Any = given if isinstance(given, Sequence) else [given] * rank
    require(len(numbers) == rank, f"expected {rank} sizes or factors", ValueError)
    scaled = (math.floor(a * b) for a, b in zip(input.shape[2:], numbers, strict=True))
    counts = list(scaled if size is None else numbers)
    if mode == "area":
        return MODULES[FUNCTIONAL][f"adaptive_avg_pool{rank}d"](input, counts)
    require(min(*counts, *input.shape[1:]) > 0, "the images cannot be empty")
    factors = numbers if size is None and not recompute_scale_factor else [None] * rank
    options = Arguments({"mode": mode, "align_corners": align_corners, "antialias": antialias}, [])
    for dim, (count, factor) in enumerate(zip(counts, factors, strict=True), 2):
        input = _resized(input, dim, count, factor, options)
    return input


for _row in ("linear", "bicubic", "area"):
    add_row(f"interpolate.{_row}")


@resampling
def upsample_nearest(
    input: Tensor, size: Sizes | None = None, scale_factor: Factors | None = None
) -> Any:
    return interpolate.function(input, size, scale_factor)


@resampling
def upsample_bilinear(
    input: Tensor, size: Sizes | None = None, scale_factor: Factors | None = None
) -> Any:
    return interpolate.function(input, size, scale_factor, "bilinear", True)


# Positions from a grid, in which the image spans -1 to 1.

_MODES, _PADDINGS = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")


def _brought_inside(position: Tensor, size: int, padding_mode: str, align_corners: bool) -> Tensor:
    if padding_mode == "reflection":
        low, span = (0, size - 1) if align_corners else (-0.5, size)
        turns = (position - low).div(span or 1, rounding_mode="floor").detach()
        past = position - low - turns * span
        position = where(constant(turns.array % 2 == 0), past, span - past) + low
    if padding_mode == "zeros":
        return position
    return where(position.le(0), 0, where(position.ge(size - 1), size - 1, position))


def _grid_taps(coordinate: Tensor, size: int, mode: str, padding_mode: str, corners: bool) -> Taps:
    position = (coordinate + 1) / 2 * (size - 1) if corners else ((coordinate + 1) * size - 1) / 2
    if mode == "bicubic":  # Each tap is brought inside, and not the position.
        return [
            (
                np.rint(
                    _brought_inside(constant(1.0 * i), size, padding_mode, corners).array
                ).astype(int),
                weight,
            )
            for i, weight in _taps(position, is_cubic=True)
        ]
    position = _brought_inside(position, size, padding_mode, corners)
    if mode == "nearest":
        nearest = position.round()
        return [(np.nan_to_num(nearest.array).clip(-1, size).astype(int), 1 + nearest * 0)]
    return _taps(position, is_cubic=False)


@composite(
    "resample", Forms.FUNCTION, "input grid", module=FUNCTIONAL, dtype=identical_floating, order=1
)
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """A point of the grid lists its coordinates from the last dimension to the first."""
    rank = input.ndim - 2
    require(mode in _MODES and padding_mode in _PADDINGS, "there is no such mode", ValueError)
    require(rank == 2 or (rank == 3 and mode != "bicubic"), f"{mode} has no rank {rank}")
    fits = grid.ndim == input.ndim and (len(grid), grid.shape[-1]) == (len(input), rank)
    require(fits and 0 not in input.shape[2:], "the grid does not fit the images")
    along = [
        _grid_taps(grid[:, None, ..., -1 - at], size, mode, padding_mode, bool(align_corners))
        for at, size in enumerate(input.shape[2:])
    ]
    terms = []
    for corner in itertools.product(*along):
        flat, is_inside = places((*input.shape[:2], *[1] * rank)), np.array(True)
        for (index, _), size in zip(corner, input.shape[2:], strict=True):
            flat, is_inside = flat * size + index, is_inside & (index >= 0) & (index < size)
        pixels = input.take_flat(np.where(is_inside, flat, NOWHERE))
        terms.append(math.prod((weight for _, weight in corner), start=pixels))
    return sum(terms[1:], terms[0])
