"""Which kinds of fact a case gets wrong, and how badly. The gate compares runs by this."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from .finding import Finding, Mismatch, gaps

# Stands for an error without a finite size, which JSON could not hold.
_UNBOUNDED = 1e300


def error_sizes(findings: Iterable[Finding]) -> dict[str, float]:
    sizes: dict[str, float] = {}
    for mismatch in filter(None, (each.mismatch for each in findings)):
        kind = mismatch.fact.aspect.name.lower()
        sizes[kind] = max(sizes.get(kind, 0), _relative_error(mismatch))
    return sizes


def _relative_error(mismatch: Mismatch) -> float:
    if not mismatch.is_comparable:
        return _UNBOUNDED
    sizes = np.abs(np.asarray(mismatch.expected, float))
    scale = float(sizes[np.isfinite(sizes)].max(initial=0)) or 1
    gap = float(gaps(mismatch.expected, mismatch.actual)[mismatch.wrong].max(initial=0))
    return min(gap / scale, _UNBOUNDED)
