"""An adapter declares its convention for complex gradients, and is held to it.

The framework is the reference itself, as it is and with JAX's convention.
"""

from dataclasses import replace

import numpy as np
import pytest
from excused import PLAIN, SETUP, case_named

from gradreport.results import Verdict
from gradspec import UsageError
from gradspec.backends.adapters.adapter import Translating
from gradspec.model.program import REAL_DTYPES
from gradspec.triage.assess import assess

OPERATORS = {
    "conj sin abs sqrt real imag": "torch.{op}({input})",
    "mul": "{input} * {other}",
    "fft.rfft": "torch.fft.rfft({input})",
    "linalg.cholesky": "torch.linalg.cholesky({A}.tril() + {A}.tril(-1).mH)",
}
LIKE_PYTORCH = replace(PLAIN, operators=OPERATORS)
LIKE_JAX = replace(
    LIKE_PYTORCH,
    setup=SETUP + "def flipped(tensors):\n    return [each.conj() for each in tensors]\n",
    vjp="flipped(vjp({function}, [{inputs}], flipped({cotangents})))",
    complex_gradients="conjugate",
)
REAL = replace(
    LIKE_PYTORCH, dtypes={each: PLAIN.dtypes[each] for each in REAL_DTYPES}, complex_gradients=None
)
SIN, SQRT = "ops/sin/t2x3/dtype=complex128", "ops/sqrt/t2x3/values=two-zeros,dtype=complex64"
CASES = [
    SIN,
    f"{SIN}/mode=third",
    "ops/abs/t2x3/dtype=complex64",
    "ops/mul/t2x3,t2x3/dtype=real-complex",
    "ops/fft.rfft/t3x4/plain",
]


def assessed(framework, case_id, **operators):
    framework = replace(framework, operators=framework.table | operators)
    adapter, case = Translating("jax", "cpu", framework), case_named(case_id)
    return assess(case, adapter.observe(case.subject), adapter.backend, 10)


@pytest.mark.parametrize("case_id", CASES)
@pytest.mark.parametrize(
    ("framework", "wrong"), [(LIKE_PYTORCH, "conjugate"), (LIKE_JAX, "pytorch")]
)
def test_only_the_right_convention_passes(framework, wrong, case_id):
    assert assessed(framework, case_id).result.verdict is Verdict.PASS
    found = assessed(replace(framework, complex_gradients=wrong), case_id)
    assert found.result.verdict is Verdict.FAIL
    assert ("def conjugates" in found.evidence.script) == (wrong == "conjugate")
    with pytest.raises(AssertionError):
        exec(found.evidence.script, {})


def test_a_script_sees_a_wrong_imaginary_part_and_passes_once_that_is_mended():
    script = assessed(LIKE_JAX, SIN, sin="torch.sin({input}).conj()").evidence.script
    with pytest.raises(AssertionError):
        exec(script, {})
    exec(script.replace("torch.sin(x).conj()", "torch.sin(x)"), {})


def test_a_real_case_is_spelt_without_conjugates():
    found = assessed(LIKE_JAX, "ops/sin/t2x3/plain", sin="{input}.sin().detach() + 0 * {input}")
    assert "the gradient" in found.result.message and "conjugates" not in found.evidence.script


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"complex_gradients": None}, "has a complex one, so `complex_gradients` must be"),
        ({"complex_gradients": "jax"}, "is 'jax', and not 'pytorch'"),
        ({"operators": {}}, "needs conj"),
    ],
)
def test_the_convention_must_be_declared(fields, words):
    with pytest.raises(UsageError, match=words):
        Translating("jax", "cpu", replace(LIKE_JAX, **fields))


@pytest.mark.parametrize("case_id", [*CASES, "ops/fft.rfft/t3x4/dtype=int64"])
def test_without_a_complex_dtype_whatever_makes_one_is_unsupported(case_id):
    result = assessed(REAL, case_id).result
    assert result.verdict is Verdict.UNSUPPORTED and "there is no complex" in result.message


@pytest.mark.parametrize("spelling", ["{input}.sin().real", "{input}.sin().to(torch.complex64)"])
def test_a_result_that_loses_a_part_or_digits_fails(spelling):
    assert assessed(LIKE_PYTORCH, SIN, sin=spelling).result.verdict is Verdict.FAIL


def test_a_hermitian_gradient_may_lie_in_one_triangle():
    result = assessed(LIKE_PYTORCH, "ops/linalg.cholesky/definite3x3/dtype=complex128").result
    assert result.verdict is Verdict.DIFFERS and "symmetrically" in result.message


@pytest.mark.parametrize(("at_poles", "verdict"), [(np.nan, Verdict.DIFFERS), (0, Verdict.FAIL)])
def test_a_complex_infinity_may_be_a_nan_but_no_number(at_poles, verdict):
    adapter, case = Translating("jax", "cpu", LIKE_PYTORCH), case_named(SQRT)
    observation = adapter.observe(case.subject)
    for values in observation.facts.values():
        values[np.isinf(values)] = at_poles
    assert assess(case, observation, adapter.backend, 10).result.verdict is verdict
