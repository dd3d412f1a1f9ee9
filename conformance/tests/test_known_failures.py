from dataclasses import replace

import numpy as np
import pytest
import torch

import refgrad
from gradreport.results import Backend, Verdict
from gradspec.backends.pytorch.eager import PyTorch
from gradspec.model.facts import Aspect, Fact
from gradspec.triage.assess import assess
from gradspec.triage.known import KNOWN_FAILURES

TORCH = Backend("torch", "2.13.0+cpu", "cpu", [])


@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
@pytest.mark.parametrize("known", KNOWN_FAILURES, ids=lambda known: known.name)
def test_the_evidence_holds_on_the_reference_and_not_on_pytorch(known):
    exec(known.evidence, {"torch": refgrad})
    with pytest.raises((AssertionError, IndexError, RuntimeError)):
        exec(known.evidence, {"torch": torch})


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
    observation = PyTorch("torch", "cpu").observe(case.subject)
    assert assess(case, observation, TORCH, 1).result.verdict is Verdict.KNOWN
    observation.facts[fact] *= 1 + 1e-7
    observation.facts[fact] += 1e-7
    assert assess(case, observation, TORCH, 1).result.verdict is Verdict.FAIL


def test_an_entry_holds_for_its_backend_until_the_release_that_fixes_it():
    known = KNOWN_FAILURES[0]
    assert known.devices == ("cpu",)
    assert not known.holds_for(replace(TORCH, device="cuda:1"))
    assert known.holds_for(replace(TORCH, version="9.0.0"))
    assert not known.holds_for(replace(TORCH, name="reference"))
    fixed = replace(known, fixed_in="2.15")
    assert fixed.holds_for(replace(TORCH, version="2.9.1+cu128"))
    assert not fixed.holds_for(replace(TORCH, version="2.15.0+cpu"))


@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
@pytest.mark.parametrize(("tracked", "words"), [("y", "invalid gradient"), ("z", "size mismatch")])
def test_addmv_of_an_empty_matrix_is_known_with_an_expanded_cotangent(cases, tracked, words):
    (case,) = cases("ops/addmv/t1,t2x0,t0/plain")
    program = replace(case.subject.with_vectors({"result": np.array(1.0)}, {}), tracked=(tracked,))
    adapter = PyTorch("torch", "cpu")
    seen = adapter.observe(program)
    assert words in seen.raised.message
    assessed = assess(replace(case, subject=program), seen, adapter.backend, 1)
    assert assessed.result.verdict is Verdict.KNOWN
