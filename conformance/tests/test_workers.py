"""A worker that cannot start costs no batch, and a crash is laid only on a case that repeats it."""

import pytest

pytestmark = pytest.mark.slow

# As a GPU in exclusive mode: one process at a time.
EXCLUSIVE = """
import fcntl
held = open("device", "w")
fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
"""
# `abs` does the damage, and `acos` dies of it.
CORRUPTING = """
import os, refgrad
absolute, acos, damage = refgrad.abs, refgrad.acos, []
refgrad.abs = lambda x: (damage.append(1), absolute(x))[1]
refgrad.acos = lambda x: os.abort() if damage else acos(x)
"""
FLAGS = ("-b", "reference", "--import", "plugin")


@pytest.mark.parametrize("glob", ["ops/a[bc][so]*/t/plain", "ops/*/t2x3/plain"])
def test_the_others_take_the_work_of_a_worker_that_cannot_start(shell, glob):
    (shell.folder / "plugin.py").write_text(EXCLUSIVE)
    run = shell.gradspec("run", *FLAGS, "-n3", "--case", glob)
    assert run.returncode == 0 and "the others did its work" in run.stderr, run.stderr
    listed = shell.gradspec("run", "--case", glob, "--list").stdout.split()
    assert [case["id"] for case in shell.results()["cases"]] == listed


def test_they_do_under_pytest_too(shell):
    (shell.folder / "plugin.py").write_text(EXCLUSIVE)
    flags = " ".join([*FLAGS, "--case ops/*/t2x3/plain --out gradspec-results"])
    run = shell.python("-m", "pytest", "--pyargs", "gradspec", "-n2", f"--gradspec={flags}")
    assert run.returncode == 0 and shell.results()["complete"], run.stdout


def test_if_no_worker_starts_that_is_the_one_message(shell):
    (shell.folder / "plugin.py").write_text("raise OSError('the device is taken')")
    run = shell.gradspec("run", *FLAGS, "-n2", "--size=smoke")
    assert (run.returncode, run.stderr.count("\n")) == (2, 1) and "is taken" in run.stderr


def test_a_known_crash_gets_no_second_try(shell):
    (shell.folder / "plugin.py").write_text("open('starts', 'a').write('.')")
    run = shell.gradspec("run", "--import=plugin", "-n1", "--case=ops/pdist/*/plain")
    first, *later = [case["verdict"] for case in shell.results()["cases"]]
    assert run.returncode == 0 and first == "pass" and "known" in later
    assert len((shell.folder / "starts").read_text()) == 1 + later[:-1].count("known")


def test_a_crash_that_its_case_does_not_repeat_fails_the_run_and_not_the_case(shell):
    (shell.folder / "plugin.py").write_text(CORRUPTING)
    flags = ("run", *FLAGS, "-n1", "--case=ops/abs/t/plain", "--case=ops/acos/t/plain")
    assert shell.gradspec(*flags).returncode == 1
    assert {case["id"]: case["verdict"] for case in shell.results()["cases"]} == {
        "ops/abs/t/plain": "pass",
        "ops/acos/t/plain": "pass",
        "ops/acos/t/plain/after-earlier-cases": "crash",
    }
    (failure,) = shell.results()["failures"]
    assert (failure["cause"], failure["script"]) == ("earlier cases", None)
    assert shell.gradspec("expect", shell.out, "expected.txt").returncode == 0
    assert shell.gradspec(*flags, "--expect=expected.txt").returncode == 0
