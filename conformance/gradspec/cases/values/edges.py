"""The values at which operators go wrong. Each kind changes an operand's ordinary values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gradspec.cases.values import domains
from gradspec.cases.values.domains import Domain
from gradspec.model.arrays import Array
from gradspec.model.hashing import draw


@dataclass(frozen=True)
class Site:
    """One operand of one case."""

    seed: str
    position: int
    domain: Domain
    dtype: str
    # The numbers among the call's arguments, defaults included.
    numbers: Sequence[float]


def _with(*special: float) -> Callable[[Array, Site], Array]:
    """A run of special values. The runs of two operands overlap, but do not coincide."""

    def place(ordinary: Array, site: Site) -> Array:
        changed = ordinary.copy()
        for offset, value in enumerate(special[: changed.size]):
            changed.flat[(site.position + offset) % changed.size] = value
        return changed

    return place


def _ties(ordinary: Array, site: Site) -> Array:
    pool = domains.ordinary(site.seed, (2,), site.domain)
    return draw(f"{site.seed}/{site.position}", ordinary.shape, pool)


def _bounds(ordinary: Array, site: Site) -> Array:
    numbers = [*site.numbers, *site.domain.limits]
    exact = {sign * each for each in numbers for sign in (1, -1) if each * 2 % 1 == 0}
    return _with(*sorted(exact, key=lambda each: (each == 0, each)))(ordinary, site)


def _staggered(ordinary: Array, site: Site) -> Array:
    """Each slice of the first dimension lies far above the one before."""
    return np.asarray(ordinary + 150 * np.indices(ordinary.shape)[:1].sum(0))


def _mostly_masked(ordinary: Array, site: Site) -> Array:
    is_kept = np.indices(ordinary.shape).sum(0) % 3 == 1
    return np.where(is_kept | bool(site.position), ordinary, -np.inf)


def _ending_in_nan(ordinary: Array, site: Site) -> Array:
    """It has the sign bit, as that of 0 / 0 has on x86."""
    return ordinary if site.position else np.flip(_with(-np.nan)(np.flip(ordinary), site))


def _with_rows(first: float, last: float) -> Callable[[Array, Site], Array]:
    """The first row of the first operand, and the end of its last."""

    def place(ordinary: Array, site: Site) -> Array:
        if site.position:
            return ordinary
        rows = ordinary.reshape(-1, *ordinary.shape[-1:]).copy()
        rows[0], rows[-1, -2:] = first, last
        return rows.reshape(ordinary.shape)

    return place


def _scaled(factor: float, in_float16: float) -> Callable[[Array, Site], Array]:
    return lambda ordinary, site: ordinary * (in_float16 if site.dtype == "float16" else factor)


_KINDS: dict[str, Callable[[Array, Site], Array]] = {
    "zeros": lambda ordinary, site: np.zeros(ordinary.shape),
    "one-zero": _with(0),
    "two-zeros": _with(0, 0),
    "ties": _ties,
    "halves": lambda ordinary, site: domains.halves(
        f"{site.seed}/{site.position}", ordinary.shape, site.domain
    ),
    "bounds": _bounds,
    # Fourth powers of these stay within float32, and squares within float16.
    "tiny": _scaled(1e-9, 2**-6),
    "huge": _scaled(1e9, 64),
    # `exp` of these overflows, in float32 and in float16.
    "large": _scaled(40, 8),
    "tails": _scaled(40, 8),  # The same, with second gradients.
    # Squares of these leave the range of float16.
    "vast": _scaled(1, 256),
    "minute": _scaled(1, 2**-12),
    "brimming": lambda ordinary, site: 1e4 * (4 + ordinary),  # So does a sum of two or three.
    # Cubes of these stay within float32, and fourth powers do not.
    "immense": _scaled(1e11, 1),
    "slight": _scaled(1e-11, 1),
    # Squares of these leave the range of float32.
    "enormous": _scaled(1e20, 1),
    "faint": _scaled(1e-23, 1),
    # Beyond any number that a kernel might start its search for a maximum or a minimum from.
    "lowest": lambda ordinary, site: -1e36 * (3 + ordinary),
    "highest": lambda ordinary, site: 1e36 * (3 + ordinary),
    "offset": lambda ordinary, site: ordinary + 300,
    "level": lambda ordinary, site: np.full(ordinary.shape, 300.1),
    "staggered": _staggered,
    "minus-zero": _with(-0.0, -0.0),
    "infinite": _with(np.inf, -np.inf),
    "nan": _with(np.nan),
    "last-nan": _ending_in_nan,
    "nan-row": _with_rows(np.nan, np.nan),
    "infinite-row": _with_rows(-np.inf, np.inf),
    # As `infinite`, but for operators that have a gradient there.
    "masked": _with(-np.inf),
    "mostly-masked": _mostly_masked,
}

ZEROS = ("zeros", "one-zero", "two-zeros")
MAGNITUDES = ("tiny", "large", "huge")
# Each with the one dtype that it is for.
SCALES = dict.fromkeys(["vast", "minute", "brimming"], "float16") | dict.fromkeys(
    ["immense", "slight", "lowest", "highest", "offset", "level", "staggered"], "float32"
)
OF_MATRICES = ("enormous", "faint")
NOT_FINITE = ("infinite", "nan")
# Each with the kind that has such values in the first elements.
ELSEWHERE = {"last-nan": "nan", "nan-row": "nan", "infinite-row": "infinite"}
FINITE = (*ZEROS, "ties", "halves", "bounds", *MAGNITUDES)
EVERY_KIND = (*FINITE, *NOT_FINITE)
# For operators that are linear in each operand, and for those that only move values.
ARITHMETIC = (*ZEROS, "tiny", "huge")
MOVED = ("one-zero", "huge", *NOT_FINITE)


def changed(kind: str, ordinary: Array, site: Site) -> Array:
    """An element stays ordinary where its new value would leave the domain."""
    special = _KINDS[kind](ordinary, site)
    return np.where(site.domain.holds(special) | np.isnan(special), special, ordinary)
