"""Works out beforehand all that triage would make of any reply to one request."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import cast, get_args

import numpy as np

from gradspec.backends.protocol.encoding import elements, encoded, number
from gradspec.backends.protocol.messages import Dtype, Error, Kind
from gradspec.backends.protocol.replies import raised_at, stages_of
from gradspec.judge.elements import is_of_elements
from gradspec.judge.facts import why_nothing_is_judged
from gradspec.judge.last_digits import last_digits_of_a_framework
from gradspec.judge.refusals import judge_errors
from gradspec.judge.tolerance import scale, tolerance
from gradspec.model.arrays import Array, gaps, is_complex, is_floating, wide
from gradspec.model.facts import DERIVATIVES, OF_OUTPUTS, Fact
from gradspec.model.finding import Mismatch
from gradspec.model.observation import Exchange, Observation, Raised
from gradspec.oracle.answers import Oracle
from gradspec.triage.elements import bounds_for_a_framework
from gradspec.triage.frameworks.conventions import in_expected_dtype, reconsidered
from gradspec.triage.frameworks.non_finite import other_readings
from gradspec.vectors.format import (
    Alternative,
    Answer,
    CannotCarry,
    Check,
    Refusal,
    Relation,
    Verdict,
)
from gradspec.vectors.kinks import allow_subgradients

_KINDS: tuple[Kind, ...] = ("raised", "stale", "unsupported")


def answer_to(exchange: Exchange, oracle: Oracle) -> Answer:
    paths = {fact: path for fact, path in exchange.paths().items() if fact in oracle.answer.facts}
    _require_bounds(oracle, list(paths))
    checks = {fact: _check(oracle, fact, path) for fact, path in paths.items()}
    relations = allow_subgradients(checks, oracle) if oracle.answer.has_kink else []
    for position, (fact, check) in enumerate(checks.items()):
        is_by_an_input = fact.aspect in DERIVATIVES and fact.aspect not in OF_OUTPUTS
        if is_by_an_input and fact.subject in oracle.program.symmetric:
            relations += _allow_any_spread(check, position, oracle, fact)
    without_error = _verdict_on(None, exchange, oracle)
    return Answer(list(checks.values()), relations, without_error, list(_errors(exchange, oracle)))


def _require_bounds(oracle: Oracle, facts: list[Fact]) -> None:
    answer = oracle.with_spread()
    arrays = [answer.facts[each] for each in facts]
    if answer.has_surrogate and oracle.program.way.mode.is_forward:
        raise CannotCarry("a tangent may follow a surrogate gradient or the derivative")
    if any(map(is_complex, arrays)):
        is_finite = all(np.isfinite(wide(each)).all() for each in arrays)
        if answer.has_kink or not is_finite or oracle.program.symmetric:
            raise CannotCarry("complex numbers meet a kink, an infinity or a Hermitian matrix")
    blind = [e for e in facts if answer.spread(e) and tolerance(answer, e) >= scale(answer, e)]
    seen = Observation({each: answer.facts[each] for each in facts})
    if why := why_nothing_is_judged(answer, seen, blind):
        raise CannotCarry(why)


def _check(oracle: Oracle, fact: Fact, path: list[str | int]) -> Check:
    answer = oracle.answer
    expected, whole = answer.facts[fact], tolerance(answer, fact)
    close, limit = np.array(whole), np.array(last_digits_of_a_framework(answer, fact, whole))
    is_alone = answer.is_elementwise and is_of_elements(answer, fact) and is_floating(expected)
    if is_alone and (not answer.has_arbitrary_values or whole >= scale(answer, fact)):
        own, own_limit = bounds_for_a_framework(oracle, fact)
        close, limit = np.minimum(close, own), np.minimum(limit, own_limit)
    alternatives = [
        Alternative(
            int(at), number(values.flat[at].item()), number(float(bounds.flat[at])), "differs"
        )
        for values, bounds in other_readings(oracle, fact, whole)
        for at in np.flatnonzero((gaps(values, expected) > 0) & (bounds >= 0))
    ]
    return Check(
        path=path,
        expected=encoded(expected),
        tolerance=_numbers(close),
        limit=_numbers(limit),
        mask=np.flatnonzero(answer.undefined(fact)).tolist(),
        alternatives=alternatives,
        other_dtypes=[each for each in get_args(Dtype) if _only_differs(oracle, fact, each)],
    )


def _numbers(bounds: Array) -> object:
    return elements(bounds) if bounds.ndim else number(float(bounds))


@np.errstate(all="ignore")
def _only_differs(oracle: Oracle, fact: Fact, dtype: str) -> bool:
    expected = oracle.answer.facts[fact]
    if dtype == expected.dtype.name or is_complex(expected) != dtype.startswith("complex"):
        return False
    return in_expected_dtype(Mismatch(fact, expected, expected.astype(dtype)), oracle) is not None


def _allow_any_spread(check: Check, position: int, oracle: Oracle, fact: Fact) -> list[Relation]:
    """Only the sum of the two triangles of a symmetric matrix is a derivative."""
    expected, bound = oracle.answer.facts[fact], tolerance(oracle.answer, fact)
    places = np.arange(expected.size).reshape(expected.shape)
    mirrored = zip(places.ravel().tolist(), places.swapaxes(-1, -2).ravel().tolist(), strict=True)
    pairs = [(one, other) for one, other in mirrored if one < other]
    largest = oracle.answer.precision.largest
    check.alternatives += [Alternative(at, 0, largest, "differs") for e in pairs for at in e]
    limit = 2 * last_digits_of_a_framework(oracle.answer, fact, bound)
    return [Relation([(position, at, 1.0) for at in each], limit) for each in pairs]


def _errors(exchange: Exchange, oracle: Oracle) -> Iterator[Refusal]:
    """Those that do not simply fail, or are not simply unsupported."""
    stages = stages_of(oracle.program, exchange)
    for stage, kind in itertools.product(range(len(stages)), _KINDS):
        verdict = _verdict_on(raised_at(stages, Error(stage, "", kind)), exchange, oracle)
        if verdict != ("unsupported" if kind == "unsupported" else "fail"):
            yield Refusal(stage, kind, verdict)


def _verdict_on(raised: Raised | None, exchange: Exchange, oracle: Oracle) -> Verdict:
    seen = Observation(raised=raised, translation=exchange)
    finding = judge_errors(oracle.answer, seen)
    findings = reconsidered([finding], oracle, seen, lambda *_: []) if finding else []
    return cast(Verdict, findings[0].verdict.value) if findings else "pass"
