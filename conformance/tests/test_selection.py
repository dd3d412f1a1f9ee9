import hashlib

from pins import digest

from gradspec import spec
from gradspec.cases.sizes import Size
from gradspec.cases.suite import Part, Selection
from gradspec.model.example import Level
from gradspec.model.hashing import pick
from gradspec.model.modes import Mode
from refgrad.registry import OPERATORS


def selected(**filters):
    selection = Selection(**filters)
    return [case for batch in selection.batches() for case in selection.cases(batch)]


def test_ops_keeps_exactly_the_cases_that_use_the_operator():
    globs = ("rules/*", "ops/abs/*", "ops/unfold/*", "ops/mode/*/values=ties", "programs/zero_/*")
    globs += ("programs/in-place/exp/*", "programs/many-writes/?")
    everything = selected(case=globs)
    for op in ("unfold", "fill_", "permute", "gather"):
        expected = [case.id for case in everything if op in case.ops]
        assert expected
        assert [case.id for case in selected(case=globs, ops=(op,))] == expected


def test_only_keeps_one_part():
    parts = {case.id.partition("/")[0] for case in selected(ops=("erf", "sqrt"))}
    assert parts == {"rules", "ops", "programs"}
    assert {case.id[:6] for case in selected(only=Part.RULES, ops=("sqrt",))} == {"rules/"}


def test_an_id_selects_its_own_case_with_the_same_values():
    for case in selected(case=("ops/setitem.basic/*", "programs/copy_/*"))[::150]:
        (again,) = selected(case=(case.id,))
        assert digest(again.subject) == digest(case.subject)


def test_values_come_from_a_hash_of_the_seed_alone():
    word = int.from_bytes(hashlib.shake_128(b"seed").digest(4), "little")
    assert pick("seed", range(1000)) == word % 1000


def test_the_smoke_size_is_a_subset_that_touches_every_operator_and_rule():
    smoke = selected(size=Size.SMOKE)
    assert 1500 < len(smoke) < 2000
    touched = {case.id.split("/")[1] for case in smoke}
    assert touched >= OPERATORS.keys()
    examples = {rule.id: rule.examples for rule in spec.rules().values()}
    levels = {
        rule: {e.level for e in each if e.mode is Mode.VJP} for rule, each in examples.items()
    }
    assert touched >= {rule for rule in levels if levels[rule] - {Level.UNDEFINED}}
    of_abs = {case.id for case in smoke if case.id.startswith("ops/abs/")}
    assert of_abs == {case.id for case in selected(size=Size.SMOKE, case=("ops/abs/*",))}
    assert of_abs < {case.id for case in selected(case=("ops/abs/*",))}


def dtypes_of(**filters):
    cases = selected(**{"case": ("ops/mul/*",)} | filters)
    return {str(each.dtype) for case in cases for each in case.subject.buffers.values()}


def test_half_precision_runs_only_if_it_is_named():
    assert dtypes_of() == {"float64", "float32", "int64", "bool", "complex64", "complex128"}
    assert dtypes_of(dtype=("float32",)) == {"float32"}
    assert dtypes_of(dtype=("float16", "bfloat16")) == {"float16", "bfloat16"}
    assert dtypes_of(case=("ops/mul/t2x3,t2x3/dtype=bfloat16",)) == {"bfloat16"}
