"""A user's own backend: the example in the docs, and what goes wrong when one is written."""

import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs" / "backends.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r"```python\n# (toy\w+\.py)\n(.*?)```", PAGE, re.DOTALL))
TOY = ("-b", "toy_adapter:adapter", "-n1")
EXP = ("--case", "ops/exp/t2x3/plain")


@pytest.fixture
def toy(shell):
    def write(old="", new=""):
        assert any(old in source for source in FILES.values())
        for name, source in FILES.items():
            (shell.folder / name).write_text(source.replace(old, new))
        return shell

    return write


@pytest.mark.slow
def test_the_example_in_the_docs_conforms(toy):
    shell = toy()
    (command,) = re.findall("^gradspec (run -b toy_adapter.*)$", PAGE, re.MULTILINE)
    run = shell.gradspec(*command.split(), "-v")
    assert run.returncode == 0, run.stdout + run.stderr
    cases = shell.results()["cases"]
    passed = {op for case in cases if case["verdict"] == "pass" for op in case["ops"]}
    assert passed == {"add", "mul", "exp", "relu", "sum"}
    assert ("relu", "OP-5") in {
        (each["cause"], each["rule"]) for each in shell.results()["failures"]
    }
    assert "5 operators; no mutable views" in run.stdout


def test_a_wrong_derivative_has_a_reproduction_in_the_engines_own_api(toy):
    shell = toy("g * np.exp(a.data)", "g")
    assert shell.gradspec("run", *TOY, *EXP).returncode == 1
    (failure,) = shell.results()["failures"]
    assert (failure["rule"], failure["cause"], failure["reproduces"]) == ("OP-3", "exp", True)
    script = shell.out / failure["reproduction"]
    assert "toy.exp(x)" in script.read_text()
    assert not re.search("import (torch|gradspec|refgrad)", script.read_text())
    assert "AssertionError" in shell.python(script).stderr
    assert toy().python("-B", script).returncode == 0


@pytest.mark.parametrize(
    "fault, verdict",
    [
        ("raise ZeroDivisionError", "fail"),
        ("a.no_such_attribute", "fail"),
        ("return Value(np.exp(a.data).ravel())", "fail"),
        ("__import__('os').abort()", "crash"),
        ("raise NotImplementedError", "unsupported"),
    ],
)
def test_what_happens_inside_the_engine_is_the_engines(toy, fault, verdict):
    shell = toy("def exp(a):\n", f"def exp(a):\n    {fault}\n")
    shell.gradspec("run", *TOY, *EXP)
    results = shell.results()
    assert [case["verdict"] for case in results["cases"]] == [verdict]
    assert [each["reproduces"] for each in results["failures"]] == [True] * (
        verdict != "unsupported"
    )


@pytest.mark.parametrize(
    "spelling",
    [
        '"toy.exb({input})"',
        '"tyo.exp({input})"',
        '"toy.exp({input}, 1)"',
        '"toy.exp({input}, base=2)"',
        '"toy.exp({input}"',
        '"(toy.exp({input}), 1)"',
        "lambda input: input.size",
    ],
)
def test_a_mistake_in_the_table_is_not_the_engines(toy, spelling):
    shell = toy('"toy.{op}({input})"', spelling)
    run = shell.gradspec("run", *TOY, *EXP)
    assert run.returncode == 2
    assert [case["verdict"] for case in shell.results()["cases"]] == ["error"]
    assert "the adapter has a mistake" in run.stdout


@pytest.mark.parametrize(
    "old, new, words",
    [
        ('"exp relu"', '"exp rellu"', "'rellu'; did you mean relu?"),
        ("toy.{op}({input})", "toy.{op}({x})", "has no argument 'x'; it has input"),
        ('"float64"', '"double"', "unknown name 'double'"),
        ("import toygrad as toy", "import toygrat as toy", "setup of the adapter"),
        ("order=1", "ordre=1", "TypeError at toy_adapter.py:"),
        ('"{tensor}.data"', '"{tensor}.date"', "by a mistake in its adapter"),
        ("for leaf in [{inputs}]", "for leaf in []", "0 gradients for 1 inputs"),
        ('"toy.Value({array})"', "lambda array: array.size", "tensor: AttributeError"),
        ('"toy.Value({array})"', "lambda array: None", "not source code"),
        ("order=1", "order=1, device=lambda device: 1 / 0", "`device` of the adapter"),
        ("adapter = Framework", "other = Framework", "has no attribute 'adapter'"),
    ],
)
def test_a_mistake_in_the_declaration_ends_the_run_at_once(toy, old, new, words):
    run = toy(old, new).gradspec("run", *TOY, *EXP)
    assert run.returncode == 2
    assert words in run.stderr and "Traceback" not in run.stderr


def test_the_adapters_module_alone_gets_a_suggestion(toy):
    run = toy().gradspec("run", "-b", "toy_adapter", *EXP)
    assert run.returncode == 2 and "did you mean toy_adapter:adapter?" in run.stderr


@pytest.mark.parametrize("undefined, verdict", [(False, "differs"), (True, "unsupported")])
def test_a_declared_difference_is_no_failure(toy, undefined, verdict):
    shell = toy(
        "np.maximum(a.data, 0), (a, lambda g: g * (a.data >= 0))",
        "np.clip(a.data, 0, 6), (a, lambda g: g * (a.data >= 0) * (a.data <= 6))",
    )
    when = "lambda input: input.values.max() > 6"
    declared = f"Difference('relu', 'it is capped', {when}, {undefined}, '{{call}}.clamp(max=6)')"
    with (shell.folder / "toy_adapter.py").open("a") as file:
        file.write("import dataclasses\nfrom gradspec import Difference\n")
        file.write(f"capped = dataclasses.replace(adapter, differences=[{declared}])\n")
    cases = ("--case", "ops/relu/t2x3/plain", "--case", "ops/relu/t2x3/values=huge", "-n1")
    assert shell.gradspec("run", "-b", "toy_adapter:adapter", *cases).returncode == 1
    assert shell.gradspec("run", "-b", "toy_adapter:capped", *cases).returncode == 0
    plain, huge = shell.results()["cases"]
    assert (plain["verdict"], huge["verdict"]) == ("pass", verdict)
    assert huge["message"] == "by design, it is capped"


def test_an_entry_point_gives_a_backend_a_name(toy):
    shell = toy()
    (installed := shell.folder / "toy-1.0.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: toy\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text("[gradspec.backends]\ntoy = toy_adapter:adapter\n")
    assert "toy_adapter:adapter" in shell.gradspec("backends", COLUMNS="200").stdout
    assert shell.gradspec("run", "-b", "toy", *EXP).returncode == 0
    assert shell.results()["backend"]["name"] == "toy"


def test_the_search_keeps_to_what_the_adapter_has(toy):
    shell = toy()
    run = shell.gradspec("fuzz", *TOY, "--seconds=0", "--seed=1", "--dtype=float64")
    assert run.returncode == 0, run.stdout + run.stderr
    assert shell.results()["summary"]["pass"] >= 10


def test_a_library_with_pytorchs_api_needs_only_its_name(shell):
    source = "import refgrad\n\ndef __getattr__(name):\n    return getattr(refgrad, name)\n"
    (shell.folder / "like_torch.py").write_text(source + "\nsin = refgrad.cos\n")
    cases = ["ops/sin/t2x3/plain", "ops/cos/t2x3/plain", "rules/OP-3/a-tensor*"]
    run = shell.gradspec("run", "-b", "like_torch", "-n1", *(f"--case={each}" for each in cases))
    assert run.returncode == 1, run.stdout + run.stderr
    results = shell.results()
    assert (results["summary"]["pass"], results["summary"]["fail"]) == (2, 1)
    script = shell.out / results["failures"][0]["reproduction"]
    assert "import like_torch as torch" in script.read_text()
    assert "AssertionError" in shell.python(script).stderr
