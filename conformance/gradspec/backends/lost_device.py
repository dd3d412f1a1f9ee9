"""What a case comes to if it leaves the device lost."""

from __future__ import annotations

from gradspec.backends import Outcome
from gradspec.model.example import Example
from gradspec.model.observation import Crash, ExampleOutcome, Observation
from gradspec.model.program import Program
from gradspec.oracle.answers import Oracle, ReferenceFailed


def with_lost_device(subject: Program | Example, outcome: Outcome) -> Outcome:
    if isinstance(subject, Program) and _refuses_an_invalid_call(subject, outcome):
        return outcome
    reason = "the case left the device unusable"
    if isinstance(outcome, Observation | ExampleOutcome) and outcome.raised:
        reason += f", after {outcome.raised}"
    return Crash(reason, translation=getattr(outcome, "translation", None))


def _refuses_an_invalid_call(program: Program, outcome: Outcome) -> bool:
    """CUDA refuses an index out of range by an assertion, which costs the context."""
    if not (isinstance(outcome, Observation) and (raised := outcome.raised)):
        return False
    try:
        expected = Oracle(program).answer.refusal
    except ReferenceFailed:
        return False
    if not (expected and expected.rule == "OP-6"):
        return False
    return expected.stage == raised.stage or not raised.is_located
