"""A backend that crashes, hangs or is broken at the root costs no more than it has to."""

import os
import signal
import subprocess
import sys
import time
from collections import Counter

import pytest

pytestmark = pytest.mark.slow

REFERENCE = ("run", "-b", "reference", "--import", "plugin")


def plant(shell, source):
    (shell.folder / "plugin.py").write_text(f"import os, pathlib, time, refgrad\n{source}\n")


def by_operator(shell):
    return Counter((case["id"].split("/")[1], case["verdict"]) for case in shell.results()["cases"])


@pytest.mark.parametrize("death", ["os.abort()", "time.sleep(600)"])
def test_an_operator_that_keeps_crashing_is_given_up(shell, death):
    plant(shell, f"refgrad.Tensor.acos = lambda x: {death}")
    globs = [f"--case=ops/{op}/*/form=method*" for op in ("abs", "acos", "asin")]
    run = shell.gradspec(*REFERENCE, *globs, "--timeout", 3, "-n1")
    counts = by_operator(shell)
    assert counts.keys() == {
        ("abs", "pass"),
        ("acos", "crash"),
        ("acos", "not_run"),
        ("asin", "pass"),
    }
    assert (run.returncode, counts["acos", "crash"]) == (1, 3)
    assert "gave up on acos" in run.stdout
    listed = shell.gradspec("run", *globs, "--list").stdout.split()
    assert [case["id"] for case in shell.results()["cases"]] == listed


def test_crashes_in_a_helper_are_not_laid_on_the_operator_under_test(shell):
    plant(shell, "refgrad.Tensor.permute = lambda *_: os.abort()")
    shell.gradspec(*REFERENCE, "-n1", *(f"--case=ops/{op}/*" for op in ("abs", "cos", "sin")))
    cases = shell.results()["cases"]
    assert all((case["verdict"] == "pass") != ("permute" in case["ops"]) for case in cases)
    assert by_operator(shell)["sin", "crash"] == 0  # By then, permute is given up for good.


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("refgrad.Tensor.__mul__ = lambda *_: 1 / 0", "cannot run `x * 2`: ZeroDivisionError"),
        ("refgrad.Tensor.__mul__ = lambda *_: os.abort()", "cannot run `x * 2`: the backend's pro"),
        ("refgrad.autograd.grad = None", "cannot differentiate `x * 2`: TypeError"),
    ],
)
def test_a_backend_that_cannot_double_is_told_at_once(shell, source, words):
    plant(shell, source)
    run = shell.gradspec(*REFERENCE)
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (2, "", 1)
    assert words in run.stderr


def test_what_a_broken_basic_operator_causes_is_one_failure(shell):
    (shell.folder / "plugin.py").write_text(
        "import torch\ntorch.clone = torch.Tensor.clone = lambda x, **_: x * 2"
    )
    shell.gradspec("run", "--import", "plugin", "--size", "smoke", "--ops", "clone")
    failures = [each for each in shell.results()["failures"] if each["verdict"] == "fail"]
    assert [each["cause"] for each in failures] == ["clone"]
    assert failures[0]["count"] > 100


@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_keeps_the_judged_part_of_a_batch(shell, workers):
    plant(shell, "refgrad.Tensor.acos = lambda x: (pathlib.Path('hung').touch(), time.sleep(600))")
    cases = ("--case", "ops/acos/*", "--case", "ops/asin/*", f"-n{workers}")
    with subprocess.Popen(
        [sys.executable, "-m", "gradspec", *REFERENCE, *cases],
        cwd=shell.folder,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        while run.poll() is None and not (shell.folder / "hung").exists():
            time.sleep(0.1)
        time.sleep(2)  # The judge is a step behind the backend.
        os.killpg(run.pid, signal.SIGINT)
    assert (run.returncode, shell.results()["complete"]) == (2, False)
    assert by_operator(shell)["acos", "pass"] > 0
