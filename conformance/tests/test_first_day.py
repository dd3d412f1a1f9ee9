"""What a young backend needs of a run: few cases, a short summary, and what to do next."""

import json
import re
from dataclasses import replace
from types import SimpleNamespace

import catalogue
import numpy as np
import pytest

from gradreport.results import Abilities, Backend, CaseResult, Harm, Verdict
from gradreport.unlocking import Unlock, lacks_of, unlocks
from gradspec.cases.case import Filter
from gradspec.cases.catalogue import lacked_by, needs_by_id
from gradspec.cases.suite import Selection
from gradspec.judge.wording import wrong_fact
from gradspec.model.errors import UsageError
from gradspec.model.facts import Aspect, Fact
from gradspec.model.finding import Mismatch
from gradspec.runner.run import _unlocks

ONCE = """
import refgrad
from refgrad import Tensor
grad, erf = refgrad.autograd.grad, Tensor.erf

def once(*args, create_graph=False, **options):
    assert not create_graph, "this kernel has no double backward"
    return grad(*args, **options)

refgrad.autograd.grad = once
Tensor.erf = lambda x: 2 * erf(x) - erf(x).detach()
"""
FEW = """
import dataclasses, excused
ADAPTER = dataclasses.replace(excused.PLAIN, operators={"add mul": "{input}.{op}({other})"})
"""
# Makes every case seem new, so that it is built and the adapter is asked.
WITHOUT_CATALOGUE = """
import sys
from gradspec.cases import catalogue
from gradspec.cli import app
catalogue.pages = dict
app(sys.argv[1:])
"""
TESTS = {"PYTHONPATH": __file__.rpartition("test_first_day")[0]}
REFERENCE = ("run", "-b", "reference", "-n1")


def ids(**filters):
    selection = Selection(**filters)
    return [case.id for batch in selection.batches() for case in selection.cases(batch)]


def test_order_1_leaves_only_the_real_fault(shell):
    (shell.folder / "once.py").write_text(ONCE)
    cases = ("--import=once", "--case=ops/e[rx][fp]/t2x3/form=method", "--case=rules/OP-[34]/*")
    shell.gradspec(*REFERENCE, *cases)
    assert {"erf", "exp", "example"} <= {each["cause"] for each in shell.results()["failures"]}
    run = shell.gradspec(*REFERENCE, *cases, "--order=1")
    (failure,) = shell.results()["failures"]
    assert (run.returncode, failure["cause"], failure["rule"]) == (1, "erf", "OP-3")
    assert "without second gradients" in run.stdout and "create_graph" not in failure["script"]


def test_order_1_loses_no_ability_and_earns_no_green_badge(shell):
    (shell.folder / "expected.txt").write_text("has second_gradients\n")
    run = shell.gradspec(*REFERENCE, "--case=ops/exp/t/plain", "--order=1", "--expect=expected.txt")
    assert run.returncode == 0 and shell.results()["selection"]["order"] == 1
    assert "on the selected cases" in run.stdout


def test_own_keeps_an_operators_own_cases():
    own = ids(ops=("clone", "neg"), own=True, case=("*/form=inplace", "*/plain"))
    assert {each.split("/")[1] for each in own} == {"clone", "neg"}
    assert "ops/abs/t2x3/form=inplace" in ids(ops=("clone",), case=("ops/abs/*/form=inplace",))
    with pytest.raises(UsageError, match="--ops"):
        Selection(own=True)


def test_the_catalogue_has_every_id_and_is_right_for_a_sample():
    for batch in catalogue.batches():
        listed, candidates = needs_by_id(batch.prefix), list(batch.candidates(Filter()))
        assert listed.keys() == {each.id for each in candidates}, "run `tox -e generate`"
        middle = candidates[len(candidates) // 2]
        assert listed[middle.id] == catalogue.built_needs(middle)


@pytest.mark.full
def test_the_catalogue_is_right_for_every_case():
    for batch in catalogue.batches():
        built = {each.id: catalogue.built_needs(each) for each in batch.candidates(Filter())}
        assert built == needs_by_id(batch.prefix)


def test_what_a_backend_declares_is_not_lacked():
    abilities = Abilities(["float32"], 1, False, ["add", "fill_"], writes=["fill_"])
    lacked = lacked_by(abilities)
    assert lacked >= {"mul", "add_", "int64"}
    assert lacked.isdisjoint({"add", "fill_", "out=", "float32", "float64"})


@pytest.mark.slow
def test_what_cannot_run_is_counted_as_before_but_not_built(shell):
    (shell.folder / "few.py").write_text(FEW)
    globs = ("--case=ops/a[bd][sd]/t2x3*", "--case=programs/zero_/row/*", "--shard=1/2")
    flags = ("run", "-b", "few:ADAPTER", "-n1", *globs)

    def cases():
        kept = ("id", "verdict", "ops", "chapter", "position")
        return [[case[each] for each in kept] for case in shell.results()["cases"]]

    shell.python("-c", WITHOUT_CATALOGUE, *flags, GRADSPEC_CACHE="off", **TESTS)
    built = cases()
    run = shell.gradspec(*flags, GRADSPEC_CACHE="store", **TESTS)
    assert cases() == built and {each[1] for each in built} == {"pass", "unsupported"}
    assert len(list(shell.folder.glob("store/*/*.records"))) == 1  # That of `add`.
    assert re.search(r"add these next(.*\n  )+.*\babs\b.*: up to \d+ more cases", run.stdout)


def test_a_smaller_size_says_what_it_has_passed_over(shell):
    (shell.folder / "few.py").write_text(FEW)
    flags = ("run", "-b", "few:ADAPTER", "-n1", "--size=smoke", "--ops=add,where", "--own")
    assert re.search(r"add these next.*\n  where: up to", shell.gradspec(*flags, **TESTS).stdout)


def test_a_library_is_told_the_names_that_it_lacks(shell):
    (shell.folder / "young.py").write_text("import refgrad as torch\ndel torch.erf")
    run = shell.gradspec("run", "-b", "young:torch", "-n1", "--case=ops/e[rx][fp]/*/plain")
    assert re.search(r"add these next.*\n  erf: up to \d+ more cases", run.stdout)


def test_what_unlocks_most_comes_first_and_counts_only_cases_that_lack_no_more():
    def lacking(count, ops, *lacks):
        return [CaseResult("", Verdict.UNSUPPORTED, ops, None, lacks=[*lacks])] * count

    cases = [*lacking(3, ["a"], "a"), *lacking(2, ["b"], "b"), *lacking(5, ["a", "b"], "b")]
    cases += lacking(30, ["c", "d"], "c", "d")
    expected = [Unlock(["c", "d"], 30), Unlock(["a", "b"], 10)]
    assert unlocks(lacks_of(cases)) == expected


@pytest.mark.parametrize(
    "message",
    [
        "Unsupported: Unsupported function call (delayed)",
        "UserError: Could not guard on data-dependent expression Eq(u0, 1)",
        "Dynamo compiled nothing",
    ],
)
def test_nobody_is_told_to_add_what_a_transform_turns_down(message):
    def advice(backend, *cases):
        results = SimpleNamespace(backend=Backend(backend, "2.13.0", "cpu"), cases=cases)
        return [
            each.missing for each in _unlocks(SimpleNamespace(chooses_by_backend=False), results)
        ]

    passed = CaseResult("", Verdict.PASS, ["add"], None)
    stopped = replace(passed, verdict=Verdict.UNSUPPORTED, message=message, lacks=["its words"])
    kernel = replace(stopped, message="Could not run 'aten::erf'", lacks=["aten::erf"])
    assert advice("compile:aot_eager", passed, stopped, kernel) == [["aten::erf"]]
    assert not advice("compile:aot_eager", *[passed, stopped] * 50, kernel)
    assert advice("mlx", passed, stopped) == [["its words"]]


@pytest.mark.slow
def test_a_clean_run_is_a_few_lines_and_known_failures_are_one(shell):
    flags = ("run", "--ops=hardshrink,softshrink,lgamma", "--own", "--size=standard")
    lines = shell.gradspec(*flags).stdout.splitlines()
    assert len(lines) == 5 and lines[0].startswith("Conforms")
    assert re.fullmatch(r"2 known failures in \d+ cases; -v lists them.", lines[3])
    assert "shrink-by-zero" in shell.gradspec(*flags, "-v").stdout


def test_a_wrong_value_leads_and_a_wrong_dtype_follows(shell):
    (shell.folder / "two.py").write_text(
        "import refgrad as t\nexp, sin = t.exp, t.sin\n"
        "t.exp = lambda x: exp(x).float()\n"
        "t.sin = lambda x: sin(x) + (x.ndim == 0)"
    )
    run = shell.gradspec(*REFERENCE, "--import=two", "--case=ops/[es][xi][pn]/*/plain")
    exp, sin = (json.dumps(e) for e in reversed(shell.results()["failures"]))
    assert "right numbers, but the dtype float32 in place of float64" in exp
    assert '"cause": "sin"' in sin
    lines = run.stdout.splitlines()
    assert lines[0].startswith("Does not conform.") and lines[5].startswith("FAIL OP-1 sin")


@pytest.mark.parametrize(
    ("aspect", "expected", "actual", "words", "harm"),
    [
        (Aspect.REQUIRES_GRAD, True, False, "a does not require grad", Harm.WRONG),
        (Aspect.SHARES_MEMORY, False, True, "a shares memory with b, and should have", Harm.WRONG),
        (Aspect.VALUE, np.ones(2), np.ones(3), "has the shape [3] in place of [2]", Harm.WRONG),
        (Aspect.VALUE, np.ones(2), np.ones(2, int), "has the right numbers", Harm.OTHER_DTYPE),
        (Aspect.VALUE, np.full(2, 1.5), np.ones(2, int), "is wrong, and has the dtype", Harm.WRONG),
    ],
)
def test_each_fault_is_called_what_it_is(aspect, expected, actual, words, harm):
    mismatch = Mismatch(Fact(aspect, "a", None, "b"), expected, actual)
    finding = wrong_fact(Verdict.FAIL, "OP-1", mismatch)
    assert words in finding.message and finding.harm is harm
    assert finding.expected not in ("True", "False")
