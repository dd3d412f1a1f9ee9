"""`gradspec check FILE`."""

import pytest

pytestmark = pytest.mark.slow

MODEL = """\
import torch

inputs = (torch.linspace(-1, 1, 6).view(2, 3),)
program = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Tanh(), torch.nn.Linear(3, 1))
"""
GAPPED_WRITE = """\
import torch

def inputs(device):
    return (torch.ones(2, 3, device=device, requires_grad=True),)

def program(x):
    base = x * 2
    column = base[:, 0]
    column.add_(x[:, 1])
    return base.sin()
"""


def check(shell, source, *options, encoding="utf-8"):
    (shell.folder / "mine.py").write_text(source, encoding=encoding)
    return shell.gradspec("check", "mine.py", *options)


def test_a_right_model_passes_however_the_file_was_saved(shell):
    run = check(shell, MODEL.replace("\n", "\r\n"), encoding="utf-8-sig")
    assert run.returncode == 0, run.stdout + run.stderr
    assert [case["verdict"] for case in shell.results()["cases"]] == ["pass"]


def test_a_fault_is_named_and_its_reproduction_can_be_checked_in_turn(shell):
    assert check(shell, MODEL, "--import", "faulty_writes").returncode == 1
    (failure,) = shell.results()["failures"]
    assert (failure["cause"], failure["rule"]) == ("tanh", "OP-4")
    script = shell.out / failure["reproduction"]
    text = script.read_text()
    assert shell.gradspec("check", script, "--import", "faulty_writes").returncode == 1
    assert script.read_text() == text
    assert check(shell, MODEL + "order = 1\n", "--import", "faulty_writes").returncode == 0


def test_a_fault_that_takes_several_steps_is_blamed_on_the_last(shell):
    run = check(shell, GAPPED_WRITE, "--import", "faulty_writes")
    assert run.returncode == 1, run.stdout + run.stderr
    assert "mine.py:9 `column.add_(x[:, 1])`" in run.stdout


@pytest.mark.parametrize(
    ("mode", "status", "words"),
    [
        ("jvp,vmap", 0, "Modes: jvp, vmap"),
        (["jvp", "vmap"], 0, "Modes: jvp, vmap"),
        ("jvp,vmpa", 2, "unknown mode"),
        ("train", 0, "and second gradients"),
    ],
)
def test_the_file_names_its_modes_as_the_flag_does(shell, mode, status, words):
    run = check(shell, f"{MODEL}mode = {mode!r}\n")
    assert run.returncode == status and words in run.stdout + run.stderr


def test_cotangents_and_after_are_used(shell):
    after = "def after(inputs, outputs):\n    outputs[0].mul_(2)\n"
    run = check(shell, f"{GAPPED_WRITE}cotangents = (torch.ones(2, 3),)\n{after}")
    assert run.returncode == 0, run.stdout + run.stderr
    assert "mine.py: 6" in run.stdout


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("inputs = ()", "must define `program`"),
        ("program = abs", "must define `inputs`"),
        ("\nimport nowhere", "mine.py:2 raised ModuleNotFoundError"),
        ("def program(:", "SyntaxError"),
        ("import os; os._exit(3)", "exit status 3"),
        (GAPPED_WRITE.replace("sin", "to_sparse"), "mine.py:10 `return base.to_sparse()`: sparse"),
        (GAPPED_WRITE + "cotangents = (torch.ones(1),)", "shape [2, 3]"),
    ],
)
def test_a_file_that_cannot_be_checked_gets_one_line(shell, source, words):
    run = check(shell, source)
    assert run.returncode == 2
    (line,) = run.stderr.splitlines()
    assert words in line


def test_a_fault_of_the_users_code_is_named_and_reproduced(shell):
    source = "import torch\ninputs = (torch.zeros(2, requires_grad=True),)\n"
    run = check(shell, f"{source}program = lambda x: torch.where(x == 0, 1, x.sin() / x)")
    assert run.returncode == 1 and "in your code" in " ".join(run.stdout.split())
    (failure,) = shell.results()["failures"]
    assert failure["cause"] == "div"
    assert "AssertionError" in shell.python(shell.out / failure["reproduction"]).stderr


def test_black_boxes_and_warnings_are_printed(shell):
    gapped = GAPPED_WRITE.replace(
        "base.sin()", "base.nextafter(base + 1) * base.detach().numpy().sum()"
    )
    run = check(shell, gapped)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "nextafter was checked as a black box" in run.stdout and "through NumPy" in run.stdout
