"""The values of complex operands: in all four quadrants, on the axes, and beside the cuts."""

from __future__ import annotations

import numpy as np

from gradspec.cases.operators.description import Operand
from gradspec.cases.values import domains, edges
from gradspec.model.arrays import Array
from gradspec.model.hashing import draw, permutations
from refgrad.ops.complex import joined

# Every branch cut lies on an axis.
KINDS = ("axes", "near-axes")
# Of size 1, and in short decimals.
_TURNS = np.array(
    [1j**k * each for k in range(4) for each in (0.6 + 0.8j, 0.96 + 0.28j, 0.28 + 0.96j)]
)
# Along the axis, and across it: inside the unit circle and outside, with a zero of either sign.
_ON_AXES = [(way * size, side) for size in (1.7, 0.45) for way in (-1, 1) for side in (-1.0, 1.0)]
_BESIDE = 2.0**-10


def ordinary(seed: str, operand: Operand) -> Array:
    """Turning the real values keeps their sizes, and so keeps a matrix as well conditioned."""
    shape, structure = operand.shape, operand.structure
    if not structure:
        sizes = domains.ordinary(seed, shape, operand.domain)
        return np.asarray(np.round(sizes * draw(f"{seed}/turns", shape, _TURNS), 3))
    values, dims = structure.make(seed, shape), range(len(shape))[-structure.dims :]
    turns = [
        draw(
            f"{seed}/{dim}",
            tuple(1 if e in dims and e != dim else n for e, n in enumerate(shape)),
            _TURNS,
        )
        for dim in dims
    ]
    if structure.project:  # A Hermitian matrix stays one, and a factor keeps its real diagonal.
        turns[1] = turns[0].swapaxes(-1, -2).conj()
    return np.asarray(np.round(values * np.prod(np.broadcast_arrays(*turns), 0), 7) + 0)


def changed(kind: str, values: Array, site: edges.Site, operand: Operand) -> Array:
    if kind in edges.MAGNITUDES:
        return values * edges.changed(kind, np.ones(()), site)
    if operand.structure:
        return values
    if kind in KINDS:
        return _on_axes(f"{site.seed}/{site.position}", values, _BESIDE * (kind == "near-axes"))
    sizes = edges.changed(kind, np.abs(values), site)
    # What is not finite is so in its imaginary part alone, where a check of one part misses it.
    special = np.where(sizes == 0, 0, joined(values.real, sizes))
    return np.where(sizes == np.abs(values), values, special)


def _on_axes(seed: str, values: Array, distance: float) -> Array:
    """A small operand has only some of the points, and always both sides of the negative axis."""
    along, sides = np.array(_ON_AXES).T
    points = np.concatenate([joined(along, sides * distance), joined(sides * distance, along)])
    order = np.concatenate([[0, 1], 2 + permutations(seed, (len(points) - 2,))])
    return np.resize(points[order], values.shape)
