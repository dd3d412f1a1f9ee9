"""One case from observation to result: the judge, the second witness, known failures, evidence."""

from __future__ import annotations

from dataclasses import dataclass

from gradreport.results import Backend, CaseResult, Verdict

from ..backends import REGISTRY, Outcome
from ..cases.case import Case
from ..observation import Crash, ExampleOutcome, Observation
from ..program import Program
from ..spec import Example
from .expectation import Expectation
from .finding import Finding
from .finite_differences import witness
from .judge import judge_crash, judge_example, judge_program
from .known import known_failure
from .reproduction import reproduction


@dataclass(frozen=True)
class Evidence:
    """What is needed to group a failure with its like, and to show it."""

    # Failures of one kind may have one cause.
    kind: str
    # Set where the cause needs no searching: an example's rule, or a known failure's name.
    cause: str | None
    # Orders failures from the simplest up.
    size: tuple[int, int]
    expected: str | None = None
    actual: str | None = None
    script: str | None = None


@dataclass(frozen=True)
class Assessment:
    result: CaseResult
    evidence: Evidence | None = None


def assess(case: Case, outcome: Outcome, backend: Backend, timeout: float) -> Assessment:
    rule = case.subject.rule if isinstance(case.subject, Example) else None
    result = CaseResult(case.id, Verdict.PASS, case.ops, rule, case.chapter)
    try:
        return Assessment(result, _settle(result, case, outcome, backend, timeout))
    except Exception as error:  # Our fault, and no reason to lose the rest of the batch.
        result.verdict = Verdict.ERROR
        result.message = f"gradspec failed on this case: {type(error).__name__}: {error}"
        return Assessment(result, Evidence(type(error).__name__, "gradspec", _size(case)))


def _settle(
    result: CaseResult, case: Case, outcome: Outcome, backend: Backend, timeout: float
) -> Evidence | None:
    registration = REGISTRY[backend.name]
    expectation = Expectation(case.subject) if isinstance(case.subject, Program) else None
    findings = _findings(case, outcome, expectation)
    if expectation and registration.is_reference:
        witnessed, contradiction = witness(expectation)
        result.finite_differences = witnessed.value
        findings = [contradiction, *findings] if contradiction else findings
    if not findings:
        return None
    # A case is `known` only if nothing else is wrong with it.
    matches = [(each, known_failure(backend, case.subject, each)) for each in findings]
    finding, known = next((match for match in matches if not match[1]), matches[0])
    result.verdict = Verdict.KNOWN if known else finding.verdict
    result.rule = finding.rule or result.rule
    result.message = known.summary if known else finding.message
    if finding.verdict is Verdict.UNSUPPORTED and not known:
        return None
    script = reproduction(case, finding, expectation, backend, registration.module, timeout)
    if known:
        kind, cause = "", known.name
    elif isinstance(case.subject, Example):
        kind, cause = case.subject.rule, "example"
    else:
        kind, cause = (
            finding.mismatch.fact.aspect.name if finding.mismatch else finding.symptom.name,
            None,
        )
    return Evidence(kind, cause, _size(case), finding.expected, finding.actual, script)


def _findings(case: Case, outcome: Outcome, expectation: Expectation | None) -> list[Finding]:
    if isinstance(outcome, Crash):
        return [judge_crash(outcome)]
    if isinstance(outcome, Observation) and expectation:
        return judge_program(expectation, outcome)
    assert isinstance(outcome, ExampleOutcome) and isinstance(case.subject, Example)
    finding = judge_example(case.subject, outcome)
    return [finding] if finding else []


def _size(case: Case) -> tuple[int, int]:
    if isinstance(case.subject, Example):
        return case.subject.code.count("\n"), 0
    return len(case.subject.steps), sum(each.size for each in case.subject.buffers.values())
