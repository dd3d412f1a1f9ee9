"""The real frameworks, in an environment without PyTorch: `tox -e frameworks`."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path

import pytest

from gradreport.results import Verdict
from gradspec.backends.process import BackendProcess
from gradspec.cases.suite import Part, Selection
from gradspec.model.modes import Mode
from gradspec.triage.assess import assess

PAGE = (Path(__file__).parents[2] / "docs" / "findings.md").read_text(encoding="utf-8")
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


LISTED = re.findall(rf"^\| `({'|'.join(HEADLINES)})` \| .* \| `(\w+/\S+)` \|$", PAGE, re.MULTILINE)


@pytest.fixture(scope="module")
def assessed():
    with ExitStack() as stack:
        start = cache(
            lambda name: stack.enter_context(closing(BackendProcess(name, "cpu", [], 120)))
        )
        yield lambda name, case: assess(
            case, start(name).observe_one(case.subject), start(name).backend, 120
        )


@pytest.mark.parametrize("name", HEADLINES)
def test_at_least_175_operators_conform_in_their_plainest_case(assessed, name):
    selection = Selection(only=Part.OPS)
    results = [assessed(name, next(selection.cases(batch))).result for batch in selection.batches()]
    assert sum(each.verdict is Verdict.PASS for each in results) >= 175
    assert [each for each in results if each.verdict is Verdict.ERROR] == []


@pytest.mark.parametrize("name", HEADLINES)
@pytest.mark.parametrize(
    "op",
    [
        "einsum",
        "meshgrid",
        "pad",
        "pad.reflect",
        "logsumexp",
        "cumprod",
        "var",
        "mish",
        "scatter_reduce",
    ],
)
def test_an_operator_that_models_use_conforms(assessed, name, op):
    selection = Selection(ops=(op,), own=True)
    case = next(case for batch in selection.batches() for case in selection.cases(batch))
    assert assessed(name, case).result.verdict is Verdict.PASS, case.id


@pytest.mark.parametrize("name", [*HEADLINES, "jax:jit"])
def test_a_mode_runs_wherever_the_framework_has_it(assessed, name):
    selection = Selection(case=("ops/tanh/t2x3/plain",), mode=tuple(Mode))
    cases = [case for batch in selection.batches() for case in selection.cases(batch)]
    verdicts = {case.subject.way.mode: assessed(name, case).result.verdict for case in cases}
    has_all = name.startswith(("jax", "mlx"))
    had = set(Mode) if has_all else {Mode.VJP, Mode.THIRD, Mode.PARTIAL, Mode.SECOND_CALL}
    assert verdicts == {e: Verdict.PASS if e in had else Verdict.UNSUPPORTED for e in Mode}


@pytest.mark.parametrize(("name", "case_id"), LISTED)
def test_a_listed_finding_fails_and_so_does_its_script_alone(assessed, name, case_id):
    selection = Selection(case=(case_id,))
    (case,) = [case for batch in selection.batches() for case in selection.cases(batch)]
    assessment = assessed(name, case)
    assert assessment.result.verdict in (Verdict.FAIL, Verdict.CRASH)
    script = assessment.evidence.script
    assert not re.search("^(import|from) (torch|gradspec|refgrad)", script, re.MULTILINE)
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.returncode != 0 and not re.search("^(Name|Syntax)Error", run.stderr, re.MULTILINE)
    if assessment.evidence.finding.mismatch:
        assert "AssertionError" in run.stderr


@pytest.mark.parametrize("name", HEADLINES)
def test_the_command_shows_what_the_framework_is_known_for(tmp_path, name):
    glob, status, shown = HEADLINES[name]
    command = [sys.executable, "-m", "gradspec", "run", "-b", name, "--case", glob]
    run = subprocess.run(
        [*command, "--out", tmp_path],
        capture_output=True,
        text=True,
        env=os.environ | {"GRADSPEC_CACHE": "off"},
    )
    assert run.returncode == status, run.stdout + run.stderr
    failure = json.loads((tmp_path / "results.json").read_text())["failures"][0]
    assert (failure["verdict"], failure["expected"], failure["actual"]) == shown
    assert name in dict(LISTED)
