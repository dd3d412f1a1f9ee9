from pathlib import Path

import pytest

from gradreport.comparison import Comparison
from gradreport.results import Backend, Failure, Verdict
from gradreport.scores import scope


def compared(*runs):
    return Comparison.of({Path(str(number)): each for number, each in enumerate(runs)})


def passing(*ids):
    return dict.fromkeys(ids, "pass")


PLAIN = passing("rules/OP-1/a", "rules/OP-1/b", "ops/abs/0", "ops/abs/1", "ops/abs/2")
HALVES = passing("rules/OP-1/a", "rules/OP-1/b", "ops/abs/h0", "ops/abs/h1", "ops/abs/h2")


def test_runs_of_other_cases_are_one_column_that_counts_a_shared_case_once(results_of):
    halves = results_of(HALVES | {"ops/abs/0": "fail"}, selection={"dtype": ["float16"]})
    for order in (1, -1):
        comparison = compared(*[results_of(PLAIN), halves][::order])
        (column,) = comparison.columns
        assert (column.score.total, column.score.counts[Verdict.FAIL]) == (8, 1)
        assert column.label == "toy" and not scope(column.results)
        assert "(full)" in comparison.note and "(filtered by --dtype float16)" in comparison.note


@pytest.mark.parametrize(
    "stands, yields", [("crash", "not_run"), ("fail", "known"), ("pass", "unsupported")]
)
def test_a_shared_case_keeps_the_weightier_verdict_in_either_order(results_of, stands, yields):
    shared = "rules/OP-1/a"
    parts = results_of(PLAIN | {shared: stands}), results_of(HALVES | {shared: yields})
    for order in (1, -1):
        (column,) = compared(*parts[::order]).columns
        assert [each.verdict.value for each in column.cases if each.id == shared] == [stands]


def test_a_failure_of_several_parts_is_listed_once(results_of):
    def part(name, *causes):
        failures = [
            Failure(Verdict.FAIL, None, e, 1, "", "wrong", None, None, None) for e in causes
        ]
        results = results_of({f"ops/{e}/{name}": "fail" for e in causes}, failures=failures)
        for position, case in enumerate(results.cases):
            case.failure = position
        return results

    (column,) = compared(part("a", "abs", "exp"), part("b", "sin", "abs")).columns
    counts = {each.cause: each.count for each in column.failures.values()}
    assert counts == {"abs": 2, "exp": 1, "sin": 1}


@pytest.mark.parametrize(("verdict", "counts"), [("known", [2]), ("fail", [1, 1])])
def test_only_a_known_failure_is_one_under_several_rules(results_of, verdict, counts):
    def part(rule):
        failure = Failure(Verdict(verdict), rule, "abs", 1, "", "wrong", None, None, None)
        results = results_of({f"ops/abs/{rule}": verdict}, failures=[failure])
        results.cases[0].failure = 0
        return results

    (column,) = compared(part("OP-3"), part("FWD-1")).columns
    assert [each.count for each in column.failures.values()] == counts


def test_versions_are_a_history_by_their_release_and_then_as_given(results_of):
    versions = ["2.10.0+f00", "2.9.1", "2.10.0+ba5"]
    runs = [
        results_of({f"ops/abs/{e}": "pass"}, backend=Backend("toy", e, "cpu")) for e in versions
    ]
    on_gpu = results_of(PLAIN, backend=Backend("toy", "2.9.1", "cuda"))
    columns = compared(*runs, on_gpu).columns
    assert [(each.label, each.earlier and each.earlier.label) for each in columns] == [
        ("toy 2.9.1", None),
        ("toy 2.10.0+f00", "toy 2.9.1"),
        ("toy 2.10.0+ba5", "toy 2.10.0+f00"),
        ("toy on cuda", None),
    ]


def test_a_repeated_part_makes_a_history_whose_latest_has_the_other_parts(results_of):
    first, halves, second = results_of(PLAIN), results_of(HALVES), results_of(PLAIN, suite="new")
    old, new = compared(first, halves, second).columns
    assert (old.parts, new.parts, new.earlier) == ([first], [halves, second], old)
