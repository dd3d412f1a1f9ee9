"""A quick sample of each benchmark that counts, and none of those that time."""

import subprocess
import sys
from pathlib import Path

import pytest

import detection
import mutation

# Faults of several areas, each with the cases that are aimed at it.
SAMPLE = {
    "integer_floor_division_truncates": "ops/div/*rounding_mode=floor/dtype=*",
    "lu_factor_destroys_column_major_input": "ops/linalg.lu_factor/invertible3x3/x=*",
    "added_leaves_share_one_grad": "rules/GRAPH-14/*",
    "conv_ignores_bias_stride": "ops/conv2d/t2x2x3x4,t3x2x2x2,t3/z=*",
    "smooth_l1_second_order_omits_beta": "ops/smooth_l1_loss/*/plain",
    "index_select_clamps_large_index": "ops/index_select/*/invalid=*",
    "inplace_elu_gradient_assumes_unit_alpha": "ops/elu/*/form=flag",
    "unrecorded_lerp_keeps_version": "programs/in-place/lerp/*",
}
TRY_A_MUTANT = """
import mutants, mutation, sys
found = [each for each in mutation.sample(10**6) if sys.argv[1] in str(each)]
print(mutants.killer(found[0] if sys.argv[1] else None, {"ops/cos/": ["ops/cos/t2x3/plain"]}))
"""


@pytest.mark.slow
@pytest.mark.parametrize("fault", SAMPLE)
def test_the_suite_catches_a_planted_fault(fault):
    assert detection.first_failure(fault, "--case", SAMPLE[fault])


def test_with_no_fault_planted_nothing_is_caught():
    assert detection.first_failure("", "--ops", "tanh", "--size", "smoke") is None


@pytest.mark.parametrize(
    ("change", "killer"),
    [
        ("", "None"),
        ("`-grad * ctx.input.sin()` to", "ops/cos/t2x3/plain"),
        ("ops/pool.py", "None"),
    ],
)
def test_a_mutant_is_killed_by_a_case_that_it_changes(change, killer):
    command, folder = [sys.executable, "-c", TRY_A_MUTANT, change], Path(mutation.__file__).parent
    assert subprocess.check_output(command, cwd=folder, text=True).strip() == killer
