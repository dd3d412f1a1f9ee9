from collections import Counter

from gradreport.editions import edition_of
from gradspec.cases.builder import Builder
from gradspec.cases.operators.recipe import write_forms
from gradspec.oracle.audit import auditing
from refgrad.registry import OPERATORS


def targets_of(program):
    """Each write, with its target as it was just before."""
    builder = Builder.at_start_of(program)
    with auditing(builder.audit):
        for step in program.body:
            if step.targets:
                yield step, builder[step.targets[0]]
            builder.do(step)


def test_every_in_place_form_meets_every_kind_of_target(cases):
    seen = set()
    for case in cases("programs/in-place/*/[01]"):
        step, target = next(targets_of(case.subject))
        site = "plain" if not target.origin else "strided" if target.requires_grad else "constant"
        seen.add((step.op, step.form, site))
    counts = Counter(op for op, _, _ in seen)
    wanted = {name: 3 * len(write_forms(each)) for name, each in OPERATORS.items()}
    # A view cannot be detached in place, nor a tensor with a history resized.
    # Integers take no gradient, and so are in no program.
    wanted = {name: count for name, count in wanted.items() if not name.startswith("bitwise")}
    del wanted["conj_physical"]  # These programs are real.
    assert counts == Counter(wanted | {"detach": 1, "resize_": 2})


def test_every_view_operator_is_in_a_deep_chain(cases):
    used = {op for case in cases("programs/deep-chain/*/?") for op in case.ops}
    views = {name for name, each in OPERATORS.items() if each.family == "view"}
    # The others only call those of the first edition.
    assert used >= {name for name in views if edition_of(f"ops/{name}/") == 1}


def test_one_base_takes_three_or_more_writes(cases):
    for case in cases("programs/many-writes/?"):
        writes = Counter(target.storage for _, target in targets_of(case.subject))
        assert max(writes.values()) >= 3


def test_inputs_and_results_are_written(cases):
    for case in cases("programs/written-input/?"):
        _, target = next(targets_of(case.subject))
        assert (target.origin.base if target.origin else target).is_leaf
    assert all(case.subject.after for case in cases("programs/written-afterwards/?"))
