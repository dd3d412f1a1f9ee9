"""One case from observation to result: its findings, known failures, and evidence."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gradreport.expectations import Expectations
from gradreport.results import Backend, CaseResult, Symptom, Verdict
from gradspec.backends import Outcome
from gradspec.cases.case import Case
from gradspec.judge.examples import judge_example
from gradspec.judge.facts import why_nothing_is_judged
from gradspec.judge.wording import MOST_SHOWN, absence, numbers
from gradspec.model.example import Example
from gradspec.model.facts import DERIVATIVES, Fact
from gradspec.model.finding import Finding, Mismatch
from gradspec.model.observation import Crash, ExampleOutcome, Observation, Unsupported
from gradspec.model.program import Program
from gradspec.oracle.answers import Oracle
from gradspec.oracle.finite_differences import Confirmation, confirm, estimate
from gradspec.triage.error_sizes import error_sizes
from gradspec.triage.findings import examine
from gradspec.triage.known import indeterminate, known_failure
from gradspec.triage.known.entry import Excuse
from gradspec.triage.lacks import lack_in
from gradspec.triage.reproductions.writing import reproduction
from gradspec.triage.symptoms import symptom_of


@dataclass(frozen=True)
class Evidence:
    """What is needed to group a failure with its like, and to show it."""

    # Tells apart failures that have one `cause`.
    kind: str
    # Set where the cause needs no searching, as with a known failure.
    cause: str | None
    # Orders failures from the simplest up.
    size: tuple[int, int]
    finding: Finding | None = None
    script: str | None = None
    # What failed, unless the failure is known.
    subject: Program | Example | None = None
    # On a device or a transform: what eager mode does with the subject on the CPU.
    cpu_eager: str | None = None
    # Whether the script failed when it was run alone, if that was tried.
    reproduces: bool | None = None
    # What the search for a cause goes by.
    symptom: Symptom | None = None

    @property
    def program(self) -> Program | None:
        """Set where shrinking may give better evidence."""
        return self.subject if isinstance(self.subject, Program) else None


@dataclass(frozen=True)
class Assessment:
    result: CaseResult
    evidence: Evidence | None = None


def passed(case: Case) -> Assessment:
    rule = case.subject.rule if isinstance(case.subject, Example) else None
    return Assessment(CaseResult(case.id, Verdict.PASS, case.ops, rule, case.chapter))


def assess(
    case: Case,
    outcome: Outcome,
    backend: Backend,
    timeout: float,
    *,
    excuse: Excuse | None = None,
    with_differences: bool = False,
    oracle: Oracle | None = None,
) -> Assessment:
    """`excuse` replaces the known failures. `with_differences` asks finite differences too."""
    excuse = excuse or partial(known_failure, backend, case.subject)
    subject, result = case.subject, passed(case).result
    if isinstance(outcome, Unsupported):
        result.verdict, result.message = Verdict.UNSUPPORTED, outcome.reason
        return Assessment(replace(result, lacks=[lack_in(subject, outcome)]))
    try:
        oracle = (oracle or Oracle(subject)) if isinstance(subject, Program) else None
        evidence = _settle(
            result, case, oracle, outcome, backend, timeout, excuse, with_differences
        )
        return Assessment(result, evidence)
    except Exception as error:  # Our fault, and no reason to lose the rest of the batch.
        result.verdict = Verdict.ERROR
        result.message = f"gradspec failed on this case: {type(error).__name__}: {error}"
        return Assessment(result, Evidence(type(error).__name__, "gradspec", _size(case)))


def against(expectations: Expectations, assessment: Assessment) -> Assessment:
    """A listed failure is grouped by the reason that is given for it, and is not followed up."""
    result, evidence = expectations.applied(assessment.result), assessment.evidence
    if result.observed and evidence:
        entry = expectations.entry_for(result.id)
        assert entry
        evidence = replace(evidence, kind="", cause=entry.why or entry.name, subject=None)
    return Assessment(result, evidence)


def _settle(
    result: CaseResult,
    case: Case,
    oracle: Oracle | None,
    outcome: Outcome,
    backend: Backend,
    timeout: float,
    excuse: Excuse,
    with_differences: bool,
) -> Evidence | None:
    unjudged = list[Fact]()
    if oracle:
        findings, unjudged, differences = examine(oracle, outcome, backend, excuse)
        result.finite_differences = differences.value if differences else None
    elif isinstance(outcome, ExampleOutcome) and isinstance(case.subject, Example):
        findings = judge_example(case.subject, outcome)
    else:
        assert isinstance(outcome, Crash)
        findings = [absence(outcome)]
    if oracle and isinstance(outcome, Observation):
        result.unjudged = [str(each) for each in unjudged] or None
        if not findings and (why := why_nothing_is_judged(oracle.answer, outcome, unjudged)):
            result.verdict, result.message = Verdict.UNJUDGED, why
    if not findings:
        return None
    # A case is `known` only if nothing else is wrong with it.
    matches = [(each, excuse(each)) for each in findings]
    finding, known = next((match for match in matches if not match[1]), matches[0])
    result.verdict = Verdict.KNOWN if known else finding.verdict
    if known and oracle:
        by_chance = partial(indeterminate, backend, oracle.program)
        wrong = [each.mismatch for each in findings if each.mismatch]
        unjudged += [e.fact for e in wrong if by_chance(e.fact, np.asarray(e.actual)).any()]
        # Beside the elements that are excused, a tolerance that wide sees nothing.
        unjudged += [
            e.fact
            for e in wrong
            if e.is_comparable and 0 < e.sizes.max(initial=0) <= np.min(e.tolerance)
        ]
        result.unjudged = [str(each) for each in dict.fromkeys(unjudged)] or None
    result.rule = finding.rule or result.rule
    result.message = known.summary if known else finding.message
    if finding.verdict is Verdict.UNSUPPORTED and not known:
        result.lacks = [lack_in(case.subject, outcome)]
        return None
    if finding.verdict is Verdict.ERROR:
        return Evidence(" ".join(re.findall(r"Error: .*", finding.message)), "adapter", _size(case))
    result.harm = finding.harm
    counted = (each for each, excused in matches if known or not excused)
    result.errors = error_sizes(counted, case.subject) or None
    if with_differences and oracle and finding.mismatch:
        finding = replace(finding, second_opinion=_second_opinion(oracle, finding.mismatch))
    translation = outcome.translation if isinstance(outcome, Crash | Observation) else None
    script = reproduction(case, finding, oracle, backend, timeout, translation)
    if known:
        return Evidence("", known.name, _size(case), finding, script)
    symptom = symptom_of(case, finding)
    return Evidence("", None, _size(case), finding, script, case.subject, symptom=symptom)


def _size(case: Case) -> tuple[int, int]:
    subject = case.subject
    return subject.size if isinstance(subject, Program) else (subject.code.count("\n"), 0)


def _second_opinion(oracle: Oracle, mismatch: Mismatch) -> str | None:
    """For a report: the gradient by finite differences, if they confirm the expected one."""
    fact, expected = mismatch.fact, np.asarray(mismatch.expected)
    if fact.aspect not in DERIVATIVES or confirm(oracle)[0] is not Confirmation.CONFIRMED:
        return None
    if expected.size <= MOST_SHOWN:
        estimated = estimate(oracle, fact)
        # Elements that share memory share one estimate, and tiny ones need other steps.
        if np.allclose(estimated, expected, rtol=1e-4, atol=np.where(expected == 0, 1e-6, 0)):
            return numbers(np.where(expected == 0, 0, estimated), 4)
    return "they agree with the expected value"
