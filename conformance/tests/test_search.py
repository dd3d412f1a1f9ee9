"""What the search draws, and `gradspec fuzz` as a user runs it."""

import re

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, Phase, given, settings

import gradspec
import refgrad
from gradspec.cases.case import Filter
from gradspec.cases.search.strategy import round_of
from gradspec.model.facts import Aspect
from gradspec.oracle.answers import Oracle
from gradspec.triage.shrinking.revision import revised
from refgrad.registry import OPERATORS


def drawn(seed, rounds, ops=()):
    batches = [round_of(seed, number, ops, ("float64",)) for number in range(rounds)]
    return [each.build().subject for batch in batches for each in batch.candidates(Filter())]


def reaches_a_gradient(oracle):
    may_be_refused = oracle.answer.allowed_refusals.keys() - {"ERR-3"}
    gradients = [
        each for fact, each in oracle.answer.facts.items() if fact.aspect is Aspect.GRADIENT
    ]
    return not may_be_refused and any(np.any(each) for each in gradients)


def writes_shared_memory(oracle):
    steps = oracle.program.steps
    return any(
        fact.aspect is Aspect.VERSION_ROSE and rose and fact.subject not in steps[fact.step].targets
        for fact, rose in oracle.answer.facts.items()
    )


def test_programs_are_defined_varied_and_worth_judging():
    oracles = [Oracle(each) for each in drawn(0, 6)]
    assert not any(each.answer.refusal for each in oracles)
    assert all(revised(each.program) for each in oracles), "one is undefined"
    assert np.mean([reaches_a_gradient(each) for each in oracles]) >= 0.8
    assert np.mean([writes_shared_memory(each) for each in oracles]) >= 0.5
    programs = [each.program for each in oracles]
    assert len({str(each) for each in programs}) == len(programs) == 300
    assert len({op for each in programs for op in each.ops}) > 0.9 * len(OPERATORS)
    assert any(each.after for each in programs)
    assert any(set(each.inputs) - set(each.buffers) for each in programs), "no aliased inputs"
    assert any(step.no_grad for each in programs for step in each.body)


@pytest.mark.parametrize("op", ["conv3d", "linalg.svd", "uniform_", "resize_", "unbind", "lerp"])
def test_ops_gives_programs_that_use_the_operator(op):
    programs = drawn(0, 1, (op,))
    assert len(programs) > 10
    assert all(op in each.ops for each in programs)


@settings(max_examples=20, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(gradspec.programs(ops=["mul"], max_steps=6))
def test_the_strategy_serves_a_property_of_ones_own(program):
    inputs, outputs = program.run(refgrad)
    assert "mul" in program.ops
    assert (len(inputs), len(outputs)) == (len(program.inputs), len(program.outputs))
    assert outputs


@settings(
    max_examples=40,
    derandomize=True,
    deadline=None,
    phases=[Phase.generate],  # Shrinking a long program takes minutes.
    suppress_health_check=list(HealthCheck),
)
@given(gradspec.programs(ops=["index_add"]))
def test_the_strategy_draws_nothing_that_the_rules_refuse(program):
    _, outputs = program.run(refgrad)
    assert all(each.numel() for each in outputs)
    for each in outputs:
        if each.requires_grad:
            each.backward(refgrad.zeros_like(each), retain_graph=True)


def test_a_drawn_program_prints_as_pytorch_code():
    program = next(each for each in drawn(1, 1, ("exp",)) if len(each.body) < 8)
    names = {"torch": torch}
    exec(str(program), names)
    for ours, theirs in zip(program.run(refgrad)[1], names["outputs"], strict=True):
        np.testing.assert_allclose(ours.tolist(), theirs.tolist(), atol=1e-9)


@pytest.mark.parametrize(
    ("options", "words"),
    [({"ops": ["sinus"]}, "unknown operator"), ({"dtypes": ["int64"]}, "floating-point")],
)
def test_the_strategy_refuses_wrong_arguments(options, words):
    with pytest.raises(gradspec.UsageError, match=words):
        gradspec.programs(**options)


@pytest.mark.slow
def test_a_seed_replays_a_search_and_known_failures_pass(shell):
    options = ("fuzz", "--seconds", 20, "--seed", 5, "--ops", "as_strided_scatter")
    run = shell.gradspec(*options, "-n", 1)
    assert run.returncode == 0, run.stdout + run.stderr
    first = shell.results()
    assert first["summary"]["known"] and first["summary"]["pass"] and first["complete"]
    assert first["selection"]["search"]["seed"] == 5
    assert shell.gradspec(*options, "-n", 2).returncode == 0
    # The clock may cut a round short.
    before = {each["id"]: each | {"failure": None} for each in first["cases"]}
    again = [e | {"failure": None} for e in shell.results()["cases"] if e["id"] in before]
    assert len(again) >= 7 and all(each == before[each["id"]] for each in again)
    assert [each.name for each in shell.folder.iterdir()] == ["gradspec-results"]


# The first round is finished, however slow the machine is.
WITHOUT_A_CLOCK = """
import math, sys
from gradspec.cli import app
from gradspec.runner import batch
batch._SECONDS_OF_GRACE = math.inf
app(sys.argv[1:])
"""


@pytest.mark.slow
def test_a_search_goes_on_after_a_failure_and_shrinks_each_cause(shell):
    options = ("--seconds", 0, "--seed", 0, "--ops", "add,tanh", "--import", "faulty_writes")
    run = shell.python("-c", WITHOUT_A_CLOCK, "fuzz", "-n", 1, *options)
    assert run.returncode == 1, run.stdout + run.stderr
    failures = [each for each in shell.results()["failures"] if each["verdict"] == "fail"]
    assert {each["cause"] for each in failures} >= {"add", "tanh"}
    assert len(failures) < sum(each["count"] for each in failures) / 2
    for cause in ("add", "tanh"):
        failure = next(each for each in failures if each["cause"] == cause)
        script = shell.out / failure["reproduction"]
        body = re.search(r"def program.*?:\n(.*?)\n    return", script.read_text(), re.S)[1]
        assert len(body.splitlines()) <= 5, body
        assert f"# Finite differences: {failure['finite_differences']}" in script.read_text()
        assert shell.python(script).returncode == 1
        script.write_text(script.read_text().replace("import faulty_writes\n", ""))
        assert shell.python(script).returncode == 0


@pytest.mark.slow
def test_finite_differences_confirm_drawn_programs(shell):
    run = shell.gradspec("fuzz", "-b", "reference", "--seconds", 0, "--seed", 0, "-n", 1)
    assert run.returncode == 0, run.stdout + run.stderr
    witnessed = [case["finite_differences"] for case in shell.results()["cases"]]
    assert witnessed.count("confirmed") > 0.8 * len(witnessed)
