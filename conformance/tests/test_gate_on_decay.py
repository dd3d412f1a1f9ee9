"""A backend that gets worse without failing a new case."""

from dataclasses import replace

import numpy as np
import pytest

from gradreport.limits import PASS_OF, UNBOUNDED
from gradreport.results import Verdict
from gradspec.model.facts import Aspect, Fact, Phase, Stage
from gradspec.model.finding import Finding, Mismatch, Symptom
from gradspec.triage.error_sizes import error_sizes

pytestmark = pytest.mark.slow

FLAGS = ("-b", "decaying_library:torch", "--case=ops/erf/t2x3/plain")
RUN = ("run", "-n1", *FLAGS)
GATE = "--expect=expected.txt"
EXPECTED = np.array([1.0, -4.0])


@pytest.fixture(scope="module")
def program(cases):
    return cases("ops/erf/t2x3/plain")[0].subject


def wrong(actual, aspect=Aspect.GRADIENT, expected=EXPECTED, **fields):
    mismatch = Mismatch(Fact(aspect, "x"), expected, actual, **fields)
    return Finding(Verdict.FAIL, "OP-3", Symptom.WRONG_FACT, "", mismatch=mismatch)


@pytest.mark.parametrize(
    "finding, errors",
    [
        (wrong(np.array([3.0, -4.0])), {"gradient": 0.5}),
        (wrong(np.array([3.0, 99.0]), exempt=np.array([False, True])), {"gradient": 0.5}),
        (wrong(np.array([np.nan, -4.0])), {"gradient": UNBOUNDED}),
        (wrong(np.array([1e308, -4.0])), {"gradient": UNBOUNDED / 10}),
        (wrong(EXPECTED[:1]), {"gradient.shape": 1}),
        (wrong(None), {"gradient.missing": 1}),
        (wrong(np.float32([1, -4])), {"gradient.dtype": 1}),
        (wrong(np.float32([1, 4])), {"gradient.dtype": 1, "gradient": 2}),
        (wrong(False, Aspect.REQUIRES_GRAD, True), {"requires_grad": 1}),
        (Finding(Verdict.FAIL, "OP-6", Symptom.MISSING_ERROR, ""), {"missing_error": 1}),
    ],
)
def test_an_error_has_a_fact_and_a_size(program, finding, errors):
    assert error_sizes([finding], program) == errors
    assert errors.keys() <= PASS_OF.keys()


@pytest.mark.parametrize("aspect", Aspect)
def test_an_expectations_file_can_name_every_fact(program, aspect):
    for actual in (-EXPECTED, None):
        (fact,) = error_sizes([wrong(actual, aspect)], program)
        assert fact in PASS_OF


@pytest.mark.parametrize("symptom", Symptom)
def test_no_failure_goes_unnamed(program, symptom):
    (fact,) = error_sizes([Finding(Verdict.FAIL, "OP-1", symptom, "")], program)
    assert fact in PASS_OF


def test_a_needless_error_is_told_by_its_pass(program):
    raised = Finding(Verdict.FAIL, "OP-1", Symptom.UNEXPECTED_ERROR, "")
    stages = map(Stage, (Phase.BODY, Phase.BACKWARD, Phase.SECOND_BACKWARD))
    assert [list(error_sizes([replace(raised, stage=each)], program)) for each in stages] == [
        ["error_in_forward"],
        ["error_in_backward"],
        ["error_in_second_backward"],
    ]


def test_a_convention_does_not_stand_in_for_a_failure(program):
    convention = replace(wrong(np.array([5.0, -4.0])), verdict=Verdict.DIFFERS)
    assert error_sizes([convention, wrong(np.array([1.5, -4.0]))], program) == {"gradient": 0.125}
    assert error_sizes([convention], program) == {"gradient": 1}


def test_a_listed_error_that_grows_breaks_the_gate(shell):
    assert shell.gradspec(*RUN, "--out=old", SLOPE_ERROR="1e-9").returncode == 1
    shell.gradspec("expect", "old", "expected.txt")
    assert " gradient<=1e-08 " in (shell.folder / "expected.txt").read_text()
    alike = shell.gradspec(*RUN, GATE, SLOPE_ERROR="2e-9")
    assert alike.returncode == 0 and "excused 1 case." in alike.stdout.splitlines()[0]
    for worse in (
        shell.gradspec(*RUN, GATE, "--out=new", SLOPE_ERROR="99"),
        shell.gradspec("diff", "old", "new"),
    ):
        assert worse.returncode == 1 and "gradient is off by 99, beyond 1e-08" in worse.stdout
        assert worse.stdout.startswith("1 worse failure in 1 case.")


def test_a_library_that_loses_double_backward_breaks_the_gate(shell):
    assert shell.gradspec(*RUN, "--out=old").returncode == 0
    shell.gradspec("expect", "old", "expected.txt")
    under_pytest = ("-m", "pytest", "--pyargs", "gradspec", f"--gradspec={' '.join(FLAGS)} {GATE}")
    for worse in (
        shell.gradspec(*RUN, GATE, "--out=new", FIRST_ORDER="1"),
        shell.gradspec("diff", "old", "new"),
        shell.python(*under_pytest, FIRST_ORDER="1"),
    ):
        assert worse.returncode == 1 and "second_gradients" in worse.stdout
    assert "taken out: second_gradients" in shell.gradspec("expect", "new", "expected.txt").stdout
    assert "second_gradients" not in (shell.folder / "expected.txt").read_text()
