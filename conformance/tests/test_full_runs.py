"""The whole suite, as a user runs it."""

from collections import Counter

from gradspec.judging.known import KNOWN_FAILURES


def test_pytorch_conforms(shell):
    run = shell.gradspec("run", "--strict")
    assert run.returncode == 0, run.stdout + run.stderr
    results = shell.results()
    assert {case["verdict"] for case in results["cases"]} == {"pass", "known"}
    assert {each["cause"] for each in results["failures"]} == {each.name for each in KNOWN_FAILURES}
    ids = [case["id"] for case in results["cases"]]
    assert len(set(ids)) == len(ids)
    parts = Counter(each.partition("/")[0] for each in ids)
    assert parts["rules"] >= 150 and parts["ops"] >= 20_000 and parts["programs"] >= 15_000
    for failure in results["failures"]:
        assert shell.python(shell.out / failure["reproduction"]).returncode == 1


def test_finite_differences_confirm_the_reference(shell):
    run = shell.gradspec("run", "--strict", "-b", "reference")
    assert run.returncode == 0, run.stdout + run.stderr
    cases = shell.results()["cases"]
    assert {case["verdict"] for case in cases} == {"pass"}
    witnessed = Counter(case.get("finite_differences") for case in cases)
    assert witnessed["confirmed"] > 25_000
    assert witnessed["inconclusive"] < witnessed["confirmed"] / 500
