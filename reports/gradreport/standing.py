"""How a case stands, and which changes of that are for the worse. The gate and `diff` share it."""

from __future__ import annotations

from enum import Enum

from .limits import Limits, excess
from .results import CaseResult, Harm, Verdict


class Standing(str, Enum):
    PASS = "pass"
    DIFFERS = "differs"
    # A `fail` by an error, which at least is not silent.
    RAISES = "raises"
    FAIL = "fail"
    CRASH = "crash"
    UNSUPPORTED = "unsupported"
    SKIP = "skip"
    # Only an entry can be this.
    FLAKY = "flaky"
    # Only a case can be these. `KNOWN` is a fault of PyTorch that gradspec itself lists.
    KNOWN = "known"
    ERROR = "error"
    # It is the tolerance that leaves a case unjudged, so a change to this is not the backend's.
    UNJUDGED = "unjudged"

    def allows(self, later: Standing) -> bool:
        """A crash and a silently wrong result are each worse than the other, in their own way."""
        return later in (self, Standing.PASS, Standing.UNJUDGED, *_MILDER.get(self, ()))


# Those that say what is wrong, and how far.
LIMITED = (Standing.DIFFERS, Standing.RAISES, Standing.FAIL)
_LOUD = (Standing.DIFFERS, Standing.RAISES)
_MILDER = {
    Standing.RAISES: (Standing.DIFFERS,),
    Standing.FAIL: (*_LOUD, Standing.KNOWN),
    Standing.CRASH: _LOUD,
    Standing.KNOWN: (Standing.DIFFERS,),
    Standing.UNSUPPORTED: (Standing.DIFFERS, Standing.KNOWN),
    Standing.FLAKY: (*_LOUD, Standing.FAIL, Standing.CRASH),
}


def standing_of(case: CaseResult) -> Standing:
    """As it was observed, whatever an expectations file made of it."""
    verdict = case.observed or case.verdict
    if verdict is Verdict.FAIL and case.harm is Harm.RAISES:
        return Standing.RAISES
    return Standing.SKIP if verdict is Verdict.NOT_RUN else Standing(verdict.value)


def excess_of(case: CaseResult, listed: Standing, limits: Limits) -> str | None:
    """How a case that its standing would allow is worse all the same."""
    now = standing_of(case)
    is_limited = now is listed or (listed, now) == (Standing.FAIL, Standing.RAISES)
    return excess(case.errors or {}, limits) if is_limited and listed in LIMITED else None
