from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from gradreport.comparison import Comparison
from gradreport.junit import junit
from gradreport.results import Failure, Verdict


def written(*runs):
    return junit(Comparison.of({Path(str(number)): each for number, each in enumerate(runs)}))


def by_name(text):
    return {each.get("name"): each for each in ElementTree.fromstring(text).iter("testcase")}


def test_only_what_breaks_the_gate_is_a_test_of_its_own(results_of):
    tests = by_name(written(results_of(*["pass", "known", "unsupported"] * 50, "fail")))
    assert {name: [each.tag for each in test] for name, test in tests.items()} == {
        "ops/abs/150": ["failure"],
        "ops/abs/* (pass)": ["system-out"],
        "ops/abs/* (known)": ["skipped"],
        "ops/abs/* (unsupported)": ["skipped"],
    }
    assert tests["ops/abs/* (pass)"][0].text == "50 cases"
    assert all(e.text.startswith(e.get("message", "")) for test in tests.values() for e in test)


def test_a_flood_of_failures_stays_small_and_hides_no_cause_and_no_batch(results_of):
    ids = [f"ops/op{number // 100}/{number}" for number in range(20_000)]
    failures = [
        Failure(Verdict.FAIL, "OP-3", "abs", 1, each, "", None, None, None, script="x" * 9000)
        for each in ids[::-20]
    ]
    results = results_of(dict.fromkeys(ids, "fail"), failures=failures)
    for number, case in enumerate(results.cases):
        case.failure, case.message = 999 - number // 20, "wrong " * 100
    tests = by_name(text := written(results))
    assert len(text) < 5_000_000 and len(tests) < 2500
    assert all(each.case in tests for each in failures)
    assert len({each.get("classname") for each in tests.values()}) == 200
    assert "95 cases" in tests["ops/op199/* (more failures)"][0].text


def test_runs_side_by_side_share_no_test(results_of):
    root = ElementTree.fromstring(written(*[results_of("pass", "fail")] * 2))
    names = Counter((each.get("classname"), each.get("name")) for each in root.iter("testcase"))
    assert list(names.values()) == [1] * 4
