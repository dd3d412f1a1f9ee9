"""Files that gradspec 0.1.0 wrote, for the reference with the gradient of `erf` doubled."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest

from gradreport.expectations import read_expectations
from gradreport.merging import runs_of
from gradreport.reading import read_results
from gradreport.schema import schema

OLD = Path(__file__).parent / "written_by_0.1.0"
PLANTED = {"FAULT": "gradient_doubled"}


def holds(new, old):
    if isinstance(old, dict):
        return all(key in new and holds(new[key], each) for key, each in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("name", ["results.json", "gated.json", "shard-1.json"])
def test_results_open_whole(tmp_path, name):
    document = json.loads((OLD / name).read_text())
    jsonschema.validate(document, schema())
    read_results(OLD / name).write(tmp_path / name)
    assert holds(json.loads((tmp_path / name).read_text()), document)


def test_shards_merge():
    (merged,) = runs_of({each: read_results(each) for each in OLD.glob("shard-*")}).values()
    whole = read_results(OLD / "results.json")
    assert merged.complete and sum(each.count for each in merged.failures) == 16
    # Each shard groups its failures by its own cases.
    assert [replace(case, failure=None) for case in merged.cases] == [
        replace(case, failure=None) for case in whole.cases
    ]


def test_expectations_open_whole():
    path = OLD / "expectations.txt"
    assert str(read_expectations(path)) == path.read_text()


def test_expectations_gate_and_gain_limits_and_results_are_compared(shell):
    shutil.copy(OLD / "expectations.txt", listed := shell.folder / "expected.txt")
    cases = [f"--case={each}" for each in read_results(OLD / "results.json").selection["case"]]
    run = ("run", "-b", "reference", "--import", "faulty_reference", "-n1", *cases)
    assert shell.gradspec(*run, f"--expect={listed}", **PLANTED).returncode == 0
    assert shell.gradspec("diff", OLD / "gated.json", shell.out).returncode == 0
    assert shell.gradspec("expect", shell.out, listed).returncode == 0
    entry = read_expectations(listed).entry_for("ops/erf/t2x3/form=method")
    assert (entry.limits["gradient"], entry.reason) == (10, "OP-3 erf: the gradient of x is wrong")
    assert "# Ask the kernel team.\nskip" in listed.read_text()


def test_a_reproduction_fails_while_the_fault_is_there(shell):
    assert "AssertionError" in shell.python(OLD / "reproduction.txt", **PLANTED).stderr
    assert shell.python(OLD / "reproduction.txt").returncode == 0
