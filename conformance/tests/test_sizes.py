"""Smoke lies within standard, and standard within full. Both take what the backend can run."""

import pytest
from pins import digest, pinned

from gradreport.editions import edition_of
from gradspec.cases.sizes import Size
from gradspec.cases.suite import Selection

GLOBS = ("ops/add/*", "ops/topk/*", "programs/mul_/*", "programs/many-writes/*")
FEW = """
import dataclasses, excused
ADAPTER = dataclasses.replace(excused.PLAIN, operators={"add mul": "{input}.{op}({other})"})
"""


def ids(size, can_run=None, **filters):
    selection = Selection(**{"case": GLOBS, "size": size} | filters)
    return [c.id for batch in selection.batches() for c in selection.cases(batch, can_run=can_run)]


def test_each_size_lies_within_the_next():
    smoke, standard = ids(Size.SMOKE), ids(Size.STANDARD)
    assert len(set(standard)) == len(standard)
    assert set(smoke) < set(standard)
    assert {each for each in standard if edition_of(each) == 1} < pinned().keys()


def test_standard_has_every_choice_of_an_operator():
    def choices(case_ids):
        return {choice for each in case_ids for choice in each.rpartition("/")[2].split(",")}

    only = {"case": ("ops/add/*",)}
    left_out = choices(ids(Size.FULL, **only)) - choices(ids(Size.STANDARD, **only))
    assert left_out == {"lengths=even"}  # It has one large call.


def test_shards_and_filters_do_not_change_what_standard_takes():
    whole = ids(Size.STANDARD)
    shards = [each for number in (1, 2, 3) for each in ids(Size.STANDARD, shard=(number, 3))]
    assert sorted(shards) == sorted(whole)
    with_ties = ids(Size.STANDARD, case=("ops/topk/*ties*",))
    assert with_ties == [each for each in whole if "topk" in each and "ties" in each] != []


@pytest.mark.parametrize("size", [Size.SMOKE, Size.STANDARD])
def test_another_case_takes_the_place_of_one_that_cannot_run(size):
    only = {"case": ("ops/add/*",)}
    usual = ids(size, **only)
    selection = Selection(size=size, **only)
    refused = {digest(case.subject) for case in selection.cases(*selection.batches())}
    chosen = ids(size, lambda program: digest(program) not in refused, **only)
    assert len(chosen) >= 3 and set(chosen).isdisjoint(usual)


def test_through_an_adapter_smoke_judges_what_it_lists(shell):
    (shell.folder / "few.py").write_text(FEW)
    flags = ("run", "-b", "few:ADAPTER", "--size", "smoke", "--case", "ops/a[bd]*", "-n1")
    path = {"PYTHONPATH": __file__.rpartition("test_sizes")[0]}
    listed = shell.gradspec(*flags, "--list", **path).stdout.split()
    assert shell.gradspec(*flags, **path).returncode == 0
    assert {case["id"]: case["verdict"] for case in shell.results()["cases"]} == dict.fromkeys(
        listed, "pass"
    )
    assert len(listed) == 3
