"""Complex cases: which are selected, what they hold, and that their faults are seen."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from gradreport.editions import edition_of
from gradreport.results import Verdict
from gradspec.backends.pytorch.eager import PyTorch
from gradspec.cases.suite import Part, Selection
from gradspec.model.facts import Aspect, Fact
from gradspec.model.program import literal
from gradspec.oracle.answers import Oracle
from gradspec.oracle.finite_differences import Confirmation, confirm
from gradspec.store.format import decode_program, encode_program
from gradspec.triage.assess import assess
from refgrad.ops import transcendental

ADAPTER = PyTorch("torch", "cpu")


def ids(**filters):
    selection = Selection(Part.OPS, own=True, **filters)
    return {case.id for batch in selection.batches() for case in selection.cases(batch)}


def test_the_default_selection_has_a_sample_and_a_named_dtype_has_only_its_own():
    by_default, single = ids(ops=("neg",)), ids(ops=("neg",), dtype=("complex64",))
    assert len([each for each in by_default if "complex" in each]) == 2 < len(single) / 10
    assert all("complex64" in each for each in single)
    assert not any("complex" in each for each in ids(ops=("neg",), dtype=("float32",)))


@pytest.mark.parametrize("dtype", [(), ("float64",), ("complex128",)])
def test_a_real_to_complex_operator_goes_with_either_dtype(dtype):
    assert "ops/view_as_complex/t3x2/plain" in ids(ops=("view_as_complex",), dtype=dtype)


def test_every_case_that_needs_complex_numbers_is_of_the_third_edition():
    selection = Selection(shard=(1, 150))
    cases = [case for batch in selection.batches() for case in selection.cases(batch)]
    needing = [e.id for e in cases if any("complex" in each for each in e.subject.dtypes)]
    assert len(needing) > 20 and {edition_of(each) for each in needing} == {3}


def test_values_lie_in_every_quadrant_and_on_both_sides_of_every_axis(cases):
    ordinary, on_axes = (
        cases(f"ops/log/t131/{each}dtype=complex128")[0].subject for each in ("", "values=axes,")
    )
    for values in (ordinary.buffers["x"], ordinary.cotangents["result"]):
        assert len({(each.real > 0, each.imag > 0) for each in values}) == 4
    signs = {(e.real == 0, *np.signbit([e.real, e.imag])) for e in on_axes.buffers["x"]}
    assert len(signs) == 8


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_a_literal_keeps_signed_zeros_and_parts_that_are_not_finite(dtype):
    parts = [0.0, -0.0, 1.1, -3e-9, np.inf, np.nan]
    values = np.array([complex(a, b) for a in parts for b in parts], dtype)
    made = eval(literal(values), {"torch": torch, "inf": np.inf, "nan": np.nan})
    assert made.numpy().tobytes() == values.tobytes()


def test_the_store_keeps_a_complex_argument(cases):
    (case,) = cases("ops/mul/t2x3,(1.5-0.75j)/dtype=complex64")
    assert str(decode_program(encode_program(case.subject))) == str(case.subject)


@pytest.mark.parametrize("change", [np.conj, lambda each: each.real + 0j, np.negative])
@pytest.mark.parametrize(
    ("case_id", "aspect"),
    [
        ("ops/mul/t2x3,t2x3/dtype=complex128", Aspect.GRADIENT),
        ("ops/abs/t2x3/values=one-zero,dtype=complex128", Aspect.GRADIENT),
        ("ops/linalg.eigh/symmetric3x3/dtype=complex128", Aspect.SECOND_GRADIENT),
        ("ops/linalg.cholesky/definite3x3/dtype=complex128", Aspect.GRADIENT),
    ],
)
def test_a_conjugated_or_real_gradient_fails(cases, case_id, aspect, change):
    (case,) = cases(case_id)
    seen, fact = ADAPTER.observe(case.subject), Fact(aspect, "x")
    assert assess(case, seen, ADAPTER.backend, 1).result.verdict is not Verdict.FAIL
    wrong = replace(seen, facts=seen.facts | {fact: change(seen.facts[fact])})
    assert assess(case, wrong, ADAPTER.backend, 1).result.verdict is Verdict.FAIL


def test_finite_differences_reject_a_reference_without_the_conjugate(cases, monkeypatch):
    (case,) = cases("ops/sin/t2x3/dtype=complex128")
    assert confirm(Oracle(case.subject))[0] is Confirmation.CONFIRMED
    monkeypatch.setattr(transcendental.sin, "is_holomorphic", False)
    assert confirm(Oracle(case.subject))[0] is Confirmation.CONTRADICTED


@pytest.mark.slow
@pytest.mark.parametrize(
    "case_id",
    ["ops/sqrt/t2x3/values=axes,dtype=complex64", "ops/sqrt/t2x3/x=conjugated,dtype=complex128"],
)
def test_a_reproduction_shows_a_fault_of_complex_numbers(shell, case_id):
    flags = ("run", "--case", case_id, "-n1")
    assert shell.gradspec(*flags, "--import", "faulty_complex").returncode == 1
    script = shell.out / shell.results()["failures"][0]["reproduction"]
    assert "AssertionError" in shell.python(script).stderr
    script.write_text(script.read_text().replace("import faulty_complex", ""))
    assert shell.python(script).returncode == 0


@pytest.mark.slow
def test_a_device_without_complex_numbers_keeps_a_green_gate(shell):
    (shell.folder / "known.txt").write_text("edition 2\n")
    flags = ("--case=ops/neg/t2x3/*", "--case=ops/fft.rfft/t5/*", "--case=rules/CPLX*")
    run = shell.gradspec("run", *flags, "--import=no_complex", "--expect=known.txt", "-n1")
    assert run.returncode == 0, run.stdout + run.stderr
    verdicts = {(edition_of(e["id"]) == 3, e["verdict"]) for e in shell.results()["cases"]}
    assert (True, "unsupported") in verdicts and (False, "pass") in verdicts
    assert (False, "unsupported") not in verdicts
