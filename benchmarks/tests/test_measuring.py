"""A quick sample of each benchmark that counts, and none of those that time."""

import subprocess
import sys
from pathlib import Path

import pytest

import detection
import mutation
from faults import FAULTS

# Every eighth, in the order of their areas.
SAMPLE = sorted(FAULTS.values(), key=lambda fault: (fault.area, fault.name))[::8]
TRY_A_MUTANT = """
import mutants, mutation, sys
found = [each for each in mutation.sample(10**6) if sys.argv[1] in str(each)]
print(mutants.killer(found[0] if sys.argv[1] else None, {"ops/cos/": ["ops/cos/t2x3/plain"]}))
"""


@pytest.mark.slow
@pytest.mark.parametrize("fault", SAMPLE, ids=lambda fault: fault.name)
def test_the_suite_catches_a_planted_fault(fault):
    assert detection.in_the_standard_size(fault)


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
