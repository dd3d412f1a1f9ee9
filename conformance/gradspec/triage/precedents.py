"""What triage made of an observation, for a later run that sees the very same one.

Triage is a function of the program, the observation and the backend, and it is dear. Only a verdict
that breaks no gate is a precedent, so no stored file can cause a failure.
"""

from __future__ import annotations

import hashlib
import zlib
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from gradreport.results import Backend, CaseResult, Verdict
from gradspec.model.finding import Finding, Symptom
from gradspec.model.observation import Observation
from gradspec.triage.assess import Assessment, Evidence

_HARMLESS = (Verdict.PASS, Verdict.UNJUDGED, Verdict.KNOWN)


class _KnownEvidence(msgspec.Struct):
    """As much as a report shows of a known failure."""

    cause: str | None
    size: tuple[int, int]
    script: str | None
    verdict: Verdict
    symptom: Symptom
    expected: str | None
    actual: str | None


class _Precedent(msgspec.Struct):
    circumstances: bytes
    result: CaseResult
    evidence: _KnownEvidence | None


def circumstances(seen: Observation, backend: Backend) -> bytes:
    """A digest of all that triage goes by. A reproduction also depends on the current folder."""
    rest = replace(seen, facts={}, omitted=set()), sorted(each.value for each in seen.omitted)
    digest = hashlib.sha256(repr((backend, Path.cwd(), rest)).encode())
    for fact, each in seen.facts.items():
        array = np.asarray(each)
        digest.update(repr((fact, type(each), array.dtype, array.shape)).encode() + array.tobytes())
    return digest.digest()


def as_precedent(assessment: Assessment, seen_in: bytes) -> bytes | None:
    result, evidence, known = assessment.result, assessment.evidence, None
    if result.verdict not in _HARMLESS:
        return None
    if evidence and (finding := evidence.finding):
        found = finding.verdict, finding.symptom, finding.expected, finding.actual
        known = _KnownEvidence(evidence.cause, evidence.size, evidence.script, *found)
    return zlib.compress(msgspec.msgpack.encode(_Precedent(seen_in, result, known)), 1)


def by_precedent(stored: bytes, seen_in: bytes) -> Assessment | None:
    precedent = msgspec.msgpack.decode(zlib.decompress(stored), type=_Precedent)
    result, known = precedent.result, precedent.evidence
    if precedent.circumstances != seen_in or result.verdict not in _HARMLESS:
        return None
    if not known:
        return Assessment(result)
    message = result.message or ""
    finding = Finding(
        known.verdict, result.rule, known.symptom, message, known.expected, known.actual
    )
    return Assessment(result, Evidence("", known.cause, known.size, finding, known.script))
