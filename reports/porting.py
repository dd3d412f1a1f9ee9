"""The porting table: where each framework makes a valid choice that is not PyTorch's."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import closing

from gradreport.results import CaseResult, Verdict
from gradreport.summary import inert, table
from gradspec.backends.process import BackendProcess
from gradspec.cases.case import Case, Filter
from gradspec.cases.operators import batches as operator_batches
from gradspec.judge.wording import numbers
from gradspec.model.program import Program
from gradspec.triage.assess import Assessment, assess
from gradspec.triage.examiner import Examiner
from gradspec.triage.shrinking.report import shrunk

_ONE_CHOICE = re.compile(r"plain|(values|dtype|indices|invalid)=[^,]*")
_SECONDS, _SECONDS_TO_SHRINK, _MOST_ELEMENTS = 120, 10, 4
_WORDS = {
    "another dtype": "dtype",
    "at a NaN": "NaN",
    "last digits": "last digits",
    "lost its digits": "cancels",
    "subnormal": "subnormals",
    "symmetrically": "triangles",
    "accepts a call": "accepts more",
}
_KINK_RULE, _KINK = "OP-5", "gradient at a kink"
_OPENING = """\
# Porting table

Where a framework gives a valid answer that is not PyTorch's, and so `differs`. Faults are not here, but in
[Findings](../../docs/findings.md). Each operator's first call was run with each kind of values, dtypes, indices and invalid
arguments in turn, to first order, so a difference that needs another option or shape is missing. Operators with no difference are left out.

| A cell says | Meaning |
|---|---|
| at `x`: `a`, not `b` | At this kink or tie the gradient is `a`, and PyTorch's is `b`, for a cotangent of ones unless one is given |
| dtype | The result has another dtype, by promotion or as an index |
| NaN | Another value for a NaN or an infinity |
| last digits | Another formula, within 64 times the tolerance |
| cancels | An element loses its digits to the usual formula, as `1 - y` does for `y` near 1 (OP-7) |
| subnormals | A subnormal input counts as zero |
| triangles | The gradient of a symmetric matrix is spread otherwise |
| accepts more | A call that PyTorch refuses has a result |
| (1), (2), ... | Declared as the framework's design, and listed below |
| = | No difference was seen |
| n/a | No equivalent of this call |
"""


def _cases() -> Iterator[tuple[str, list[Case]]]:
    for batch in operator_batches.batches():
        candidates = list(batch.candidates(Filter()))
        first_call = candidates[0].id.rpartition("/")[0]
        cases = []
        for candidate in candidates:
            call, _, choice = candidate.id.rpartition("/")
            is_half = any("float16" in dtype for dtype in candidate.dtypes)
            if call == first_call and _ONE_CHOICE.fullmatch(choice) and not is_half:
                program = (built := candidate.build()) and built.subject
                if isinstance(program, Program):
                    cases.append(Case(candidate.id, batch.chapter, program.ops, program))
        yield batch.prefix.split("/")[1], cases


def _at_a_kink(differing: Assessment, examiner: Examiner) -> str:
    evidence = shrunk(differing, examiner, _SECONDS, _SECONDS_TO_SHRINK).evidence
    assert evidence and evidence.program and evidence.finding
    program, mismatch = evidence.program, evidence.finding.mismatch
    if not mismatch or program.size[1] > _MOST_ELEMENTS or len(program.body) > 1:
        return _KINK
    given = ", ".join(numbers(each, 3) for each in program.buffers.values())
    weights = [numbers(each, 3) for each in program.cotangents.values() if (each != 1).any()]
    point = f"`{given}`" + "".join(f" with cotangent `{each}`" for each in weights)
    which = list(program.buffers).index(mismatch.fact.subject) + 1
    whose = f" by argument {which}" * (len(program.buffers) > 1)
    return f"at {point}{whose}: `{evidence.finding.actual}`, not `{evidence.finding.expected}`"


def word_for(result: CaseResult) -> str:
    """A difference that has no word keeps its message."""
    message = str(result.message)
    otherwise = _KINK if result.rule == _KINK_RULE else inert(message)
    return next((word for key, word in _WORDS.items() if key in message), otherwise)


def _differences(cases: Sequence[Case], process: BackendProcess) -> list[str] | None:
    outcomes = list(process.observe([case.subject for case in cases]))
    assessed = [
        assess(*each, process.backend, _SECONDS) for each in zip(cases, outcomes, strict=True)
    ]
    if not any(each.result.verdict.is_judged for each in assessed):
        return None
    found: dict[str, str] = {}
    for each in assessed:
        message = str(each.result.message)
        if message.startswith("by design, "):
            found[message] = message
        elif each.result.verdict is Verdict.DIFFERS:
            word = word_for(each.result)
            if word == _KINK and word not in found:
                found[word] = _at_a_kink(each, Examiner(process.backend, process.observe_one))
            found.setdefault(word, word)
    return [found[word] for word in sorted(found, key=lambda word: word != _KINK)]


def _column(framework: str) -> dict[str, list[str] | None]:
    with closing(BackendProcess(framework, "cpu", [], _SECONDS, order=1)) as process:
        return {op: _differences(cases, process) for op, cases in _cases()}


def porting_table(frameworks: Sequence[str]) -> str:
    columns = {name: _column(name) for name in frameworks}
    notes: dict[str, int] = {}

    def cell(framework: str, op: str) -> str:
        def spelt(words: str) -> str:
            if not words.startswith("by design, "):
                return words
            note = f"`{framework}`: {words.removeprefix('by design, ')}"
            return f"({notes.setdefault(note, len(notes) + 1)})"

        found = columns[framework][op]
        return "n/a" if found is None else "; ".join(map(spelt, found)) or "="

    ops = [op for op in columns[frameworks[0]] if any(each[op] for each in columns.values())]
    rows = [[f"`{op}`", *(cell(name, op) for name in frameworks)] for op in ops]
    lines = table(["Operator", *frameworks], rows, text_columns=len(frameworks) + 1)
    return "\n".join(
        [_OPENING, *lines, *(f"{number}. {note}" for note, number in notes.items()), ""]
    )
