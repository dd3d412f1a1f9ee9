import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from known_cases import CRASHING

import refgrad
from gradreport.results import Verdict
from gradspec.backends.pytorch.eager import PyTorch
from gradspec.model.facts import Aspect, Fact
from gradspec.model.observation import ErrorKind
from gradspec.triage.assess import assess
from gradspec.triage.known import KNOWN_FAILURES, suspects

ADAPTER = PyTorch("torch", "cpu")
TORCH = ADAPTER.backend


@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
@pytest.mark.parametrize("known", KNOWN_FAILURES, ids=lambda known: known.name)
def test_the_evidence_holds_on_the_reference_and_fails_in_just_the_entrys_releases(known):
    exec(known.evidence, {"torch": refgrad})
    fails = crashes_pytorch if known.name in CRASHING else fails_on_pytorch
    assert fails(known.evidence) == known.holds_for(TORCH)


def crashes_pytorch(evidence):
    return subprocess.run([sys.executable, "-c", f"import torch{evidence}"]).returncode < 0


def fails_on_pytorch(evidence):
    try:
        exec(compile(evidence, "<example>", "exec"), {"torch": torch})
    except (ArithmeticError, AssertionError, AttributeError, IndexError, RuntimeError) as error:
        return ADAPTER.classify(error) is not ErrorKind.UNSUPPORTED
    return False


@pytest.mark.parametrize(
    ("case_id", "fact"),
    [
        ("ops/lgamma/t2x3/plain", Fact(Aspect.SECOND_GRADIENT, "x")),
        ("ops/lgamma/t2x3/plain", Fact(Aspect.GRADIENT, "x")),
        ("ops/pow/t2x3,t2x3/values=zeros,tracked=x", Fact(Aspect.GRADIENT, "x")),
        ("ops/cholesky_inverse/lower3x3/plain", Fact(Aspect.GRADIENT, "x")),
        ("ops/cholesky_solve/t3x4,lower3x3/plain", Fact(Aspect.GRADIENT, "x")),
        ("ops/as_strided_scatter/t3x4,t2,(2),(2)/plain", Fact(Aspect.GRADIENT, "y")),
        ("ops/binary_cross_entropy/t2x3,t2x3/plain", Fact(Aspect.SECOND_GRADIENT, "x")),
        ("ops/hardshrink/t2x3,lambd=0/values=one-zero", Fact(Aspect.GRADIENT, "x")),
        ("ops/soft_margin_loss/t2x3,t2x3/values=huge", Fact(Aspect.KEPT, "y")),
        ("ops/remainder/1.5,t2x3/plain", Fact(Aspect.VALUE, "result")),
    ],
)
def test_an_entry_hides_no_other_fault_in_its_cases(cases, case_id, fact):
    (case,) = cases(case_id)
    observation = ADAPTER.observe(case.subject)
    if observation.raised and observation.raised.error_kind is ErrorKind.UNSUPPORTED:
        pytest.skip(observation.raised.message)
    is_faulty = not suspects(TORCH).isdisjoint(case.ops)
    verdict = assess(case, observation, TORCH, 1).result.verdict
    assert verdict is (Verdict.KNOWN if is_faulty else Verdict.PASS)
    observation.facts[fact] *= 1 + 1e-7
    observation.facts[fact] += 1e-7
    assert assess(case, observation, TORCH, 1).result.verdict is Verdict.FAIL


def test_an_entry_holds_for_its_backend_until_the_release_that_fixes_it():
    known = KNOWN_FAILURES[0]
    assert known.devices == ("cpu",)
    assert not known.holds_for(replace(TORCH, device="cuda:1"))
    assert known.holds_for(replace(TORCH, device="lazy:0"))
    assert not known.holds_for(replace(TORCH, device="xla"))
    assert known.holds_for(replace(TORCH, version="9.0.0"))
    assert not known.holds_for(replace(TORCH, name="reference"))
    fixed = replace(known, fixed_in="2.15")
    assert fixed.holds_for(replace(TORCH, version="2.9.1+cu128"))
    assert not fixed.holds_for(replace(TORCH, version="2.15.0+cpu"))


@pytest.mark.parametrize(
    ("version", "holds"),
    [
        ("2.9.1+cu128", False),
        ("2.11.0a0+git1f2e3d4", True),
        ("2.11.0+cpu", True),
        ("2.12.0.dev20260101", True),
        ("2.12.0+cpu", False),
    ],
)
def test_a_build_on_the_way_to_a_release_may_have_its_faults_and_lack_its_fixes(version, holds):
    known = replace(KNOWN_FAILURES[0], since="2.11", fixed_in="2.12")
    assert known.holds_for(replace(TORCH, version=version)) is holds


@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
@pytest.mark.parametrize(("tracked", "words"), [("y", "invalid gradient"), ("z", "size mismatch")])
def test_addmv_of_an_empty_matrix_is_known_with_an_expanded_cotangent(cases, tracked, words):
    (case,) = cases("ops/addmv/t1,t2x0,t0/plain")
    program = replace(case.subject.with_vectors({"result": np.array(1.0)}, {}), tracked=(tracked,))
    seen = ADAPTER.observe(program)
    assert words in seen.raised.message
    assessed = assess(replace(case, subject=program), seen, TORCH, 1)
    assert assessed.result.verdict is Verdict.KNOWN
