"""Float32 has all its digits for the length of a case, whatever the user has set."""

import os
from types import SimpleNamespace

import pytest
import torch

from gradspec.backends.pytorch.precision import full_float32, lines_for_full_float32

# PyTorch cannot return to its first state, so each of these gets a fork of a fresh process.
SCRIPT = """
import itertools, os, traceback
import torch
from gradspec.backends.pytorch.global_state import GlobalState
from gradspec.backends.pytorch.precision import SETTINGS, full_float32, lines_for_full_float32

backends = torch.backends
USERS = [
    "pass",
    "backends.fp32_precision = 'tf32'",
    "backends.fp32_precision = 'ieee'",
    "backends.fp32_precision = 'bf16'",
    "backends.cudnn.fp32_precision = 'ieee'",
    "backends.cudnn.conv.fp32_precision = 'ieee'",
    "backends.cuda.matmul.fp32_precision = 'tf32'",
    "backends.mkldnn.conv.fp32_precision = 'bf16'",
    "backends.mkldnn.set_flags(_fp32_precision='bf16')",
    "backends.cudnn.allow_tf32 = False",
    "backends.cuda.matmul.allow_tf32 = True",
    "torch.set_float32_matmul_precision('medium')",
    "torch.set_float32_matmul_precision('high'); backends.cuda.matmul.fp32_precision = 'ieee'",
]
FLAGS = [
    "torch.get_float32_matmul_precision()",
    "backends.cuda.matmul.allow_tf32",
    "backends.cudnn.allow_tf32",
]

def read(paths=(*SETTINGS.values(), *FLAGS)):
    found = []
    for path in paths:
        try:
            found.append(eval(path))
        except RuntimeError:
            found.append("raises")
    return found

def read_under_each_parent():
    own, found = backends.fp32_precision, [read()]
    for backends.fp32_precision in ("tf32", "ieee", "none", own):
        found.append(read())
    return found

def require_full(kind, flags):
    library = "cud" if kind == "cuda" else "mkldnn"
    used = [e for e in SETTINGS.values() if library in e and ("matmul" in e or "conv" in e)]
    assert set(read(used)) <= {"ieee", "none"}, read(used)
    assert read(FLAGS[:flags]) == ["highest", False, False][:flags], read(FLAGS)

def switched(kind, is_traced):
    state = read if is_traced else read_under_each_parent
    before = state()
    with full_float32(torch, kind, is_traced=is_traced):
        require_full(kind, (2 + is_traced) * (kind == "cuda"))
    assert state() == before, (before, state())

def reproduced(kind):
    exec("\\n".join(lines_for_full_float32(torch, kind)))
    require_full(kind, 3 * (kind == "cuda"))

def leaked(leak):
    before = read(SETTINGS.values())
    with GlobalState(torch, "cpu").kept() as changes:
        exec(leak)
        has_changed = read(SETTINGS.values()) != before
    assert changes or not has_changed
    assert read(SETTINGS.values()) == before, (before, read())

TRIALS = [
    *[(switched, "cuda", False), (switched, "cuda", True), (switched, "cpu", False)],
    *[(reproduced, "cuda"), (reproduced, "cpu")],
    *[(leaked, USERS[at]) for at in (1, 5, 7, 11)],
]
for user, (trial, *arguments) in itertools.product(USERS, TRIALS):
    if not os.fork():
        try:
            exec(user)
            trial(*arguments)
        except Exception:
            print(user, trial.__name__, arguments, traceback.format_exc(-1), flush=True)
        os._exit(0)
    os.wait()
print("tried all")
"""


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
def test_any_settings_are_switched_and_restored(shell):
    run = shell.python("-c", SCRIPT)
    assert run.stdout == "tried all\n", run.stdout + run.stderr


@pytest.mark.slow
def test_cases_run_at_full_precision_in_a_process_that_saves_digits(shell):
    script = """
import torch, gradspec
torch.backends.fp32_precision = "bf16"
mm, matmul = torch.mm, torch.backends.mkldnn.matmul

def as_with_amx(a, b):
    return mm(a.bfloat16().float() if matmul.fp32_precision == "bf16" else a, b)

from gradspec.backends import start_adapter
from gradspec.cases.suite import Selection
from gradspec.triage.assess import assess
selection = Selection(case=("ops/mm/*/dtype=float32",))
case = next(selection.cases(next(iter(selection.batches()))))
adapter, torch.mm = start_adapter("torch", "cpu"), as_with_amx
for seen in adapter.observe(case.subject), adapter.observe_program(case.subject):
    print(assess(case, seen, adapter.backend, 1).result.verdict.value)
torch.mm = mm
gradspec.check(lambda x: x @ x, torch.randn(40, 40, requires_grad=True))
print(matmul.fp32_precision, adapter.backend.preamble[0])
"""
    run = shell.python("-c", script)
    expected = ["pass", "fail", "bf16", "torch.set_float32_matmul_precision('highest')"]
    assert run.stdout.split() == expected, run.stderr


def older_release(precision):
    old = SimpleNamespace(_C=None, precision=precision)
    old.backends = SimpleNamespace(
        cudnn=SimpleNamespace(allow_tf32=True), mkldnn=SimpleNamespace(allow_tf32=True)
    )
    old.get_float32_matmul_precision = lambda: old.precision
    old.set_float32_matmul_precision = lambda value: setattr(old, "precision", value)
    return old


@pytest.mark.parametrize(
    ("kind", "flags"), [("cuda", (False, True)), ("xpu", (True, False)), ("cpu", (True, True))]
)
def test_an_older_release_has_only_flags(kind, flags):
    def read():
        return old.precision, old.backends.cudnn.allow_tf32, old.backends.mkldnn.allow_tf32

    old = older_release("medium")
    with full_float32(old, kind):
        assert read() == ("highest", *flags)
    assert read() == ("medium", True, True)
    exec("\n".join(lines_for_full_float32(old, kind)), {"torch": old})
    assert read() == ("highest", *flags)


def test_a_reproduction_on_the_cpu_needs_no_lines_by_default():
    assert lines_for_full_float32(torch, "cpu") == []


def test_a_function_is_checked_with_all_its_digits_and_so_is_its_reproduction(shell):
    run = shell.python(
        "-c",
        """
import gradspec, torch
torch.set_float32_matmul_precision("medium")
seen = set()

def doubled_gradient(x):
    seen.add(torch.get_float32_matmul_precision())
    return 2 * x.sin() - x.sin().detach()

try:
    gradspec.check_function(doubled_gradient, torch.ones(2, requires_grad=True))
except gradspec.ConformanceError as error:
    print(seen, torch.get_float32_matmul_precision(), "'highest'" in error.reproduction)
""",
    )
    assert run.stdout == "{'highest'} medium True\n", run.stderr
