"""Inspects a recording in each mode that is asked for, and joins the conclusions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gradreport.results import CaseResult, Verdict
from gradspec.cases.modes import in_every_variant
from gradspec.checker.coverage import Coverage
from gradspec.checker.inspection import NO_ANSWER, Inspection
from gradspec.checker.recording import Recording
from gradspec.model.modes import Mode
from gradspec.triage.assess import Assessment

Conclusion = tuple[Assessment, Coverage]


def conclusion(inspection: Inspection, modes: Sequence[Mode]) -> Conclusion:
    """The first failure. A mode that cannot be judged is named, and is no answer if all are so."""
    found: list[tuple[Mode, Assessment, Coverage]] = []
    for mode in modes:
        for assessment, coverage in _in_mode(inspection, mode):
            result = assessment.result
            if modes != (Mode.VJP,) and result.message:
                result.message = f"in mode {mode.value}, {result.message}"
            if result.breaks_gate(strict=inspection.strict) or result.verdict is Verdict.ERROR:
                return assessment, coverage
            found.append((mode, assessment, coverage))
    judged = [each for each in found if each[1].result.verdict not in NO_ANSWER]
    if modes == (Mode.VJP,) or not judged:
        return found[0][1:]
    unjudged = [
        *(line for _, _, coverage in judged for line in coverage.unjudged),
        *(str(e.result.message) for _, e, _ in found if e.result.verdict in NO_ANSWER),
    ]
    _, worst, first = max(judged, key=lambda each: each[1].result.verdict is Verdict.DIFFERS)
    worst.result.unjudged = list(dict.fromkeys(unjudged)) or None
    return worst, replace(
        first,
        order=max(coverage.order for _, _, coverage in judged),
        unjudged=tuple(dict.fromkeys(unjudged)),
        modes=tuple(dict.fromkeys(mode.value for mode, _, _ in judged)),
    )


def _in_mode(inspection: Inspection, mode: Mode) -> Iterator[Conclusion]:
    recording = inspection.program
    if mode is Mode.VJP and recording.is_first_order:
        recording = _recording(recording.with_vectors(recording.cotangents, {}))
    elif mode is not Mode.VJP:
        recording = replace(recording, least_order=min(recording.least_order, 1))
    programs = [_recording(each) for each in in_every_variant(recording, mode, inspection.name)]
    for each in programs:
        yield replace(inspection, program=each).conclusion()
    if not programs:
        why = "the code has no derivative there that the reference could give"
        case_id = f"programs/check/{inspection.name}"
        result = CaseResult(case_id, Verdict.UNSUPPORTED, recording.ops, None, "Check", why)
        yield Assessment(result), Coverage(0)


def _recording(program: object) -> Recording:
    assert isinstance(program, Recording)
    return program
