"""A run that is cancelled or killed keeps its results, leaves no process, and can be resumed."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import asdict, replace

import psutil
import pytest

from gradreport.results import Backend, CaseResult, Harm, Verdict
from gradspec.cases.suite import Selection
from gradspec.model.errors import UsageError
from gradspec.runner import checkpoint
from gradspec.runner.settings import Settings
from gradspec.triage.assess import Assessment, Evidence

pytestmark = pytest.mark.slow

BACKEND = ("-b", "reference", "--import", "hanging", "--import", "faulty_reference")
# In the suite's order: a pass, a failure, and a batch that hangs at its second case.
CASES = ["ops/acos/t/form=method", "ops/exp/t/form=method", "ops/tan/t/plain"]
CASES += ["ops/tan/t/form=method", "ops/tanh/t/plain"]
RUN = ("run", *BACKEND, *(f"--case={each}" for each in CASES))
FAULT = {"FAULT": "slope_is_a_constant"}


def wait_for(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("it never happened")


def is_gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def await_the_end_of_the_backend(shell):
    pids = [int(each) for each in (shell.folder / "pids").read_text().split()]
    (shell.folder / "pids").unlink()
    wait_for(lambda: all(map(is_gone, pids)))


def kept(shell):
    return "".join(path.read_text("latin-1") for path in shell.out.glob("resume/*.jsonl"))


def cancelled(shell, arguments, send, number, once_kept="ops/tan/t/plain", **variables):
    (shell.folder / "hang").touch()
    with subprocess.Popen(
        [sys.executable, "-m", *arguments],
        cwd=shell.folder,
        env=shell.environment(**variables),
        start_new_session=True,
    ) as run:
        try:
            wait_for(lambda: (shell.folder / "pids").exists() and once_kept in kept(shell))
        finally:
            send(run.pid, number)
    await_the_end_of_the_backend(shell)
    (shell.folder / "hang").unlink()
    return run.returncode


def verdicts(shell):
    return {case["id"]: case["verdict"] for case in shell.results()["cases"]}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("send", "workers"), [(os.kill, 1), (os.kill, 2), (os.killpg, 2)])
def test_sigterm_keeps_the_results_and_is_no_crash(shell, send, workers):
    status = cancelled(shell, ("gradspec", *RUN, f"-n{workers}"), send, signal.SIGTERM)
    assert (status, shell.results()["complete"]) == (2, False)
    assert verdicts(shell)["ops/tan/t/plain"] == "pass"
    assert set(verdicts(shell).values()) == {"pass"}


def test_sigterm_keeps_the_results_under_plain_pytest(shell):
    flags = f"--gradspec={' '.join(RUN[1:])} --out {shell.out.name}"
    cancelled(shell, ("pytest", "--pyargs", "gradspec", flags), os.kill, signal.SIGTERM, "")
    assert verdicts(shell) == dict.fromkeys(CASES[:2], "pass")


def test_sigterm_keeps_the_results_of_a_search(shell):
    (shell.folder / "plugin.py").write_text(
        "import itertools, hanging\n"
        "from gradspec.backends.pytorch.reference import Reference\n"
        "calls, observe = itertools.count(), Reference.observe\n"
        "Reference.observe = lambda *a: observe(*a) if next(calls) < 4 else hanging.hang()\n"
    )
    fuzz = ("gradspec", "fuzz", "-b", "reference", "--import", "plugin", "--seed=1", "-n1")
    assert cancelled(shell, fuzz, os.killpg, signal.SIGTERM, "") == 2
    assert (len(verdicts(shell)), shell.results()["complete"]) == (3, False)


def test_a_killed_run_is_resumed_to_the_results_of_an_uninterrupted_one(shell):
    assert shell.gradspec(*RUN, "-n1", "--resume", **FAULT).returncode == 1
    whole = contents(shell.out)
    cancelled(shell, ("gradspec", *RUN, "-n2"), os.kill, signal.SIGKILL, **FAULT)
    assert not (shell.out / "results.json").exists()
    assert "no result" in (shell.out / "badge.svg").read_text()

    for path in shell.out.glob("resume/*.jsonl"):
        path.write_bytes(path.read_bytes() + b'\n{"case": {"id": "ops/\xff')
    cancelled(shell, ("gradspec", *RUN, "-n1", "--resume"), os.kill, signal.SIGTERM, **FAULT)
    assert (
        verdicts(shell).items() >= dict(zip(CASES, ["pass", "fail", "pass"], strict=False)).items()
    )

    (shell.folder / "calls").unlink()
    shutil.copytree(shell.out, shell.folder / "copy")
    assert shell.gradspec(*RUN, "-n1", "--resume", **FAULT).returncode == 1
    assert contents(shell.out) == whole
    assert not (shell.folder / "calls").exists()

    # Without the fault, the failure that was seen still stands.
    run = shell.gradspec(*RUN, "-n1", "--resume", "--out", "copy")
    assert run.returncode == 1 and "not again after it" in run.stdout


def test_a_backend_that_hangs_on_import_is_given_up(shell):
    (shell.folder / "hang-on-import").touch()
    run = shell.gradspec(*RUN, "-n1", "--start-timeout", 0.5)
    assert run.returncode == 2 and "given up after 0.5 seconds" in run.stderr


def test_a_crash_is_not_taken_for_a_hang_while_a_child_holds_the_pipes(shell):
    (shell.folder / "plugin.py").write_text(
        "import os, time, refgrad\n"
        "refgrad.tan = lambda x: os._exit(3) if os.fork() else time.sleep(600)\n"
    )
    run = shell.gradspec("run", "-b", "reference", "--import=plugin", "--case=ops/tan/t/plain")
    assert run.returncode == 1 and "(exit status 3)" in run.stdout


SETTINGS = Settings("reference", "cpu", (), Selection(ops=("exp",)), False, False, 120)


def begun(out, *assessments):
    first = checkpoint.fresh(out, SETTINGS)
    with first.keeping("ops/exp/", Backend("reference", "0.0", "cpu")) as keep:
        for each in assessments:
            keep(each)
    return first


def test_every_field_of_a_result_is_kept(tmp_path):
    unjudged = CaseResult("ops/exp/a", Verdict.UNJUDGED, ["exp"], None, unjudged=["the value of y"])
    wrong = CaseResult("ops/exp/b", Verdict.FAIL, ["exp"], "OP-1", harm=Harm.WRONG)
    wrong = replace(wrong, errors={"value": 0.5}, position=[1, 2])
    first = begun(tmp_path, Assessment(unjudged), Assessment(wrong, Evidence("", None, (1, 1))))
    found = [
        (asdict(each.result), bool(each.evidence)) for each in first.judged("ops/exp/").values()
    ]
    assert found == [(asdict(unjudged), False), (asdict(wrong), True)]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"backend": "torch"}, "-b was reference, and is torch"),
        ({"imports": ("mine",)}, "--import was not given, and is mine"),
        ({"selection": Selection(ops=("exp", "sin"))}, "--ops was exp, and is exp,sin"),
        ({"selection": Selection(ops=("exp",), shard=(1, 2))}, "--shard was not given, and is 1/2"),
        ({"timeout": 5}, "--timeout was 120, and is 5"),
        ({}, "the backend's version was 0.0"),
    ],
)
def test_a_resume_on_other_terms_is_refused_and_loses_nothing(tmp_path, change, words):
    begun(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(UsageError, match=words):
        checkpoint.resumed(tmp_path, replace(SETTINGS, **change))
    assert contents(tmp_path) == before


def test_a_resume_of_another_suite_is_refused(tmp_path):
    begun(tmp_path)
    (path,) = tmp_path.glob("resume/*.run.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"the suite": "other"}))
    with pytest.raises(UsageError, match="the suite was other"):
        checkpoint.resumed(tmp_path, SETTINGS)
