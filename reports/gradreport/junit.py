"""`junit.xml`: a test suite for each run, and a test for each case. Only a pass passes."""

from __future__ import annotations

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, tostring

from .comparison import Column, Comparison
from .results import CaseResult, Results, Verdict
from .scores import conclusion, scope
from .text import printable, shortened

_COUNTED_AS = {"failure": "failures", "error": "errors", "skipped": "skipped"}


def junit(comparison: Comparison) -> str:
    root = Element("testsuites", name="gradspec")
    root.extend(map(_suite, comparison.columns))
    for name in ("tests", *_COUNTED_AS.values()):
        root.set(name, str(sum(int(suite.attrib[name]) for suite in root)))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _suite(column: Column) -> Element:
    results = column.results
    suite = Element("testsuite", name=column.label)
    properties = SubElement(suite, "properties")
    facts = {"backend": str(results.backend), "run": "; ".join(scope(results)) or "full"}
    for name, value in facts.items():
        SubElement(properties, "property", name=name, value=shortened(value))
    tests = [_test(case, results) for case in results.cases]
    if not (results.complete and any(case.verdict.is_judged for case in results.cases)):
        tests.append(Element("testcase", classname="gradspec", name="the run as a whole"))
        SubElement(tests[-1], "error", message=conclusion(results))
    if results.lost:
        tests.append(Element("testcase", classname="gradspec", name="the backend's abilities"))
        SubElement(tests[-1], "failure", message=shortened(f"lost: {', '.join(results.lost)}"))
    outcomes = Counter(outcome.tag for test in tests for outcome in test)
    suite.attrib |= {name: str(outcomes[tag]) for tag, name in _COUNTED_AS.items()}
    suite.set("tests", str(len(tests)))
    suite.extend(tests)
    return suite


def _test(case: CaseResult, results: Results) -> Element:
    name = printable(case.id)
    test = Element("testcase", classname=".".join(name.split("/")[:2]), name=name)
    test.tail = "\n"
    if case.verdict is Verdict.PASS:
        return test
    is_failure = case.breaks_gate(strict=results.strict)
    tag = "failure" if is_failure else "error" if case.verdict is Verdict.ERROR else "skipped"
    words = " ".join(filter(None, [case.verdict.value, case.rule]))
    message = "; ".join(filter(None, [case.excess, case.message]))
    outcome = SubElement(test, tag, message=shortened(f"{words}: {message}"))
    if is_failure and case.failure is not None:
        shown = results.failures[case.failure]
        text = shown.script if shown.case == case.id else f"Its reproduction is with {shown.case}"
        outcome.text = "\n".join(map(printable, (text or "").splitlines()))
    return test
