"""Each case that the page of findings names fails on the backend that it names."""

import re
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import pytest

from gradreport.results import Verdict
from gradspec.backends.process import BackendProcess
from gradspec.triage.assess import assess

PAGE = (Path(__file__).parents[2] / "docs" / "findings.md").read_text(encoding="utf-8")
# The other frameworks have environments of their own, and `framework_tests` checks their rows.
OF_PYTORCH = PAGE.partition("\n## Other frameworks\n")[0]
LISTED = defaultdict(list)
for backends, case_id in re.findall(r"^\| (`.+?`) \| .* \| `(\w+/.+)` \|$", OF_PYTORCH, re.M):
    for backend in re.findall("`(.+?)`", backends):
        LISTED[backend].append(case_id)


def test_the_rows_are_found():
    assert LISTED.keys() >= {"compile:inductor", "export", "trace", "lazy"}


@pytest.mark.parametrize(
    "name", [pytest.param(each, marks=[pytest.mark.slow] * ("inductor" in each)) for each in LISTED]
)
def test_the_listed_cases_fail(cases, name):
    backend, device = ("torch", name) if name == "lazy" else (name, "cpu")
    with closing(BackendProcess(backend, device, [], timeout=600)) as process:
        for case in cases(*LISTED[name]):
            assessment = assess(case, process.observe_one(case.subject), process.backend, 600)
            assert assessment.result.verdict is Verdict.FAIL, case.id
    assert len(cases(*LISTED[name])) == len(LISTED[name])
