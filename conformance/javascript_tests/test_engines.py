"""TensorFlow.js and jax-js, from the current folder's node_modules: `tox -e javascript`."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path

import pytest
from findings import cases_by_backend, entries

from gradreport.results import Verdict
from gradspec.backends.protocol.adapter import Speaking
from gradspec.cases.narrowing import narrowed
from gradspec.cases.suite import Part, Selection
from gradspec.model.modes import Mode
from gradspec.triage.assess import assess

DOCS = Path(__file__).parents[2] / "docs"
FINDINGS = entries("tfjs", "jax-js")
SAMPLE = [(name, each) for name, ids in cases_by_backend(FINDINGS).items() for each in ids[::4]]


def gradspec(*arguments):
    command = [sys.executable, "-m", "gradspec", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def node(script):
    return subprocess.run(["node", script], capture_output=True, text=True)


@pytest.fixture(scope="module")
def assessed():
    with ExitStack() as stack:
        start = cache(lambda name: stack.enter_context(closing(Speaking(name, "cpu"))))
        yield lambda name, case: assess(
            case, start(name).observe(case.subject), start(name).backend, 120
        )


def cases(name, selection, batch):
    return selection.cases(batch, adapt=narrowed if name == "tfjs" else None)


@pytest.mark.parametrize(("name", "count"), [("tfjs", 80), ("jax-js", 60)])
def test_enough_operators_conform_in_their_plainest_case(assessed, name, count):
    selection = Selection(only=Part.OPS, case=("*/plain",), order=1)
    firsts = (next(cases(name, selection, batch), None) for batch in selection.batches())
    verdicts = [assessed(name, case).result.verdict for case in firsts if case]
    assert verdicts.count(Verdict.PASS) >= count and Verdict.ERROR not in verdicts


@pytest.mark.parametrize(
    ("name", "had"),
    [("tfjs", "vjp third partial"), ("jax-js", "vjp jvp jvp-jvp jvp-vjp third vmap partial")],
)
def test_a_mode_runs_wherever_the_engine_has_it(assessed, name, had):
    selection = Selection(case=("ops/sin/t2x3/dtype=float32",), mode=tuple(Mode))
    (batch,) = selection.batches()
    verdicts = {
        e.subject.way.mode: assessed(name, e).result.verdict for e in selection.cases(batch)
    }
    assert verdicts == {
        each: Verdict.PASS if each.value in had.split() else Verdict.UNSUPPORTED for each in Mode
    }


@pytest.mark.parametrize("entry", FINDINGS, ids=str)
def test_a_finding_s_script_fails_as_stated(entry):
    command = ["node", "--input-type=module", "--eval", entry.script]
    run = subprocess.run(command, capture_output=True, text=True)
    error = re.search(r"^(\w*Error)(?: \[\w+\])?(: .*)", run.stderr, re.MULTILINE)
    assert error and entry.is_shown_by("".join(error.groups())), run.stderr


@pytest.mark.parametrize(("name", "case_id"), SAMPLE)
def test_the_suite_finds_a_sample_and_writes_scripts_that_fail(assessed, tmp_path, name, case_id):
    selection = Selection(case=(case_id,))
    (case,) = [case for batch in selection.batches() for case in cases(name, selection, batch)]
    assessment = assessed(name, case)
    assert assessment.result.verdict is Verdict.FAIL
    (script := tmp_path / "alone.mjs").write_text(assessment.evidence.script)
    run, finding = node(script), assessment.evidence.finding
    is_raised = finding.expected == "no error"
    assert run.returncode == 1
    assert (
        finding.actual.rpartition("Error: ")[2] if is_raised else "AssertionError"
    ) in run.stderr


def test_the_command_writes_a_javascript_file_that_passes_once_the_fault_is_gone(tmp_path):
    run = gradspec("run", "-b", "tfjs", "--case=ops/exp/t2x3/plain", "--out", tmp_path)
    assert run.returncode == 1, run.stdout + run.stderr
    (failure,) = json.loads((tmp_path / "results.json").read_text())["failures"]
    script = tmp_path / failure["reproduction"]
    assert (
        script.suffix == ".mjs"
        and failure["reproduces"]
        and "```javascript" in ((tmp_path / "summary.md").read_text())
    )
    # Its gradient is computed from the input, and so has a derivative.
    script.write_text(script.read_text().replace("tf.exp(x)", "tf.cosh(x).add(tf.sinh(x))"))
    assert node(script).returncode == 0
    gradspec("run", "-b", "tfjs", "--case=ops/sin/t2x3/plain", "--out", tmp_path)
    assert not script.exists()


@pytest.mark.parametrize(("change", "status"), [("Math.cos)", 0), ("Math.sin)", 1)])
def test_the_complete_backend_of_the_docs(tmp_path, change, status):
    source = (DOCS / "protocol.md").read_text().partition("```js\n")[2].partition("```")[0]
    assert len(source.splitlines()) < 100 and source.count("Math.cos)") == 1
    (file := tmp_path / "backend.mjs").write_text(source.replace("Math.cos)", change))
    ops = "--ops=neg,exp,sin,cos,add,sub,mul,sum"
    run = gradspec(
        "run", "-b", f"exec:node {file}", ops, "--own", "--size=smoke", "--out", tmp_path
    )
    assert run.returncode == status, run.stdout + run.stderr
    assert json.loads((tmp_path / "results.json").read_text())["summary"]["pass"] >= 15
