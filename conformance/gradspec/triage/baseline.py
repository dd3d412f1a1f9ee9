"""Tells a fault of a device, a transform or a subclass from one that PyTorch has everywhere."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from gradreport.results import Backend, Verdict
from gradspec.backends import Outcome, registration
from gradspec.backends.pytorch.surroundings import ProgramOnSubclass, on_subclass
from gradspec.cases.case import Case
from gradspec.model.example import Example
from gradspec.model.program import Program
from gradspec.triage.assess import Assessment, assess

_ANSWERS = {
    Verdict.PASS: "passes",
    Verdict.FAIL: "fails too",
    Verdict.DIFFERS: "differs too",
    Verdict.CRASH: "crashes",
}


def has_baseline(backend: Backend) -> bool:
    is_baseline = (backend.name, backend.device) == ("torch", "cpu")
    return registration(backend.name).module == "torch" and not is_baseline


def beside_cpu_eager(
    failed: Assessment, eager: Backend, observe: Callable[[Program | Example], Outcome]
) -> Assessment:
    """Adds to a failure's evidence what eager mode does with the same case on the CPU."""
    result, evidence = failed.result, failed.evidence
    if not (evidence and evidence.subject):
        return failed
    subject = evidence.subject
    plain = on_subclass(subject, None) if isinstance(subject, ProgramOnSubclass) else subject
    case = Case(result.id, result.chapter, result.ops, plain)
    there = assess(case, observe(case.subject), eager, timeout=0)
    if there.result.verdict is Verdict.KNOWN and there.evidence:
        answer = f"fails too, by the known failure {there.evidence.cause}"
    else:
        answer = _ANSWERS.get(there.result.verdict, "cannot tell")
    return Assessment(result, replace(evidence, cpu_eager=answer))
