"""What a listed failure may get wrong, and how far. The gate and `diff` share it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping

# The size of an error that has none, such as NaN in place of a number. JSON has no infinity.
UNBOUNDED = 1e300
# The limit of a fact that is named without one.
ANY = math.inf
# For each fact that may be wrong: the largest error, relative to the expected tensor.
Limits = Mapping[str, float]
# The first pass that goes wrong, the band of its errors, and the band of all errors.
Grade = tuple[float, ...]

# A limit leaves at least this much room, so that an error can move without breaking the gate.
_ROOM = 3
# A limit that is this many times its error has outlived it.
_SLACK = 300
_LARGEST_FINITE = 1e100

# Each fact with the pass that shows it: forward, backward, with `create_graph`, second and third.
_NUMBERS = {
    "value": 0,
    "readback": 0,
    "untouched": 0,
    "gradient": 1,
    "tangent": 1,
    "kept": 1,
    "cotangent_kept": 1,
    "recorded_gradient": 2,
    "second_gradient": 3,
    "primal": 0,
    "batched_gradient": 1,
    "sample_gradient": 1,
    "accumulated_gradient": 1,
    "partial_gradient": 1,
    "second_tangent": 3,
    "gradient_tangent": 3,
    "third_gradient": 4,
}
_CLAIMS = dict.fromkeys(["requires_grad", "shares_memory", "returns_target", "version_rose"], 0)
_CLAIMS["unreached"] = 1
NEEDLESS_ERRORS = (
    "error_in_forward",
    "error_in_backward",
    "error_in_recorded_backward",
    "error_in_second_backward",
)
PASS_OF = {
    **_NUMBERS,
    **_CLAIMS,
    **{f"{fact}.{flaw}": at for fact, at in _NUMBERS.items() for flaw in ("dtype", "shape")},
    **{f"{fact}.missing": at for fact, at in (_NUMBERS | _CLAIMS).items()},
    **{fact: at for at, fact in enumerate(NEEDLESS_ERRORS)},
    "missing_error": 0,
    "error_type": 0,
    "changed_state": 0,
    "other": 0,
}


def limits_for(errors: Mapping[str, float], earlier: Limits | None = None) -> dict[str, float]:
    """Powers of ten. An earlier limit stays while it fits, and one of `ANY` always does."""
    limits = {}
    for fact, size in errors.items():
        old = (earlier or {}).get(fact, -1)
        limits[fact] = old if old == ANY or size <= old < _SLACK * size else _rough(fact, size)
    return limits


def _rough(fact: str, size: float) -> float:
    if fact not in _NUMBERS:
        return ANY
    if size >= UNBOUNDED:
        return UNBOUNDED
    if size > _LARGEST_FINITE:
        return UNBOUNDED / 10
    return float(f"1e{math.ceil(math.log10(_ROOM * max(size, 1 / _LARGEST_FINITE)))}")


def widest(several: Iterable[Limits]) -> dict[str, float]:
    merged: dict[str, float] = {}
    for limits in several:
        for fact, limit in limits.items():
            merged[fact] = max(merged.get(fact, 0), limit)
    return merged


def grade_of(limits: Limits) -> Grade:
    """Only failures of one grade share an entry, or the gravest would hide what the rest become."""
    if not limits:
        return ()
    first = _first_pass(limits)
    # A band is two powers of ten wide.
    bands = {
        fact: math.floor(math.log10(min(limit, UNBOUNDED)) / 2)
        for fact, limit in limits.items()
        if fact in _NUMBERS
    }
    leading = (band for fact, band in bands.items() if PASS_OF[fact] == first)
    return first, max(leading, default=-math.inf), max(bands.values(), default=-math.inf)


def _first_pass(limits: Limits) -> int:
    return min(PASS_OF.get(fact, 0) for fact in limits)


def excess(errors: Mapping[str, float], limits: Limits) -> str | None:
    """The first thing that goes beyond the limits. Without any limit, nothing does."""
    for fact in _in_order(errors) if limits else ():
        # An error is no worse than what was already wrong by then.
        if fact in NEEDLESS_ERRORS and PASS_OF[fact] >= _first_pass(limits):
            continue
        if fact not in limits:
            return f"{fact} is new"
        if errors[fact] > limits[fact]:
            size = "without bound" if errors[fact] >= UNBOUNDED else f"by {errors[fact]:.2g}"
            return f"{fact} is off {size}, beyond {limits[fact]:g}"
    return None


def _in_order(facts: Iterable[str]) -> list[str]:
    return sorted(facts, key=lambda fact: (PASS_OF.get(fact, 0), fact != "value", fact))


def spelt(limits: Limits) -> list[str]:
    bounds = {ANY: "", UNBOUNDED: "<=inf"}
    return [fact + bounds.get(limits[fact], f"<={limits[fact]:g}") for fact in _in_order(limits)]


def parsed(words: Iterable[str]) -> dict[str, float]:
    """Raises `ValueError`, with a message for the user."""
    limits = {}
    for word in words:
        fact, is_bounded, bound = word.lower().partition("<=")
        if fact not in PASS_OF:
            raise ValueError(
                f"{word!r} is not a limit such as gradient<=0.01; a reason goes after a #"
            )
        if fact in limits:
            raise ValueError(f"{fact} has two limits")
        if is_bounded and fact not in _NUMBERS:
            raise ValueError(f"{fact} has no size, so name it alone")
        limits[fact] = _bound(word, bound) if is_bounded else ANY
    return limits


def _bound(word: str, text: str) -> float:
    try:
        bound = float(text)
    except ValueError:
        bound = math.nan
    if not bound > 0:
        raise ValueError(f"{word!r} needs a number above 0, with no space before it")
    return min(bound, UNBOUNDED)
