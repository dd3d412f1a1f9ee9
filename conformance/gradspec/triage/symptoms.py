"""What grouping needs to know of a failing case."""

from __future__ import annotations

from dataclasses import replace

from gradreport.results import Symptom
from gradspec.cases.case import Case
from gradspec.model.example import Example
from gradspec.model.facts import DERIVATIVES, HIGHER_ORDER, Aspect
from gradspec.model.finding import Finding, Mismatch
from gradspec.model.program import Program


def symptom_of(case: Case, finding: Finding) -> Symptom:
    subject = case.subject
    if isinstance(subject, Example):
        return Symptom("", subject.rule, case.ops)
    return Symptom(*manner(finding), subject.ops, _own(case.id, subject))


def manner(finding: Finding) -> tuple[str, str]:
    """Equal for findings that go wrong in one way: the kind of a symptom, and its detail."""
    if finding.mismatch:
        return _kind_of(finding.mismatch), ""
    return finding.symptom.value, " ".join(finding.error_words) or finding.rule or ""


def _kind_of(mismatch: Mismatch) -> str:
    aspect = mismatch.fact.aspect
    if mismatch.is_only_of_dtype:
        return "dtype"
    if aspect in DERIVATIVES:
        return "second gradient" if aspect in HIGHER_ORDER else "gradient"
    if aspect is Aspect.UNREACHED:
        return "None"
    if aspect in (Aspect.VALUE, Aspect.PRIMAL):
        shapes = {getattr(each, "shape", ()) for each in (mismatch.expected, mismatch.actual)}
        return "shape" if len(shapes) > 1 else "value"
    return "requires_grad" if aspect is Aspect.REQUIRES_GRAD else "memory"


def _own(case_id: str, program: Program) -> str:
    """The operator that the case is about: the one that it is named after, or its only write."""
    part, name, *_ = case_id.split("/")
    if part == "ops":
        return name if name in program.ops else ""
    return _only_write(program)


def narrowed(symptom: Symptom, shrunk: Program) -> Symptom:
    own = symptom.own if symptom.own in shrunk.ops else _only_write(shrunk)
    return replace(symptom, suspects=shrunk.ops, own=own, is_shrunk=True)


def _only_write(program: Program) -> str:
    writes = [step.op for step in program.body if step.targets]
    return writes[0] if len(writes) == 1 else ""
