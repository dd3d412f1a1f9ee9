import os
import random
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest

pytest.importorskip("torch")

import torch

import faults
from faults import FAULTS, plant
from faults.planting import Call, kernels

# For each fault. Over all of them, each witness is then drawn about as often.
OTHER_WITNESSES = 20


def outcome(fault):
    try:
        return fault.witness()
    except Exception as error:
        return type(error)


@pytest.fixture(scope="module")
def healthy():
    return {name: outcome(fault) for name, fault in FAULTS.items()}


@pytest.mark.parametrize("name", FAULTS)
def test_witness_changes_only_while_its_fault_is_planted(name, healthy):
    with plant(name):
        assert outcome(FAULTS[name]) != healthy[name]
    assert outcome(FAULTS[name]) == healthy[name]


@pytest.mark.parametrize("name", FAULTS)
def test_fault_spares_the_witnesses_of_other_operators(name, healthy):
    ops = set(FAULTS[name].ops)
    others = [each for each in FAULTS.values() if each.name != name and ops.isdisjoint(each.ops)]
    drawn = random.Random(name).sample(sorted(others, key=lambda each: each.name), OTHER_WITNESSES)
    with plant(name):
        assert [each.name for each in drawn if outcome(each) != healthy[each.name]] == []


@pytest.mark.parametrize("name", [name for name, each in FAULTS.items() if each.mode != "vjp"])
def test_fault_of_another_mode_spares_ordinary_witnesses_of_its_operators(name, healthy):
    ops = set(FAULTS[name].ops)
    near = [each for each in FAULTS.values() if each.mode == "vjp" and ops & set(each.ops)]
    with plant(name):
        assert [each.name for each in near if outcome(each) != healthy[each.name]] == []


@pytest.mark.parametrize("number", [0.1, 2**40 + 1, True, 0.1j])
def test_a_replaced_kernel_copies_a_number(number):
    with ExitStack() as undo:
        kernels("copy_", "_to_copy")(Call.real, undo)
        assert torch.zeros(2, dtype=torch.complex128).copy_(number).tolist() == [number] * 2


def test_a_kernel_that_promotes_numbers_is_no_site():
    with ExitStack() as undo, pytest.raises(ValueError, match="use function_and_methods"):
        kernels("mul.Tensor")(Call.real, undo)


def test_every_area_has_several_faults():
    assert min(Counter(fault.area for fault in FAULTS.values()).values()) >= 3


def test_every_summary_is_one_line():
    assert [name for name, each in FAULTS.items() if len(each.summary.splitlines()) != 1] == []


def test_unknown_name_suggests_the_nearest():
    with pytest.raises(ValueError, match=r"no fault is named 'triu_mask'.*triu_multiplies_by_mask"):
        plant("triu_mask")


def test_import_plants_the_fault_named_in_the_environment():
    program = "import faults, gc, torch; gc.collect(); print(torch.tensor(50.0).tanh().item())"
    environment = os.environ | {
        "GRADSPEC_FAULT": "tanh_overflows_in_float32",
        "PYTHONPATH": str(Path(faults.__file__).parents[1]),
    }
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed.strip() == "nan"
