"""One real framework, which FRAMEWORK names, in an environment without PyTorch: `tox -e jax`."""

import json
import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from gradreport.results import Verdict
from gradspec.backends.process import BackendProcess
from gradspec.cases.suite import Part, Selection
from gradspec.triage.assess import assess

NAME = os.environ["FRAMEWORK"]
PAGE = (Path(__file__).parents[2] / "docs" / "findings.md").read_text(encoding="utf-8")
LISTED = re.findall(rf"^\| `{NAME}` \| .* \| `(\w+/\S+)` \|$", PAGE, re.MULTILINE)
# A glob, the exit status, and what the first failure then is.
HEADLINES = {
    "jax": ("ops/abs/t2x3/values=zeros", 0, ("differs", "0", "1")),
    "mlx": ("ops/pow/t2x3,0/values=zeros", 1, ("fail", "0", "nan")),
    "tinygrad": ("ops/asin/t/values=halves", 1, ("fail", "1", "0")),
    "paddle": (
        "programs/mul_-number/row/square,history,write=view,returned=base",
        1,
        ("fail", "[1, 2]", "[1, 1]"),
    ),
}


@pytest.fixture(scope="module")
def assessed():
    with closing(BackendProcess(NAME, "cpu", [], timeout=120)) as process:
        yield lambda case: assess(case, process.observe_one(case.subject), process.backend, 120)


def test_at_least_100_operators_conform_in_their_plainest_case(assessed):
    selection = Selection(only=Part.OPS)
    results = [assessed(next(selection.cases(batch))).result for batch in selection.batches()]
    assert sum(each.verdict is Verdict.PASS for each in results) >= 100
    assert [each for each in results if each.verdict is Verdict.ERROR] == []


@pytest.mark.parametrize("case_id", LISTED)
def test_a_listed_finding_fails_and_so_does_its_script_alone(assessed, case_id):
    selection = Selection(case=(case_id,))
    (case,) = [case for batch in selection.batches() for case in selection.cases(batch)]
    assessment = assessed(case)
    assert assessment.result.verdict in (Verdict.FAIL, Verdict.CRASH)
    script = assessment.evidence.script
    assert not re.search("^(import|from) (torch|gradspec|refgrad)", script, re.MULTILINE)
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.returncode != 0 and not re.search("^(Name|Syntax)Error", run.stderr, re.MULTILINE)
    if assessment.evidence.finding.mismatch:
        assert "AssertionError" in run.stderr


def test_the_command_shows_what_the_framework_is_known_for(tmp_path):
    glob, status, shown = HEADLINES[NAME]
    command = [sys.executable, "-m", "gradspec", "run", "-b", NAME, "--case", glob]
    run = subprocess.run([*command, "--out", tmp_path], capture_output=True, text=True)
    assert run.returncode == status, run.stdout + run.stderr
    failure = json.loads((tmp_path / "results.json").read_text())["failures"][0]
    assert (failure["verdict"], failure["expected"], failure["actual"]) == shown
    assert LISTED
