"""Compilers, tracers, functionalization and forward mode."""

import runpy
from dataclasses import replace

import pytest
import torch

import gradspec
from gradreport.results import Verdict
from gradspec.backends import start_adapter
from gradspec.cases.modes import in_mode
from gradspec.cases.sizes import Size
from gradspec.cases.suite import Part, Selection
from gradspec.model.facts import Aspect, Fact
from gradspec.model.modes import Mode
from gradspec.model.program import Program
from gradspec.triage.assess import assess
from gradspec.triage.attribution import assess_drawn
from gradspec.triage.examiner import Examiner

pytestmark = pytest.mark.filterwarnings("ignore")

AS_FUNCTIONS = ["compile:eager", "compile:aot_eager", "functionalize", "export", "trace"]


def as_given_to(backend, case):
    if backend != "forward" or not isinstance(case.subject, Program):
        return case
    return replace(case, subject=in_mode(case.subject, Mode.JVP, case.id) or case.subject)


def verdict_of(backend, case):
    adapter, case = start_adapter(backend, "cpu"), as_given_to(backend, case)
    return assess(case, adapter.observe(case.subject), adapter.backend, 1).result.verdict.value


@pytest.mark.parametrize("backend", AS_FUNCTIONS)
@pytest.mark.parametrize(
    "case_id",
    [
        "programs/mul_/row/square,history,write=view,returned=base",
        "ops/mul/t2x3,t2x3/form=augmented,x=strided",
        "ops/exp/t2x3/overwrite=result",  # Refusing and the true gradient are both right.
        "ops/linalg.qr/invertible3x3/overwrite=result",  # `after` writes to what is no output.
        "ops/view/t3x4,(-1)/x=transposed",  # A compiler refuses in words of its own.
        "ops/view_as_complex/t3x2/x=transposed",  # That refusal is no guard on a write.
        "ops/resize_/t1x6,3,2/invalid=other-size-negative",  # It is both invalid and guarded.
        "ops/geqrf/*3x3/plain",  # A compiler misses the derivative already in forward.
    ],
)
def test_what_a_transform_may_do_is_no_failure(cases, backend, case_id):
    assert verdict_of(backend, cases(case_id)[0]) == "pass"


@pytest.mark.parametrize("backend", ["compile:aot_eager", "trace"])
@pytest.mark.parametrize("call", ["gather/*", "setitem.advanced/t3x4,(i2),t2x4"])
def test_an_invalid_call_is_not_dropped_as_dead_code(cases, backend, call):
    (case,) = cases(f"ops/{call}/invalid=index-out-of-range")
    assert verdict_of(backend, case) == "pass"


@pytest.mark.parametrize(
    ("case_id", "verdict"),
    [
        ("ops/kron/t2x2x3,t3/x=channels-last", "known"),
        ("ops/pad.replicate/t2x3,pad=(-1,2),*/values=one-zero,dtype=bool,*", "unsupported"),
    ],
)
def test_fake_tensors_have_other_words_for_what_eager_mode_lacks(cases, case_id, verdict):
    (case,) = cases(case_id)
    assert [verdict_of(each, case) for each in ("torch", "compile:eager")] == [verdict] * 2


@pytest.mark.parametrize(("error", "verdict"), [(0, Verdict.KNOWN), (1e-7, Verdict.FAIL)])
def test_a_known_write_is_known_where_it_cannot_be_isolated(cases, error, verdict):
    (case,) = cases("programs/in-place/lgamma/inplace,strided/2")
    adapter = start_adapter("functionalize", "cpu")
    seen = adapter.observe(case.subject)
    seen.facts[Fact(Aspect.SECOND_GRADIENT, "x0")] *= 1 + error
    examiner = Examiner(adapter.backend, adapter.observe)
    assert assess_drawn(case, seen, examiner, 1).result.verdict is verdict


@pytest.mark.parametrize(
    ("case_id", "message", "verdict"),
    [
        ("conj_physical/t2x3/form=out-tracked,dtype=complex128", None, Verdict.PASS),
        ("conj_physical/t2x3/form=out-tracked,dtype=complex128", "invalid gradient", Verdict.FAIL),
        ("celu/t2x3/form=inplace-on-leaf", "derivative for celu is not implemented", Verdict.FAIL),
    ],
)
def test_a_missing_derivative_is_a_refusal_only_of_out(cases, case_id, message, verdict):
    (case,) = cases(f"ops/{case_id}")
    adapter = start_adapter("compile:aot_eager", "cpu")
    seen = adapter.observe(case.subject)
    seen = replace(seen, raised=replace(seen.raised, message=message or seen.raised.message))
    assert assess(case, seen, adapter.backend, 1).result.verdict is verdict


def test_a_transform_may_do_without_a_guard_of_eager_mode(cases):
    (case,) = cases("ops/tan/t2x3/form=out-tracked")
    assert verdict_of("functionalize", case) == "differs"


@pytest.mark.parametrize("backend", [*AS_FUNCTIONS, "forward"])
def test_an_example_cannot_pass_for_a_transform(cases, backend):
    assert verdict_of(backend, cases("rules/VIEW-4/*")[0]) == "unsupported"


def test_every_case_reaches_the_compiler(shell):
    run = shell.gradspec("run", "-b", "compile:compilers:counting", "--case", "ops/add/*/plain")
    assert run.returncode == 0, run.stdout + run.stderr
    passed = shell.results()["summary"]["pass"]
    assert len((shell.folder / "compiled").read_text()) >= passed > 16


def test_a_disabled_dynamo_passes_nothing(shell):
    run = shell.gradspec("run", "-b", "compile:eager", "-n1", TORCHDYNAMO_DISABLE="1")
    assert run.returncode == 2
    assert "cannot run `x * 2`" in run.stderr


@pytest.mark.slow
def test_a_fault_of_a_registered_compiler_is_its_own(shell):
    backend = ("-b", "compile:sin_is_cos", "--import", "compilers")
    run = shell.gradspec("run", *backend, "-n1", "--case", "ops/sin/t/plain")
    (failure,) = shell.results()["failures"]
    assert (run.returncode, failure["cpu_eager"], failure["reproduces"]) == (1, "passes", True)
    assert "CPU eager passes" in run.stdout
    script = shell.out / failure["reproduction"]
    assert shell.gradspec("check", script).returncode == 0
    script.write_text(script.read_text().replace("'sin_is_cos'", "'eager'"))
    assert shell.python(script).returncode == 0


def test_an_unknown_compiler_is_named(shell):
    run = shell.gradspec("run", "-b", "compile:indutcor", "-n1")
    assert (run.returncode, run.stderr.count("\n")) == (2, 1)
    assert "did you mean inductor" in run.stderr


def test_the_smoke_size_exposes_aot_eager():
    selection = Selection(
        Part.PROGRAMS, case=("programs/t_/*", "programs/mul_/g*"), size=Size.SMOKE
    )
    smoke = [case for batch in selection.batches() for case in selection.cases(batch)]
    failing = [case for case in smoke if verdict_of("compile:aot_eager", case) == "fail"]
    assert {op for case in failing for op in case.ops} >= {"t", "unfold"}


@pytest.mark.slow
def test_inductor_s_scatter_shows_a_later_write_to_its_input():
    def program(x, source):
        result = torch.slice_scatter(x, source, 0, 0, 1)
        x.fill_(7)
        return result

    inputs = torch.tensor([1.0, 2.0, 3.0]), torch.tensor([9.0])
    gradspec.check(program, *inputs, backend="compile:aot_eager", order=0)
    with pytest.raises(gradspec.ConformanceError, match="CPU eager passes"):
        gradspec.check(program, *inputs, backend="compile:inductor", order=0)


@pytest.mark.parametrize(
    "command", [["run", "--case=ops/tanh/*", "--size=smoke"], ["fuzz", "--seconds=1", "--seed=0"]]
)
def test_the_commands_take_forward_as_a_backend(shell, command):
    run = shell.gradspec(*command, "-b", "forward", "-n1")
    assert run.returncode == 0, run.stdout + run.stderr
    passed = [each["id"] for each in shell.results()["cases"] if each["verdict"] == "pass"]
    assert passed and not any("mode=" in each for each in passed)


def test_forward_mode_is_judged_by_its_tangents(cases):
    (case,) = cases("programs/mul_/row/square,history,write=view,returned=base")
    adapter, case = start_adapter("forward", "cpu"), as_given_to("forward", case)
    observation = adapter.observe(case.subject)
    assert assess(case, observation, adapter.backend, 1).result.verdict is Verdict.PASS
    observation.facts[Fact(Aspect.TANGENT, "base")] *= 1 + 1e-9
    assert assess(case, observation, adapter.backend, 1).result.verdict is Verdict.FAIL


@pytest.mark.parametrize("glob", ["ops/exp/t2x3/tracked=none", "programs/mul_-no_grad/row/*"])
def test_forward_mode_passes_nothing_whose_tangent_is_unknown(cases, glob):
    assert {verdict_of("forward", case) for case in cases(glob)} == {"unsupported"}


@pytest.mark.parametrize(
    ("backend", "aspect"),
    [*((each, Aspect.GRADIENT) for each in AS_FUNCTIONS), ("forward", Aspect.TANGENT)],
)
def test_a_reproduction_passes_where_the_transform_is_right(cases, tmp_path, backend, aspect):
    (case,) = cases("programs/mul_/row/square,history,write=view,returned=base")
    adapter, case = start_adapter(backend, "cpu"), as_given_to(backend, case)
    observation = adapter.observe(case.subject)
    observation.facts[next(fact for fact in observation.facts if fact.aspect is aspect)] += 1
    script, path = assess(case, observation, adapter.backend, 1).evidence.script, tmp_path / "a.py"
    path.write_text(script)
    runpy.run_path(path, run_name="__main__")
    path.write_text(script.replace(".mul_(", ".add_("))
    with pytest.raises(AssertionError):
        runpy.run_path(path, run_name="__main__")


@pytest.mark.parametrize(
    ("case_id", "verdict"),
    [
        ("ops/mean/t0x3/plain", "pass"),
        ("ops/elu/t2x3,alpha=-0.5/form=flag", "pass"),
        ("ops/embedding/i2x2,t1x1,padding_idx=0/plain", "pass"),
    ],
)
def test_forward_mode_need_not_copy_backward(cases, case_id, verdict):
    assert verdict_of("forward", *cases(case_id)) == verdict


@pytest.mark.parametrize("backend", [*AS_FUNCTIONS, "forward"])
def test_check_blames_no_fault_that_the_user_s_code_does_not_meet(backend):
    def program(x):
        base = x.clone()
        base[0].mul_(2)
        return base.contiguous() * (x > 0)

    gradspec.check(program, torch.ones(2, 2, requires_grad=True), backend=backend, strict=True)
