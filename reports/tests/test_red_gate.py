"""A red gate opens with what changed, in the words of `diff`, and says nothing twice."""

import io
from dataclasses import replace
from pathlib import Path

import pytest
from rich.console import Console

from gradreport.comparison import Comparison
from gradreport.diff import compare, print_diff
from gradreport.expectations import Expectations
from gradreport.expecting import updated
from gradreport.results import Failure, Verdict
from gradreport.summary import summary
from gradreport.terminal import print_comparison, print_summary


def printed(show, *arguments, **options):
    console = Console(file=io.StringIO(), width=100, color_system=None)
    show(*arguments, console, **options)
    return console.file.getvalue()


@pytest.mark.parametrize(
    "was, now, words",
    [
        (["pass"], ["fail"], "1 new failure in 1 case."),
        (["pass", "unsupported", "differs"], ["fail"] * 3, "1 new failure in 3 cases."),
        (["raises", "fail"], ["fail", "crash"], "2 worse failures in 2 cases."),
        (["pass", "fail"], ["unsupported"] * 2, "2 cases newly unsupported."),
        (
            ["pass", "crash", "pass"],
            ["crash", "fail", "unsupported"],
            "1 new failure in 1 case, 1 worse failure in 1 case, 1 case newly unsupported.",
        ),
    ],
)
def test_every_output_opens_with_the_same_words(results_of, was, now, words):
    old, new = results_of("pass", *was), results_of("pass", *now)
    listed = updated(Expectations(), old)
    gated = replace(new, gated=True, cases=[listed.applied(case) for case in new.cases])
    alone = Comparison.of({Path(): gated})
    assert printed(print_diff, compare(old, new, strict=False)).startswith(words)
    assert printed(print_summary, gated, Path()).startswith(f"{words} Does not conform.")
    assert printed(print_comparison, alone, Path()).startswith(words)
    assert summary(alone).splitlines()[2].startswith(f"**{words}")
    assert printed(print_summary, new, Path()).startswith(("Does not", "Conforms"))


def test_a_lost_ability_is_a_change_too(results_of):
    results = results_of("pass", gated=True, lost=["rules", "dtype bool"])
    text = printed(print_summary, results, Path())
    assert text.startswith("2 lost abilities. Does not conform.")
    assert "Lost abilities:\n  rules\n  dtype bool\n" in text


@pytest.mark.parametrize(
    "reason, message, title",
    [
        (
            "OP-3 matmul: backward raises",
            "backward raises",
            "OP-3 matmul (1 case): backward raises",
        ),
        ("OP-4 abs: x is wrong", "y is wrong", "OP-4 abs (1 case): x is wrong"),
        ("abs: the process ...", "the process ended", "OP-3 abs (1 case): the process ended"),
        ("ticket: 12", "backward raises", "OP-3 ticket: 12 (1 case): backward raises"),
    ],
)
def test_a_listed_failure_says_its_rule_and_message_once(results_of, reason, message, title):
    failure = Failure(Verdict.KNOWN, "OP-3", reason, 1, "ops/abs/0", message, None, None, None)
    results = results_of("known", failures=[failure])
    results.cases[0].failure = 0
    assert f"\nKNOWN {title}\n" in printed(print_summary, results, Path(), verbose=True)
    assert summary(Comparison.of({Path(): results})).count("OP-") == 1
