"""`--mode`: what it selects, what it catches, and what a backend may lack."""

import runpy
from dataclasses import replace

import numpy as np
import pytest
import torch
from known_cases import CASE_IDS, cases_showing

import gradspec
from gradreport.results import Verdict
from gradspec.backends import start_adapter
from gradspec.cases.case import Built, Filter
from gradspec.cases.search.drawing import Support
from gradspec.cases.search.strategy import round_of
from gradspec.cases.suite import Selection
from gradspec.model.extensions import CODE
from gradspec.model.facts import Aspect, Fact
from gradspec.model.modes import Mode
from gradspec.model.vectors import Batch
from gradspec.oracle.answers import Oracle
from gradspec.oracle.finite_differences import Confirmation, confirm
from gradspec.triage.assess import assess
from gradspec.triage.known import KNOWN_FAILURES
from refgrad.ops import transcendental

pytestmark = pytest.mark.filterwarnings("ignore")

WRITE = "programs/mul_/row/square,history,write=view,saved-after=base"
JUDGES = [
    ("jvp", Aspect.TANGENT),
    ("jvp-jvp", Aspect.SECOND_TANGENT),
    ("jvp-vjp", Aspect.GRADIENT_TANGENT),
    ("third", Aspect.THIRD_GRADIENT),
    ("vmap", Aspect.BATCHED_GRADIENT),
    ("vmap", Aspect.SAMPLE_GRADIENT),
    ("checkpoint", Aspect.GRADIENT),
    ("partial", Aspect.ACCUMULATED_GRADIENT),
    ("partial", Aspect.PARTIAL_GRADIENT),
    ("second-call", Aspect.GRADIENT),
]
OTHER_MODES = [each.value for each in Mode if each is not Mode.VJP]


def result_of(backend, case):
    adapter = start_adapter(backend, "cpu")
    outcome = adapter.lack(case.subject) or adapter.observe(case.subject)
    return assess(case, outcome, adapter.backend, 1).result


def ids(**filters):
    selection = Selection(**filters)
    return [case.id for batch in selection.batches() for case in selection.cases(batch)]


def test_a_mode_adds_cases_under_ids_of_their_own():
    plain = "ops/tanh/t2x3/plain"
    assert ids(case=(plain,)) == [plain]
    assert ids(case=(plain,), mode=tuple(Mode)) == [
        plain,
        *(f"{plain}/mode={each}" for each in OTHER_MODES),
    ]
    assert ids(case=(f"{plain}/mode=vmap",)) == [f"{plain}/mode=vmap"]


@pytest.mark.parametrize(
    "case_id",
    [
        "ops/exp/t2x3/tracked=none/mode=jvp",
        "programs/mul_-no_grad/row/*/mode=jvp",
        "ops/embedding/i2x2,t1x1,padding_idx=0/plain/mode=jvp-vjp",
    ],
)
def test_a_mode_without_a_meaning_gives_no_case(case_id):
    assert ids(case=(case_id.partition("/mode=")[0],))
    assert ids(case=(case_id,)) == []


@pytest.mark.parametrize("command", [["run"], ["fuzz"], ["check", "model.py"]])
def test_an_unknown_mode_is_named(shell, command):
    (shell.folder / "model.py").write_text("def inputs(device): ...\ndef program(): ...\n")
    run = shell.gradspec(*command, "--mode", "jvp,vamp")
    assert (run.returncode, run.stderr.count("\n")) == (2, 1)
    assert "unknown mode 'vamp'" in run.stderr and "vmap" in run.stderr


@pytest.mark.parametrize(("mode", "aspect"), JUDGES)
def test_a_wrong_fact_fails_and_its_script_follows_the_program(cases, tmp_path, mode, aspect):
    (case,) = cases(f"{WRITE}/mode={mode}")
    adapter = start_adapter("torch", "cpu")
    seen = adapter.observe(case.subject)
    assert assess(case, seen, adapter.backend, 1).result.verdict is Verdict.PASS
    fact = next(f for f, values in seen.facts.items() if f.aspect is aspect and values.any())
    seen.facts[fact] = seen.facts[fact] * (1 + 1e-8)
    assessed, path = assess(case, seen, adapter.backend, 1), tmp_path / "script.py"
    assert assessed.result.verdict is Verdict.FAIL
    path.write_text(assessed.evidence.script)
    runpy.run_path(path, run_name="__main__")
    path.write_text(assessed.evidence.script.replace(".sin()", ".cos()"))
    with pytest.raises(AssertionError):
        runpy.run_path(path, run_name="__main__")


@pytest.mark.parametrize("mode", OTHER_MODES)
def test_finite_differences_reject_a_wrong_reference(cases, monkeypatch, mode):
    (case,) = cases(f"ops/tanh/t2x3/plain/mode={mode}")
    assert confirm(Oracle(case.subject)) == (Confirmation.CONFIRMED, None)
    wrong = lambda grad, ctx: grad * (1 - ctx.result * ctx.result) * 1.01  # noqa: E731
    monkeypatch.setitem(transcendental.tanh.derivatives, "input", wrong)
    assert confirm(Oracle(case.subject))[0] is Confirmation.CONTRADICTED


@pytest.mark.parametrize(
    "name", [each.name for each in KNOWN_FAILURES if each.modes and each.name in CASE_IDS]
)
def test_finite_differences_side_with_the_reference_against_a_known_failure(name):
    for case in cases_showing(name):
        outcome, _ = confirm(Oracle(case.subject))
        is_smooth = not (Oracle(case.subject).answer.has_kink or case.subject.is_random)
        assert outcome is not Confirmation.CONTRADICTED
        assert outcome is Confirmation.CONFIRMED or not is_smooth, (case.id, outcome)


def test_a_dropped_tangent_fails_and_a_refused_one_is_unsupported(cases, monkeypatch):
    (case,) = cases("ops/tanh/t2x3/plain/mode=jvp")
    unpack = torch.autograd.forward_ad.unpack_dual
    dropping = lambda y: unpack(y)._replace(tangent=None)  # noqa: E731
    monkeypatch.setattr(torch.autograd.forward_ad, "unpack_dual", dropping)
    assert result_of("torch", case).verdict is Verdict.FAIL
    monkeypatch.undo()
    (refused,) = cases("ops/multi_margin_loss/t4x3,i4/plain/mode=jvp")
    assert result_of("torch", refused).verdict is Verdict.UNSUPPORTED


def test_a_library_without_vmap_is_told_so(cases, monkeypatch):
    monkeypatch.delattr(torch.func, "vmap")
    result = result_of("torch", *cases("ops/tanh/t2x3/plain/mode=vmap"))
    assert (result.verdict, result.message) == (Verdict.UNSUPPORTED, "there is no torch.func.vmap")


def test_zeros_in_place_of_none_fail(cases):
    adapter = start_adapter("torch", "cpu")
    case = next(e for e in cases("ops/tanh/*/mode=partial") if "bystander" in e.subject.inputs)
    seen, fact = adapter.observe(case.subject), Fact(Aspect.UNREACHED, "bystander")
    assert seen.facts[fact] is True
    wrong = replace(seen, facts=seen.facts | {fact: False})
    assert assess(case, wrong, adapter.backend, 1).result.rule == "MODE-6"


def test_the_batch_lies_in_every_dimension(cases):
    chosen = cases("ops/mul/t2x3,t2x3/*/mode=vmap")
    assert {Batch(each.subject).dims.get("x") for each in chosen} == {None, 0, 1, 2}


def test_an_earlier_call_differs_in_every_way(cases):
    chosen = cases("ops/mul/t2x3,t2x3/*/mode=second-call")
    kinds = {each.subject.way.variant.partition(" ")[0] for each in chosen}
    assert kinds == {"sizes", "dynamic", "strides", "aliasing", "requires_grad", "no_grad"}


def test_the_suite_finds_that_a_compiled_output_does_not_lead_to_another(cases):
    (case,) = cases("ops/prelu/t1,t1/cotangent=strided/mode=partial")
    assert result_of("compile:eager", case).verdict is Verdict.PASS
    assert result_of("compile:aot_eager", case).rule == "MODE-5"


@pytest.mark.parametrize("mode", OTHER_MODES)
def test_a_mode_goes_through_a_compiler(cases, mode):
    (case,) = cases(f"ops/tanh/t2x3/plain/mode={mode}")
    assert result_of("compile:eager", case).verdict is Verdict.PASS


def test_the_search_draws_hooks_and_custom_functions():
    rounds = (round_of(0, n, (), ("float64",), Support(extensions=True)) for n in range(4))
    programs = [each.build().subject for batch in rounds for each in batch.candidates(Filter())]
    assert {step.op for each in programs for step in each.steps} >= CODE.keys()


def normalised(x):
    return torch.nn.functional.layer_norm(x.sin(), (3,))


def test_check_says_which_modes_it_judged():
    x = torch.tensor(np.linspace(0.1, 1.2, 6).reshape(2, 3), requires_grad=True)
    coverage = gradspec.check(lambda x: (x.sin() @ x.t()).tanh(), x, mode="all")
    assert coverage.modes == tuple(each.value for each in Mode)


@pytest.mark.parametrize("mode", ["third", "jvp-jvp"])
def test_check_finds_the_fault_of_a_mode_only_in_that_mode(mode):
    x = torch.tensor([0.1, 0.5, 1.4], dtype=torch.float64, requires_grad=True)
    gradspec.check(normalised, x, mode="vjp,jvp,vmap")
    with pytest.raises(gradspec.ConformanceError, match=f"layer_norm.*in mode {mode}"):
        gradspec.check(normalised, x, mode=mode)


class HalvesItsTangent(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        return grad * 2

    @staticmethod
    def jvp(ctx, tangent):
        return tangent


def test_check_takes_a_black_box_into_the_mode():
    x = torch.tensor([0.1, 0.5], requires_grad=True)
    gradspec.check(lambda x: HalvesItsTangent.apply(x.sin()).cos(), x)
    with pytest.raises(gradspec.ConformanceError, match=r"HalvesItsTangent.*tangent"):
        gradspec.check(lambda x: HalvesItsTangent.apply(x.sin()).cos(), x, mode="jvp")


def test_a_compiled_jvp_that_leaves_its_level_harms_no_later_case(cases):
    nested, plain = (cases(f"ops/div/t1,t1/x=strided/mode={e}")[0] for e in ("jvp-jvp", "jvp"))
    result_of("compile:aot_eager", nested)
    assert result_of("torch", plain).verdict is Verdict.PASS


@pytest.mark.parametrize("mode", [each for each in Mode if each is not Mode.VJP])
@pytest.mark.parametrize(
    "glob", ["ops/clamp/t2x3,t2x3,t2x3/values=halves*", "ops/embedding/*/plain"]
)
def test_going_on_from_the_builders_run_gives_the_case_of_a_fresh_one(glob, mode):
    selection = Selection(case=(glob,), mode=(mode,))
    (batch,) = selection.batches()

    def afresh(candidate):
        return candidate._replace(build=lambda: (e := candidate.build()) and Built(e.subject))

    both = [selection.cases(batch, adapt=each, with_answers=True) for each in (None, afresh)]
    for continued, fresh in zip(*both, strict=True):
        assert continued.subject.way == fresh.subject.way
        np.testing.assert_equal(continued.answer.facts, fresh.answer.facts)


def test_a_tangent_outlasts_a_later_write_to_an_input_but_not_to_its_result():
    selection = Selection(case=("ops/mul/t2x3,t2x3/overwrite=*",), mode=(Mode.JVP,))
    ids = {case.id for batch in selection.batches() for case in selection.cases(batch)}
    assert "ops/mul/t2x3,t2x3/overwrite=x/mode=jvp" in ids
    assert "ops/mul/t2x3,t2x3/overwrite=result/mode=jvp" not in ids
