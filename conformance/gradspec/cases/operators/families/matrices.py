"""Matrices with structure, made without LAPACK so that they are the same everywhere.

A growing diagonal outweighs the rest, which keeps them well conditioned and their eigenvalues
and singular values apart.
"""

from __future__ import annotations

import numpy as np

from gradspec.cases.operators.description import Structure
from gradspec.cases.values import domains
from gradspec.model.arrays import Array
from gradspec.model.hashing import permutations
from gradspec.oracle.directions import symmetrised
from refgrad.geometry import Shape


def _dominant(seed: str, shape: Shape) -> Array:
    rows, columns = shape[-2:]
    diagonal = np.eye(rows, columns) * (2 + 1.5 * np.arange(columns))
    return np.round(diagonal + domains.ordinary(seed, shape) / (1.5 * max(rows, columns, 2)), 3)


def _general(seed: str, shape: Shape) -> Array:
    """Shuffled rows of either sign, so that elimination has to pivot."""
    order = permutations(f"{seed}/rows", shape[:-1])[..., None]
    signs = np.sign(domains.ordinary(f"{seed}/signs", order.shape))
    return np.asarray(np.take_along_axis(_dominant(seed, shape), order, -2) * signs)


def _positive_definite(seed: str, shape: Shape) -> Array:
    return symmetrised(_dominant(seed, shape))


def _indefinite(seed: str, shape: Shape) -> Array:
    return np.round(_positive_definite(seed, shape) - 2.75 * np.eye(shape[-1]), 3)


def _pivots(seed: str, shape: Shape) -> Array:
    """Row k is swapped with itself or a later one, counted from 1."""
    size = shape[-1]
    later = permutations(seed, shape) % (size - np.arange(size))
    return np.asarray(1 + np.arange(size) + later, np.int32)


def _with_gaps(seed: str, shape: Shape) -> Array:
    """NaN at every third place along each dimension."""
    return np.where(np.indices(shape).sum(0) % 3 == 1, np.nan, domains.ordinary(seed, shape))


def _singular(seed: str, shape: Shape) -> Array:
    matrices = _general(seed, shape)
    matrices[..., -1, :] = matrices[..., 0, :]
    return matrices


WITH_GAPS = Structure("gaps", _with_gaps, dims=1)
SINGULAR = Structure("singular", _singular)
GENERAL = Structure("invertible", _general)
# Neither symmetric nor triangular: shows which triangle an operator reads.
DOMINANT = Structure("dominant", _dominant)
POSITIVE_DEFINITE = Structure("definite", _positive_definite, project=symmetrised)
SYMMETRIC = Structure("symmetric", _indefinite, project=symmetrised)
LOWER = Structure("lower", lambda seed, shape: np.tril(_dominant(seed, shape)), project=np.tril)
UPPER = Structure("upper", lambda seed, shape: np.triu(_dominant(seed, shape)), project=np.triu)
PIVOTS = Structure("pivots", _pivots, dims=1)
