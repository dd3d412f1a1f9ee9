"""`check_function` catches the buggy Functions, and raises no false alarm."""

import functools

import pytest

torch = pytest.importorskip("torch")

import pytorch_calls  # noqa: E402
from buggy_functions import PAIRS  # noqa: E402
from buggy_functions.rivals import gradcheck_fails, opcheck_fails  # noqa: E402
from functions import complaint, complaint_about  # noqa: E402

pytestmark = pytest.mark.slow
both_ways = pytest.mark.parametrize("uses_reference", [True, False])


@functools.cache
def caught(uses_reference):
    errors = {
        name: complaint_about(make(True), uses_reference=uses_reference)
        for name, make in PAIRS.items()
    }
    return {name: error for name, error in errors.items() if error}


@both_ways
def test_most_bugs_are_caught_and_all_that_a_rival_catches(uses_reference):
    missed = PAIRS.keys() - caught(uses_reference).keys()
    assert len(missed) <= len(PAIRS) / 10
    for name in missed:
        assert not gradcheck_fails(PAIRS[name](True)), name
        assert not opcheck_fails(PAIRS[name](True)), name


@both_ways
@pytest.mark.parametrize("name", PAIRS)
def test_the_twin_passes(name, uses_reference):
    assert complaint_about(PAIRS[name](False), uses_reference=uses_reference) is None


def reproduce(error, example):
    exec(error.reproduction, {"fn": example.function.apply, "inputs": example.inputs})


@both_ways
@pytest.mark.parametrize("name", PAIRS)
def test_the_reproduction_tells_the_bug_from_its_twin(name, uses_reference):
    if not (error := caught(uses_reference).get(name)):
        return
    with pytest.raises(type(error.__cause__) if error.__cause__ else AssertionError):
        reproduce(error, PAIRS[name](True))
    reproduce(error, PAIRS[name](False))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_pytorch_raises_no_alarm_but_for_its_known_fault(dtype):
    alarms = set()
    for call in pytorch_calls.CALLS:
        function, inputs = pytorch_calls.example(call, dtype)
        for reference in (None, function):
            if error := complaint(function, *inputs, reference=reference):
                alarms.add((call.partition("(")[0], str(error).partition(":")[0]))
    # That is batch-norm-strided-parameters in the findings.
    assert alarms <= {("F.batch_norm", "row is strided")}
