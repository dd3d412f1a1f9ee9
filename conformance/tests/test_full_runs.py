"""The suite as a user runs it: the standard size in every CI run, and the whole of it on demand."""

import re
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from pins import moved_programs, moved_verdicts, pinned

from gradspec import spec
from gradspec.cases.suite import Selection
from gradspec.model.modes import Mode
from gradspec.model.program import DTYPES
from gradspec.triage.known import KNOWN_FAILURES
from refgrad.registry import OPERATORS

EVERY_DTYPE = ",".join(DTYPES)
SHOWN_BY_NO_CASE = {
    "batch-norm-of-an-empty-batch",
    "cov-zeroes-its-input",
    "hook-of-a-hidden-view",
    "hook-on-a-written-hidden-view",
    "isfinite-of-a-stale-view",
    "logsigmoid-second-derivative-precision",
    "lu-solve-misreads-its-pivots",
    "no-grad-result-is-a-hidden-view",
    "same-elements-taken-for-an-overlap",
    "as-strided-scatter-out-of-bounds",
    "scatter-into-overlapping-windows",
    "write-after-retain-grad-and-detach",
}


def is_default(case_id):
    return not re.search("float16|half", case_id)


def shows(failure, run):
    """Whether a reproduction ends by its fault, and not by a slip of its own."""
    last_call, _, ending = run.stderr.rpartition("\n  File ")[2].partition("\n")
    if failure["harm"] == "crash":
        return run.returncode < 0
    if failure["harm"] == "missing error":
        return "AssertionError: the last step must raise" in ending
    if failure["harm"] == "needless error":
        return failure["actual"].partition(": ")[2].partition("\n")[0] in run.stderr
    is_ours = failure["reproduction"] in last_call.replace("\\", "/")
    return is_ours and ending.lstrip().startswith("assert ") and "AssertionError" in ending


def check_reproductions(shell, failures):
    with ThreadPoolExecutor(2) as pool:
        runs = pool.map(lambda each: shell.python(shell.out / each["reproduction"]), failures)
        for failure, run in zip(failures, runs, strict=True):
            assert shows(failure, run), (failure["reproduction"], run.stderr)


@pytest.mark.slow
def test_pytorch_conforms_in_the_standard_size(shell):
    run = shell.gradspec("run", "--strict", "--size", "standard")
    assert run.returncode == 0, run.stdout + run.stderr
    results = shell.results()
    assert moved_verdicts(results["cases"]) == {}
    old = [case for case in results["cases"] if case["id"] in pinned()]
    assert 1 / 16 < len(old) / sum(map(is_default, pinned())) <= 1 / 8
    check_reproductions(shell, results["failures"])


@pytest.mark.parametrize(
    "flags",
    [
        pytest.param(["--size=standard", "--shard=1/12"], marks=pytest.mark.slow, id="sample"),
        pytest.param([], marks=pytest.mark.full, id="full"),
    ],
)
def test_pytorch_conforms_in_every_mode(shell, flags):
    run = shell.gradspec("run", "--strict", "--mode=all", *flags)
    assert run.returncode == 0, run.stdout + run.stderr
    results = shell.results()
    passed = [case["id"] for case in results["cases"] if case["verdict"] == "pass"]
    by_mode = Counter(each.partition("/mode=")[2] for each in passed)
    assert len(by_mode) == len(Mode) and min(by_mode.values()) > by_mode[""] / 5
    check_reproductions(shell, [e for e in results["failures"] if "/mode=" in e["case"]])


@pytest.mark.parametrize(
    "flags",
    [
        pytest.param(["--size=smoke"], marks=pytest.mark.slow, id="sample"),
        pytest.param([], marks=pytest.mark.full, id="full"),
    ],
)
@pytest.mark.parametrize("backend", ["torch", "reference"])
def test_complex_gradients_conform_in_every_mode(shell, backend, flags):
    run = shell.gradspec(
        "run", "-b", backend, "--strict", "--mode=all", "--dtype=complex128", *flags
    )
    assert run.returncode == 0, run.stdout + run.stderr
    cases = [each for each in shell.results()["cases"] if "complex" in each["id"]]
    is_met = {"torch": ("verdict", "pass"), "reference": ("finite_differences", "confirmed")}[
        backend
    ]
    by_mode = Counter(e["id"].partition("/mode=")[2] for e in cases if is_met in e.items())
    assert len(by_mode) == len(Mode) and min(by_mode.values()) > 150


@pytest.mark.parametrize(
    "size",
    [
        pytest.param("smoke", marks=pytest.mark.slow),
        pytest.param("standard", marks=pytest.mark.full),
    ],
)
def test_finite_differences_confirm_every_mode(shell, size):
    flags = ("--strict", "--dtype=float64", "--mode=all", f"--size={size}")
    run = shell.gradspec("run", "-b", "reference", *flags)
    assert run.returncode == 0, run.stdout + run.stderr
    confirmed = [e for e in shell.results()["cases"] if e.get("finite_differences") == "confirmed"]
    by_mode = Counter(each["id"].partition("/mode=")[2] for each in confirmed)
    assert len(by_mode) == len(Mode) and min(by_mode.values()) > by_mode[""] / 4


@pytest.mark.full
def test_every_pinned_id_has_its_program():
    with ProcessPoolExecutor(2) as pool:
        parts = list(
            pool.map(moved_programs, [Selection(dtype=DTYPES, shard=(n, 2)) for n in (1, 2)])
        )
    assert [moved for moved, _ in parts] == [[], []]
    assert pinned().keys() - parts[0][1] - parts[1][1] == set()


@pytest.mark.full
def test_pytorch_conforms_in_every_dtype(shell):
    run = shell.gradspec("run", "--strict", "--dtype", EVERY_DTYPE)
    assert run.returncode == 0, run.stdout + run.stderr
    results = shell.results()
    causes = {each["cause"] for each in results["failures"]}
    version = results["backend"]["version"]
    listed = {k.name for k in KNOWN_FAILURES if k.is_in_release(version) and not k.modes}
    assert causes | SHOWN_BY_NO_CASE == listed
    check_reproductions(shell, results["failures"])
    assert moved_verdicts(results["cases"]) == {}
    ids = [case["id"] for case in results["cases"]]
    assert len(set(ids)) == len(ids)

    by_default = [case for case in results["cases"] if is_default(case["id"])]
    verdicts = Counter(case["verdict"] for case in by_default)
    assert verdicts.keys() == {"pass", "known", "unsupported", "unjudged"}
    assert results["summary"]["unjudged"] < len(ids) / 100
    assert verdicts["pass"] > 0.98 * len(by_default)
    parts = Counter(case["id"].partition("/")[0] for case in by_default)
    assert parts["rules"] >= 300 and parts["ops"] >= 100_000 and parts["programs"] >= 20_000
    passed = {case["rule"] for case in by_default if case["verdict"] == "pass"}
    assert passed >= {
        rule for rule in spec.rules() if not rule.startswith(("UNDEF", "FWD", "MODE"))
    }
    rows = Counter(case["id"].split("/")[1] for case in by_default if case["id"][:4] == "ops/")
    assert min(rows[name] for name in OPERATORS) >= 30


@pytest.mark.parametrize(
    ("flags", "least", "one_in"),
    [
        # More of its cases have extreme values, where differences drown in rounding.
        pytest.param(
            ["--size=standard", "--shard=1/2"], 6_000, 150, marks=pytest.mark.slow, id="sample"
        ),
        pytest.param([], 90_000, 200, marks=pytest.mark.full, id="full"),
    ],
)
def test_finite_differences_confirm_the_reference(shell, flags, least, one_in):
    flags = ["--strict", "--dtype=float64", "--device=other", *flags]
    run = shell.gradspec("run", "-b", "reference", *flags)
    assert run.returncode == 0, run.stdout + run.stderr
    cases = shell.results()["cases"]
    assert {case["verdict"] for case in cases} == {"pass"}
    outcomes = Counter(case.get("finite_differences") for case in cases)
    assert outcomes["confirmed"] > least
    assert outcomes["inconclusive"] < outcomes["confirmed"] / one_in
    ordinary = (
        case
        for case in cases
        if not re.search("tiny|large|huge|masked|=wide|extreme|subnormal|options=", case["id"])
    )
    outcomes = Counter(case.get("finite_differences") for case in ordinary)
    assert outcomes["inconclusive"] < outcomes["confirmed"] / 1000
