"""Made-up runs with known faults: each fault is one group, and no group has two."""

import itertools

import pytest

from gradreport.grouping import Key, cause_of, grouped
from gradreport.results import CaseResult, Symptom, Verdict

OPERATORS = [f"op{n}" for n in range(20)] + ["clone", "mul"]
WRITES, VIEWS = OPERATORS[:8], [f"view{n}" for n in range(12)]
# An id, the operator that it is about, and all that it uses.
CASES = [
    *(
        (f"ops/{op}/{n}", op, {op, *["clone"] * (n % 3 == 0), *["mul"] * (op == "op9")})
        for op, n in itertools.product(OPERATORS, range(30))
    ),
    *(
        (f"programs/{write}/{view}/{n}", write, {"clone", write, view, *["mul"] * (n % 2)})
        for write, view, n in itertools.product(WRITES, VIEWS, range(4))
    ),
    *((f"rules/R-{n}/title", "", {"mul", f"op{n}"}) for n in range(12)),
]


def groups(*faults):
    """A fault gives the kind and detail of its symptom in a case, or nothing."""
    results, symptoms, truth = [], {}, {}
    for name, own, ops in CASES:
        met = [(at, found) for at, fault in enumerate(faults) if (found := fault(name, ops))]
        results.append(CaseResult(name, Verdict.FAIL if met else Verdict.PASS, sorted(ops), None))
        if met:
            what = ("", name.split("/")[1]) if name.startswith("rules/") else met[0][1]
            symptoms[name], truth[name] = Symptom(*what, sorted(ops), own), {e[0] for e in met}
    found = grouped(results, symptoms)
    assert all(set.intersection(*map(truth.get, names)) for names in found.values())
    return sorted(cause_of(key, [symptoms[e] for e in found[key]], key.operator) for key in found)


def rare(op, kind="value"):
    return lambda name, ops: name == f"ops/{op}/3" and (kind, "")


def everywhere(op):
    kinds = ["value", "gradient", "unexpected error"]
    return lambda name, ops: op in ops and (kinds[len(name) % 3], "")


def write_under_a_view(name, ops):
    return name.startswith("programs/op1/") and name.endswith("0") and ("unexpected error", name)


def view_under_a_write(name, ops):
    return "view3" in ops and (["memory", "gradient"][int(name[-1]) % 2], "")


def in_an_invariant_too(name, ops):
    return name.startswith("ops/op9/") and name.endswith(("1", "2")) and ("value", "")


def any_program(name, ops):
    return name.startswith("programs/") and name.endswith(("0", "1")) and ("gradient", "")


@pytest.mark.parametrize(
    ("faults", "causes"),
    [
        ([everywhere("clone")], ["clone"]),
        ([lambda _, ops: "op2" in ops and ("gradient", "")], ["op2"]),
        ([write_under_a_view], ["op1"]),
        ([view_under_a_write], ["view3"]),
        ([write_under_a_view, view_under_a_write], ["op1", "view3"]),
        ([rare("mul"), in_an_invariant_too], ["mul", "op9"]),
        ([rare(each) for each in ("clone", "op3", "op4", "op5")], ["clone", "op3", "op4", "op5"]),
        ([rare("op3"), lambda name, _: name == "ops/op3/4" and ("dtype", "")], ["op3", "op3"]),
        ([rare("mul"), lambda name, _: name == "rules/R-1/title"], ["example", "mul"]),
        ([any_program, rare("op1", "gradient")], ["clone", "op1"]),
    ],
)
def test_each_fault_is_one_group(faults, causes):
    assert groups(*faults) == causes


def test_an_operator_that_only_goes_along_with_a_broken_one_is_not_blamed():
    cases = [
        CaseResult(f"programs/w/{n}", Verdict.FAIL if n > 8 else Verdict.PASS, ops, None)
        for n in range(400)
        for ops in [["view", f"write{n % 5}", *["mul"] * (n > 200)]]
    ]
    symptoms = {each.id: Symptom("value", "", each.ops, each.ops[1]) for each in cases[9:]}
    assert [key.operator for key in grouped(cases, symptoms)] == ["view"]


@pytest.mark.parametrize(("owners", "causes"), [(2, {"op0", "op1"}), (8, {"stack"})])
def test_a_rare_crash_of_a_helper_is_one_group(owners, causes):
    crashing = {f"ops/op{n}/0" for n in range(owners)} | {"ops/op19/0", "ops/op19/1"}
    cases = [
        CaseResult(name, Verdict.CRASH if name in crashing else Verdict.PASS, ops, None)
        for op, n in itertools.product(OPERATORS, range(100))
        for name in [f"ops/{op}/{n}"]
        for ops in [[op, *["detach"] * (n % 2 == 0), *["stack"] * (n % 10 == 0)]]
    ]
    symptoms = {e.id: Symptom("crash", "", e.ops, e.ops[0]) for e in cases if e.id in crashing}
    found = {key.operator: names for key, names in grouped(cases, symptoms).items()}
    assert found.pop("op19") == ["ops/op19/0", "ops/op19/1"]  # It crashes alone too.
    assert found.keys() == causes


def test_a_fault_of_all_writes_is_not_named_after_the_one_in_its_script():
    key = Key(Verdict.FAIL, "clone", "wrong result")
    exp, sin = (Symptom("gradient", "", ["clone", each]) for each in ("exp", "sin"))
    assert (cause_of(key, [exp], "exp"), cause_of(key, [exp, sin], "exp")) == ("exp", "any write")
