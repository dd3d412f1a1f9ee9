import hashlib

from gradspec.cases import values
from gradspec.cases.suite import Part, Selection


def selected(**filters):
    selection = Selection(**filters)
    return [case for batch in selection.batches() for case in selection.cases(batch)]


def test_ops_keeps_exactly_the_cases_that_use_the_operator():
    globs = ("rules/*", "ops/abs/*", "ops/unfold/*", "programs/zero_/*")
    everything = selected(case=globs)
    for op in ("unfold", "fill_", "permute"):
        expected = [case.id for case in everything if op in case.ops]
        assert expected
        assert [case.id for case in selected(case=globs, ops=(op,))] == expected


def test_only_keeps_one_part():
    assert {case.id.partition("/")[0] for case in selected(ops=("erf", "sqrt"))} == {"rules", "ops"}
    assert {case.id[:6] for case in selected(only=Part.RULES, ops=("sqrt",))} == {"rules/"}


def test_an_id_selects_its_own_case_with_the_same_values():
    for case in selected(case=("ops/setitem.basic/*", "programs/copy_/*"))[::150]:
        (again,) = selected(case=(case.id,))
        assert repr(again) == repr(case)


def test_values_come_from_a_hash_of_the_seed_alone():
    word = int.from_bytes(hashlib.shake_128(b"seed").digest(4), "little")
    assert values.pick("seed", range(1000)) == word % 1000
