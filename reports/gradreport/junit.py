"""`junit.xml`, which stays small enough for a CI's dashboard whatever the size of the run.

A case that breaks the gate is a test of its own, up to a bound. All others are folded into one test
for each batch and verdict. A name has no count in it, since dashboards follow a test by its name.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, tostring

from .comparison import Column, Comparison
from .conditions import batch_of
from .results import CaseResult, Results, Verdict, tally
from .scores import conclusion, scope
from .text import counted, printable, shortened

_COUNTED_AS = {"failure": "failures", "error": "errors", "skipped": "skipped"}
# Runs that stand side by side share these.
_MOST_ALONE, _MOST_SCRIPTS = 2000, 200
_LONGEST_SCRIPT, _MOST_NAMED = 10_000, 3


def junit(comparison: Comparison) -> str:
    root = Element("testsuites", name="gradspec")
    root.extend(_suite(column, len(comparison.columns)) for column in comparison.columns)
    for name in ("tests", *_COUNTED_AS.values()):
        root.set(name, str(sum(int(suite.attrib[name]) for suite in root)))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _suite(column: Column, runs: int) -> Element:
    results = column.results
    suite = Element("testsuite", name=column.label)
    properties = SubElement(suite, "properties")
    facts = {"backend": str(results.backend), "run": "; ".join(scope(results)) or "full"}
    facts |= {f"cases.{each.value}": str(count) for each, count in tally(results.cases).items()}
    for name, value in facts.items():
        SubElement(properties, "property", name=name, value=shortened(value))
    tests = [*_of_the_run(results), *_of_the_cases(results, runs)]
    # GitLab drops a test whose class and name it has seen, even in another suite.
    for test in tests if runs > 1 else ():
        test.set("classname", f"{column.label}.{test.attrib['classname']}")
    outcomes = Counter(outcome.tag for test in tests for outcome in test)
    suite.attrib |= {name: str(outcomes[tag]) for tag, name in _COUNTED_AS.items()}
    suite.set("tests", str(len(tests)))
    suite.extend(tests)
    return suite


def _of_the_run(results: Results) -> Iterator[Element]:
    if not (results.complete and any(case.verdict.is_judged for case in results.cases)):
        yield _test("gradspec", "the run as a whole", "error", conclusion(results))
    if results.lost:
        lost = shortened(f"lost: {', '.join(results.lost)}")
        yield _test("gradspec", "the backend's abilities", "failure", lost)


def _of_the_cases(results: Results, runs: int) -> Iterator[Element]:
    """The cases that show a distinct failure come first, and so are the last to be folded."""
    shown = {failure.case: position for position, failure in enumerate(results.failures)}
    breaking = [case for case in results.cases if case.breaks_gate(strict=results.strict)]
    breaking.sort(key=lambda case: (shown.get(case.id, len(shown)), bool(case.unexpected)))
    alone = breaking[: _MOST_ALONE // runs]
    for position, case in enumerate(alone):
        details = _reproduction(case, results, in_full=position < _MOST_SCRIPTS // runs)
        yield _test(batch_of(case.id), case.id, "failure", _described(case), details)
    done = {case.id for case in alone}
    folded = defaultdict(list)
    for case in results.cases:
        if case.id not in done:
            breaks = case.breaks_gate(strict=results.strict)
            folded[batch_of(case.id), None if breaks else case.verdict].append(case)
    for (batch, verdict), cases in folded.items():
        yield _folded(batch, verdict, cases)


def _folded(batch: str, verdict: Verdict | None, cases: list[CaseResult]) -> Element:
    """Without a verdict, they break the gate."""
    name, count = f"{batch}/* ({verdict.value if verdict else 'more failures'})", len(cases)
    if verdict is Verdict.PASS:
        SubElement(test := _test(batch, name), "system-out").text = counted(count, "case")
        return test
    tag = "failure" if not verdict else "error" if verdict is Verdict.ERROR else "skipped"
    message = f"{counted(count, 'case')}, such as {_described(cases[0], 120)}"
    named = [shortened(case.id, 200) for case in cases[:_MOST_NAMED]]
    return _test(batch, name, tag, message, "\n".join(named))


def _described(case: CaseResult, longest: int = 400) -> str:
    words = " ".join(filter(None, [case.verdict.value, case.rule]))
    message = "; ".join(filter(None, [case.excess, case.message]))
    return shortened(": ".join(filter(None, [words, message])), longest)


def _reproduction(case: CaseResult, results: Results, *, in_full: bool) -> str:
    if case.failure is None or not (shown := results.failures[case.failure]).script:
        return ""
    if in_full and shown.case == case.id and len(shown.script) <= _LONGEST_SCRIPT:
        return "\n".join(map(printable, shown.script.splitlines()))
    return shortened(f"Its reproduction is {shown.reproduction or f'with {shown.case}'}")


def _test(batch: str, name: str, tag: str = "", message: str = "", details: str = "") -> Element:
    test = Element("testcase", classname=printable(batch).replace("/", "."), name=printable(name))
    test.tail = "\n"
    if tag:
        # Jenkins shows the attribute, and GitLab only the text.
        SubElement(test, tag, message=message).text = f"{message}\n\n{details}".rstrip()
    return test
