"""The whole suite, as a user runs it."""

import os
import re
from collections import Counter

import pytest

from gradspec import spec
from gradspec.triage.known import KNOWN_FAILURES
from refgrad.registry import OPERATORS

pytestmark = pytest.mark.slow

EVERY_DTYPE = "float64,float32,float16,bfloat16,int64,bool"
FOUND_BY_THE_SEARCH = {
    "logsigmoid-second-derivative-precision",
    "lu-solve-misreads-its-pivots",
    "no-grad-result-is-a-hidden-view",
    "same-elements-taken-for-an-overlap",
    "as-strided-scatter-out-of-bounds",
    "scatter-into-overlapping-windows",
}


def test_pytorch_conforms_in_every_dtype(shell):
    run = shell.gradspec("run", "--strict", "--dtype", EVERY_DTYPE)
    assert run.returncode == 0, run.stdout + run.stderr
    results = shell.results()
    causes = {each["cause"] for each in results["failures"]}
    assert causes | FOUND_BY_THE_SEARCH == {each.name for each in KNOWN_FAILURES}
    for failure in results["failures"]:
        assert shell.python(shell.out / failure["reproduction"]).returncode != 0, failure
    ids = [case["id"] for case in results["cases"]]
    assert len(set(ids)) == len(ids)

    by_default = [case for case in results["cases"] if not re.search("float16|half", case["id"])]
    verdicts = Counter(case["verdict"] for case in by_default)
    assert verdicts.keys() == {"pass", "known", "unsupported", "unjudged"}
    assert results["summary"]["unjudged"] < len(ids) / 100
    assert verdicts["pass"] > 0.98 * len(by_default)
    parts = Counter(case["id"].partition("/")[0] for case in by_default)
    assert parts["rules"] >= 300 and parts["ops"] >= 100_000 and parts["programs"] >= 20_000
    passed = {case["rule"] for case in by_default if case["verdict"] == "pass"}
    assert passed >= {rule for rule in spec.rules() if not rule.startswith("UNDEF")}
    rows = Counter(case["id"].split("/")[1] for case in by_default if case["id"][:4] == "ops/")
    assert min(rows[name] for name in OPERATORS) >= 30


def test_finite_differences_confirm_the_reference(shell):
    shards = int(os.getenv("DIFFERENCES_ON_ONE_CASE_IN", "1"))
    flags = ("--strict", "--dtype=float64", "--device=other", f"--shard=1/{shards}")
    run = shell.gradspec("run", "-b", "reference", *flags)
    assert run.returncode == 0, run.stdout + run.stderr
    cases = shell.results()["cases"]
    assert {case["verdict"] for case in cases} == {"pass"}
    witnessed = Counter(case.get("finite_differences") for case in cases)
    assert witnessed["confirmed"] > 80_000 / shards
    assert witnessed["inconclusive"] < witnessed["confirmed"] / 200
