"""The valid subgradients of a program (KINK-10), as ranges and linear relations."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import scipy.linalg

from gradspec.model.arrays import wide
from gradspec.model.facts import DERIVATIVES, FIRST_ORDER, Aspect, Fact
from gradspec.oracle.answers import Oracle
from gradspec.triage.subgradients import Subgradients, Valid
from gradspec.vectors.format import Alternative, CannotCarry, Check, Relation, Verdict

# A smaller weight is what rounding has left of zero.
_DIGITS = 6

# The position of a check, and that of an element in it.
Place = tuple[int, int]


def allow_subgradients(checks: Mapping[Fact, Check], oracle: Oracle) -> list[Relation]:
    """Adds to the checks, and gives the relations among their elements."""
    aspects = dict.fromkeys(each.aspect for each in checks if each.aspect in DERIVATIVES)
    if aspects and oracle.program.is_large:
        raise CannotCarry("too many elements are at a kink")
    subgradients, relations = Subgradients(oracle) if aspects else None, list[Relation]()
    for aspect in aspects:
        facts = [each for each in checks if each.aspect is aspect]
        if not (valid := subgradients and subgradients.all_valid(facts)):
            raise CannotCarry("too many elements are at a kink")
        if (valid.reached & (np.isinf(valid.low) != np.isinf(valid.high))).any():
            raise CannotCarry("a subgradient is bounded on one side only")
        sizes = {list(checks).index(each): oracle.answer.facts[each].size for each in facts}
        places = [(position, at) for position, size in sizes.items() for at in range(size)]
        has_convention = aspect in FIRST_ORDER and not oracle.answer.has_rounded_tie
        _allow(list(checks.values()), places, valid, "differs" if has_convention else "pass")
        relations += _relations([places[at] for at in np.flatnonzero(valid.related)], valid)
        for fact in facts if aspect is Aspect.COTANGENT_GRADIENT else ():
            result = wide(oracle.answer.facts[Fact(Aspect.KEPT, fact.subject)])
            at_nan = np.flatnonzero(np.isnan(result)).tolist()
            checks[fact].alternatives += [Alternative(at, "NaN", 0, "pass") for at in at_nan]
    return relations


def _allow(
    checks: Sequence[Check], places: Sequence[Place], valid: Valid, verdict: Verdict
) -> None:
    for joined in np.flatnonzero(valid.reached | valid.meaningless).tolist():
        position, at = places[joined]
        check, low, high = checks[position], float(valid.low[joined]), float(valid.high[joined])
        if valid.meaningless[joined]:
            check.mask = sorted({*check.mask, at})
            continue
        # What is no subgradient fails, even by its last digits.
        if not isinstance(check.limit, list):
            check.limit = [check.limit] * len(check.expected.values)
        check.limit[at] = check.tolerance
        middle, half = (0, "Infinity") if np.isinf(low) else ((low + high) / 2, (high - low) / 2)
        check.alternatives.append(Alternative(at, middle, half, verdict))
        if valid.may_be_nan[joined]:
            check.alternatives.append(Alternative(at, "NaN", 0, verdict))


def _relations(places: Sequence[Place], valid: Valid) -> Iterator[Relation]:
    """Some elements are free, and each of the others follows from them."""
    rank = len(valid.spanned)
    order = (
        scipy.linalg.qr(valid.spanned.round(_DIGITS), pivoting=True)[2]
        if rank
        else range(len(places))
    )
    free, bound = list(order[:rank]), sorted(order[rank:])
    weights = np.linalg.solve(valid.spanned[:, free], valid.spanned[:, bound]).round(_DIGITS * 2)
    for element, column in zip(bound, weights.T, strict=True):
        terms = [(*places[e], float(-w)) for e, w in zip(free, column, strict=True) if w]
        length = float(np.hypot(1, np.linalg.norm(column)))
        yield Relation([(*places[element], 1.0), *terms], valid.leeway * length)
