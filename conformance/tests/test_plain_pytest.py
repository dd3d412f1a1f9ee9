"""The installed suite under a user's own pytest."""

import pytest

pytestmark = pytest.mark.slow

FLAGS = "--gradspec=-b reference --import faulty_reference --case ops/*/t2x3/form=method"
PYTEST = ("-m", "pytest", "--pyargs", "gradspec", "-q")


def test_it_takes_k_and_lf_and_xdist(shell):
    (shell.folder / "pytest.ini").touch()
    chosen = (*PYTEST, FLAGS, "-k", "ops/erf/ or ops/neg/")
    first = shell.python(*chosen, "-n2", FAULT="gradient_doubled")
    assert first.returncode == 1 and "1 failed, 1 passed" in first.stdout
    assert (
        "ops/erf/t2x3/form=method: fail OP-3" in first.stdout and "def program(x)" in first.stdout
    )
    again = shell.python(*PYTEST, FLAGS, "--lf")
    assert again.returncode == 0 and "1 passed" in again.stdout
    assert not shell.out.exists()


def test_with_out_it_writes_what_the_command_does(shell):
    flags = ["-b", "reference", "--case", "ops/neg/t2x3/form=*", "--case", "rules/OP-3/*"]
    shell.gradspec("run", *flags)
    by_command = shell.results()
    (shell.out / "results.json").unlink()
    run = shell.python(*PYTEST, "-n2", f"--gradspec={' '.join(flags)} --out {shell.out.name}")
    assert run.returncode == 0, run.stdout + run.stderr
    assert shell.results() == by_command


def test_wrong_flags_are_a_usage_error(shell):
    run = shell.python(*PYTEST, "--gradspec=--ops nothing")
    assert run.returncode == 4 and "unknown operator 'nothing'" in run.stderr


def test_it_is_silent_in_another_project(shell):
    (shell.folder / "test_other.py").write_text(
        "import sys\n\ndef test_nothing_is_loaded():\n"
        "    assert 'gradspec.plugin' in sys.modules and 'refgrad' not in sys.modules\n"
    )
    run = shell.python("-m", "pytest", "-q", "-p", "no:cacheprovider", PYTHONDONTWRITEBYTECODE="1")
    assert run.returncode == 0 and "gradspec" not in run.stdout + run.stderr
    assert [each.name for each in shell.folder.iterdir()] == ["test_other.py"]
