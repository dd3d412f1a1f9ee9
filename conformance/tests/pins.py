"""What must not move: the program behind each case id, and PyTorch's verdict on it on the CPU.

`python conformance/tests/pins.py DIR` adds the cases of a run that are not pinned yet. It changes
no pin. One that has to change is deleted first, by naming its id after the folder.
"""

import hashlib
import lzma
import sys
from functools import cache
from pathlib import Path

from gradreport.reading import read_results
from gradspec.cases.suite import Selection
from gradspec.model.program import DTYPES, Program
from gradspec.triage.known import KNOWN_FAILURES
from gradspec.triage.known.instead import ReadsGarbage
from gradspec.triage.known.occurrences import occurrences

FILE = Path(__file__).with_name("pinned_cases.tsv.xz")


def digest(subject):
    """An example may be reworded, and the names between a result and its invariants may change."""
    if not isinstance(subject, Program):
        return "-"
    made = (name for step in subject.body if step.is_inseparable for name in step.results)
    inner = {name: f"#{n}" for n, name in enumerate(e for e in made if e not in subject.outputs)}

    def arrays(by_name):
        return [(name, (a.dtype.name, a.shape, a.tobytes())) for name, a in by_name.items()]

    def steps(part):
        renamed = (step.renamed(lambda name: inner.get(name, name)) for step in part)
        return [(step.op, step.lines(), step.is_inseparable) for step in renamed]

    parts = (
        *(arrays(subject.buffers), steps(subject.setup), subject.inputs, subject.tracked),
        *(steps(subject.body), subject.outputs, steps(subject.after)),
        *(arrays(subject.cotangents), arrays(subject.directions)),
        *(subject.symmetric, subject.has_arbitrary_values),
    )
    return hashlib.sha1(repr(parts).encode()).hexdigest()[:6]


@cache
def pinned():
    """By id, the digest and the verdict."""
    rows = (line.split("\t") for line in lzma.decompress(FILE.read_bytes()).decode().splitlines())
    return {case_id: (program, verdict) for case_id, program, verdict in rows}


def write(pins):
    text = "".join("\t".join([case_id, *pin]) + "\n" for case_id, pin in pins.items())
    FILE.write_bytes(lzma.compress(text.encode()))


def moved_programs(selection):
    """The pinned ids whose program is another now, and all the ids that the selection has."""
    moved, ids = [], set()
    for batch in selection.batches():
        for case in selection.cases(batch):
            ids.add(case.id)
            if case.id in pinned() and pinned()[case.id][0] != digest(case.subject):
                moved.append(case.id)
    return moved, ids


def _reads_garbage(case_id):
    selection = Selection(case=(case_id,), dtype=DTYPES)
    (case,) = [each for batch in selection.batches() for each in selection.cases(batch)]
    entries = [k for k in KNOWN_FAILURES if any(map(k.is_about, case.subject.steps))]
    return any(isinstance(e.instead, ReadsGarbage) for e in occurrences(entries, case.subject))


def moved_verdicts(cases):
    """What uninitialised memory holds may be the right answer by chance."""

    def has_moved(case):
        both = {case["verdict"], pinned()[case["id"]][1]}
        return len(both) > 1 and not (both == {"known", "pass"} and _reads_garbage(case["id"]))

    return {c["id"]: c["verdict"] for c in cases if c["id"] in pinned() and has_moved(c)}


if __name__ == "__main__":
    pins = {case_id: pin for case_id, pin in pinned().items() if case_id not in sys.argv[2:]}
    new = {c.id: c.verdict.value for c in read_results(Path(sys.argv[1])).cases if c.id not in pins}
    everything = Selection(dtype=DTYPES)
    for batch in everything.batches():
        if any(case_id.startswith(batch.prefix) for case_id in new):
            cases = (each for each in everything.cases(batch) if each.id in new)
            pins |= {each.id: (digest(each.subject), new[each.id]) for each in cases}
    write(pins)
