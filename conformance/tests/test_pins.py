"""A case id keeps its program. `test_full_runs.py` holds every id, and every verdict."""

from dataclasses import replace

import pytest
from pins import digest, moved_programs, moved_verdicts, pinned

from gradspec.cases.operators.description import call, tensor
from gradspec.cases.operators.families import DESCRIPTIONS
from gradspec.cases.programs import frozen
from gradspec.cases.programs.parts import VIEWS, View
from gradspec.cases.search.fitting import small_calls
from gradspec.cases.suite import Selection
from gradspec.model.program import DTYPES

DRAWN = Selection(case=("programs/many-writes/?", "programs/in-place/add/*/0", "programs/*/row/1"))


def test_a_sample_of_the_cases_has_its_pinned_programs():
    moved, ids = moved_programs(Selection(dtype=DTYPES, shard=(1, 50)))
    assert moved == [] and len(ids & pinned().keys()) > 3000


def test_the_digest_sees_values_steps_and_vectors(cases):
    program = cases("ops/mul/t2x3,t2x3/plain")[0].subject
    others = [
        program.with_arrays(lambda each: each + 1e-9),
        program.with_steps(lambda step: replace(step, op="add")),
        program.with_vectors(program.cotangents, {}),
    ]
    assert len({digest(each) for each in [program, *others]}) == 4


@pytest.mark.parametrize(
    ("case_id", "verdict", "has_moved"),
    [
        ("ops/median/t2x3x4,dim=0/x=expanded", "pass", False),
        ("ops/median/t2x3x4,dim=0/x=expanded", "fail", True),
        ("ops/median/t2x3x4,dim=0/plain", "known", True),
    ],
)
def test_only_a_case_that_reads_garbage_may_pass_by_chance(case_id, verdict, has_moved):
    assert pinned()[case_id][1] != verdict
    assert bool(moved_verdicts([{"id": case_id, "verdict": verdict}])) == has_moved


@pytest.fixture
def with_new_choices(monkeypatch):
    def forget():
        small_calls.cache_clear()
        frozen._calls.cache_clear()

    old = DESCRIPTIONS["add"]
    calls = [*old.calls[:1], call(tensor(3, 4), tensor(1, 4), alpha=7), *old.calls[1:]]
    monkeypatch.setitem(DESCRIPTIONS, "add", replace(old, make_calls=lambda: calls))
    monkeypatch.setitem(VIEWS, "new", View("unsqueeze", (0,)))
    forget()
    yield
    forget()


def test_a_new_view_or_call_changes_no_random_program(with_new_choices):
    assert any(each.kwargs == {"alpha": 7} for each in small_calls("add", 2))
    moved, ids = moved_programs(DRAWN)
    assert moved == [] and len(ids & pinned().keys()) > 15
