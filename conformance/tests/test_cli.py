import signal
import subprocess
import sys
from importlib.metadata import version

import pytest

from gradspec import __version__
from gradspec.backends import REGISTRY

SMALL = ("run", "-b", "reference", "--case", "rules/VIEW-[345]/*")


def test_starting_loads_nothing_that_only_some_cases_need(shell):
    code = "import sys, gradspec.cli, gradspec.backends.child; print(*sys.modules)"
    loaded = set(shell.python("-c", code).stdout.split())
    assert "refgrad" in loaded
    assert not loaded & {"scipy.special", "scipy.linalg", "hypothesis", "torch"}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "-b", "torhc"], "unknown backend 'torhc'; did you mean torch or trace?"),
        (["run", "--ops", "abs,narow"], "unknown operator 'narow'; did you mean narrow?"),
        (["run", "--dtype", "flaot32"], "unknown dtype 'flaot32'; did you mean float32"),
        (["run", "--import", "no_such_module"], "cannot import 'no_such_module'"),
        (["run", "--device", "abacus"], "cannot use device 'abacus'"),
        (["run", "--case", "nothing/*"], "no case matches"),
        (["run", "-b", "reference", "--case", "ops/abs/nothing"], "no case matches"),
        (["run", "--list", "--case", "ops/abs/nothing"], "no case matches"),
        (["run", "--out", "/dev/null/out"], "cannot write to /dev/null/out"),
        (["explain", "VIEW-99"], "unknown rule or operator 'VIEW-99'"),
    ],
)
def test_a_wrong_call_gets_one_line_and_status_2(shell, arguments, words):
    run = shell.gradspec(*arguments)
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (2, "", 1)
    assert words in run.stderr


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import sys; sys.modules['torch'] = None", "PyTorch is not installed"),
        ("import os; os.write(2, b'no driver'); os._exit(3)", "(exit status 3): no driver"),
    ],
)
def test_a_backend_that_cannot_start_leaves_earlier_results_alone(shell, source, words):
    shell.gradspec(*SMALL)
    earlier = shell.results()
    (shell.folder / "plugin.py").write_text(source)
    run = shell.gradspec("run", "--import", "plugin")
    assert (run.returncode, run.stderr.count("\n")) == (2, 1)
    assert words in run.stderr
    assert shell.results() == earlier


@pytest.mark.slow
def test_the_reference_runs_every_operator_and_rule_on_a_device_of_any_name(shell):
    run = shell.gradspec("run", "-b", "reference", "--device", "abacus", "--size", "smoke")
    assert {case["verdict"] for case in shell.results()["cases"]} == {"pass"}, run.stdout


def test_version(shell):
    assert shell.gradspec("--version").stdout == f"gradspec {__version__}\n"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("view-3", "base.mul_(5)"),
        ("gesv", "## `linalg.solve`"),
        ("torch.linalg.qr", "## `linalg.qr`"),
        ("F.nll_loss", "## `nll_loss.2d`"),
        ("narrow", "Aliases: yes"),
        ("torch.exp_", "Saves: `result`"),
        ("pow", "pow-mixed-derivative-at-zero-exponent"),
    ],
)
def test_explain(shell, name, words):
    assert words in shell.gradspec("explain", name).stdout


def test_list_prints_what_a_run_judges_whatever_the_number_of_workers(shell):
    listed = shell.gradspec(*SMALL, "--list").stdout.split()
    assert not shell.out.exists()
    runs = []
    for workers in (1, 2):
        assert shell.gradspec(*SMALL, "-n", workers).returncode == 0
        runs.append(shell.results())
    assert runs[0] == runs[1]
    assert [case["id"] for case in runs[0]["cases"]] == listed


def test_a_run_replaces_its_own_reproductions_and_nothing_else(shell):
    faulty = ("run", "-b", "reference", "--import", "faulty_reference")
    shell.gradspec(*faulty, "--case", "ops/erf/t/form=method", FAULT="gradient_doubled")
    assert len(list((shell.out / "repro").iterdir())) == 1
    (shell.out / "repro" / "mine.py").write_text("print('mine')")
    shell.gradspec(*SMALL)
    assert [path.name for path in (shell.out / "repro").iterdir()] == ["mine.py"]


def test_the_pytest_set_up_of_the_caller_s_project_has_no_effect(shell):
    (shell.folder / "conftest.py").write_text("raise SystemExit(9)")
    (shell.folder / "pytest.ini").write_text("[pytest]\naddopts = --no-such-flag")
    assert shell.gradspec(*SMALL, PYTEST_ADDOPTS="-k nothing").returncode == 0


def test_an_interrupted_run_says_so_and_keeps_what_it_has(shell):
    (shell.folder / "plugin.py").write_text(
        "import os, signal, refgrad\n"
        "refgrad.mm = lambda *_: (os.kill(os.getppid(), signal.SIGINT), signal.pause())\n"
    )
    run = subprocess.run(
        [sys.executable, "-m", "gradspec", *SMALL, "--case", "ops/mm/*", "-n1", "--import=plugin"],
        cwd=shell.folder,
        capture_output=True,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert (run.returncode, shell.results()["complete"]) == (2, False)
    assert "cut short" in run.stdout
    assert shell.results()["summary"]["pass"] > 0


def test_backends_lists_each_with_its_version(shell):
    rows = [line.split() for line in shell.gradspec("backends").stdout.splitlines()]
    versions = {row[0]: row[1] for row in rows if len(row) > 1}
    assert versions.keys() >= REGISTRY.keys()
    assert (versions["export"], versions["reference"]) == (version("torch"), __version__)


def test_backends_says_how_to_get_what_is_missing(shell):
    assert "needs a C++ compiler" in shell.gradspec("backends", CXX="no-such-compiler").stdout
