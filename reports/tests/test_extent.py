"""Every output says how much was judged and excused."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

from gradreport.badge import badge
from gradreport.comparison import Comparison
from gradreport.entries import Entry
from gradreport.expectations import Expectations
from gradreport.junit import junit
from gradreport.results import Abilities, Backend
from gradreport.scores import conclusion
from gradreport.standing import Standing
from gradreport.summary import summary

GREEN = "#1a7f37"
FIRST_ORDER = Backend("toy", "2.0", "cpu", [], Abilities(["float64"], 1, True))


def alone(results):
    return Comparison.of({Path(): results})


@pytest.mark.parametrize(
    "others, fields, is_green, words",
    [
        (["unsupported"], {}, True, "100% correct, 95% judged"),
        (["unsupported", "unjudged"], {}, False, "only 90.4% judged, 100% correct"),
        (["known"], {}, False, "95% correct"),
        ([], {"selection": {"ops": ["abs"]}}, False, "filtered"),
        ([], {"backend": FIRST_ORDER}, False, "first order"),
        ([], {"lost": ["rules"]}, False, "lost an ability"),
    ],
)
def test_green_means_nearly_all(results_of, others, fields, is_green, words):
    drawn = badge(alone(results_of(*["pass"] * 19, *others, **fields)))
    assert (GREEN in drawn) == is_green and words in drawn


def test_what_was_excused_or_judged_in_part_is_counted(results_of):
    results = results_of("pass", "fail", "crash", "known", "unjudged")
    listed = Expectations([Entry(Standing.FLAKY, "ops/*")])
    results.cases[:] = map(listed.applied, results.cases)
    results.cases[0].unjudged = results.cases[4].unjudged = ["the gradient of x"]
    told = "Judged 4 of 5 cases (80%), 1 of them in part. The expectations file excused 2 cases."
    assert conclusion(results).endswith(told) and told in summary(alone(results))
    assert "2 excused" in badge(alone(results))
    assert "| Excused |" in summary(Comparison.of({Path("a"): results, Path("b"): results}))


def test_junit_skips_an_unjudged_case_and_fails_for_a_lost_ability(results_of):
    results = results_of("pass", "unjudged", lost=["rules"])
    counts = ElementTree.fromstring(junit(alone(results))).attrib
    assert [counts[name] for name in ("tests", "failures", "skipped")] == list("311")
