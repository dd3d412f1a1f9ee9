"""The real frameworks, in an environment without PyTorch: `tox -e frameworks`."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache

import pytest
from alone import after_importing
from findings import cases_by_backend, entries

from gradreport.results import Verdict
from gradspec.backends.adapters.adapter import Translating
from gradspec.backends.adapters.frameworks import mlx
from gradspec.backends.process import BackendProcess
from gradspec.cases.suite import Part, Selection
from gradspec.model.facts import Aspect
from gradspec.model.modes import Mode
from gradspec.triage.assess import assess

# A glob, the exit status, and what the first failure then is.
HEADLINES = {
    "jax": ("ops/abs/t2x3/values=zeros", 0, ("differs", "0", "1")),
    "mlx": ("ops/pow/t2x3,0/values=zeros", 1, ("fail", "0", "nan")),
    "tinygrad": ("ops/asin/t/values=halves", 1, ("fail", "1", "0")),
    "paddle": (
        "programs/mul_-number/row/square,history,write=view,returned=base",
        1,
        ("fail", "[1, 2]", "[1, 1]"),
    ),
}
# What is imported before the scripts are forked. tinygrad reads its device as it is imported.
MODULES = {"jax": "jax", "mlx": "mlx.nn", "tinygrad": "numpy", "paddle": "paddle"}
LISTED = cases_by_backend(entries(*HEADLINES))


@pytest.fixture(scope="module")
def alone():
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        for name in ("CACHELEVEL", "PARALLEL"):  # No cache on disk and no pool, for tinygrad.
            patch.setenv(name, "0")
        yield cache(lambda name: stack.enter_context(after_importing(MODULES[name])))


@pytest.fixture(scope="module")
def assessed():
    with ExitStack() as stack:
        start = cache(
            lambda name: stack.enter_context(closing(BackendProcess(name, "cpu", [], 120)))
        )
        yield lambda name, case: assess(
            case, start(name).observe_one(case.subject), start(name).backend, 120
        )


@pytest.mark.parametrize("name", HEADLINES)
def test_at_least_175_operators_conform_in_their_plainest_case(assessed, name):
    selection = Selection(only=Part.OPS)
    results = [assessed(name, next(selection.cases(batch))).result for batch in selection.batches()]
    assert sum(each.verdict is Verdict.PASS for each in results) >= 175
    assert [each for each in results if each.verdict is Verdict.ERROR] == []


@pytest.mark.parametrize("name", HEADLINES)
@pytest.mark.parametrize(
    "op",
    [
        "einsum",
        "meshgrid",
        "pad",
        "pad.reflect",
        "logsumexp",
        "cumprod",
        "var",
        "mish",
        "scatter_reduce",
    ],
)
def test_an_operator_that_models_use_conforms(assessed, name, op):
    selection = Selection(ops=(op,), own=True)
    case = next(case for batch in selection.batches() for case in selection.cases(batch))
    assert assessed(name, case).result.verdict is Verdict.PASS, case.id


@pytest.mark.parametrize("name", [*HEADLINES, "jax:jit"])
def test_a_mode_runs_wherever_the_framework_has_it(assessed, name):
    selection = Selection(case=("ops/tanh/t2x3/plain",), mode=tuple(Mode))
    cases = [case for batch in selection.batches() for case in selection.cases(batch)]
    verdicts = {case.subject.way.mode: assessed(name, case).result.verdict for case in cases}
    has_all = name.startswith(("jax", "mlx"))
    had = set(Mode) if has_all else {Mode.VJP, Mode.THIRD, Mode.PARTIAL, Mode.SECOND_CALL}
    assert verdicts == {e: Verdict.PASS if e in had else Verdict.UNSUPPORTED for e in Mode}


def cases_of(*globs, **filters):
    selection = Selection(case=globs, **filters)
    return [case for batch in selection.batches() for case in selection.cases(batch)]


@pytest.mark.parametrize(
    ("name", "case_id", "verdict"),
    [
        ("mlx", "ops/gather/t3x4,-1,i3x3/invalid=near-index-below-range", "differs"),
        ("mlx", "ops/scatter_add/t3x4,-1,i3x3,t3x3/invalid=near-x-dim0-shorter", "unsupported"),
        ("mlx", "ops/scatter_add/t3x4,-1,i3x3,t3x3/invalid=x-rank-6", "unsupported"),
        ("mlx", "ops/triplet_margin_loss/*,p=0,margin=1.0/options=reordered", "unsupported"),
        ("paddle", "ops/cosine_embedding_loss/t4x3,t4x3,signs4/plain", "differs"),
        ("paddle", "ops/renorm/t2x3,p=2,dim=0,maxnorm=2.25/invalid=other-p-zero", "differs"),
        ("paddle", "ops/frexp/t131/values=nan", "differs"),
        ("paddle", "ops/frexp/t2x3/values=minus-zero", "differs"),
        ("paddle", "ops/rad2deg/t2x3x1x2/dtype=bool", "unsupported"),
        ("paddle", "ops/masked_scatter/t,bool,t/invalid=0d-y-dtype", "unsupported"),
        (
            "paddle",
            "ops/scaled_dot_product_attention/t1x2x2x4,*=bool2x3/indices=all-false",
            "unsupported",
        ),
        ("jax", "ops/take/t3x4,i2x2/invalid=near-index-below-range", "differs"),
        ("jax", "ops/put/t3x4,i2x2,t2x2/invalid=near-index-below-range", "differs"),
        ("jax", "ops/take_along_dim/t3x4,i3x2,1/invalid=index-out-of-range", "differs"),
        ("tinygrad", "ops/take/t3x4,i2x2/invalid=index-out-of-range", "differs"),
        ("tinygrad", "ops/take_along_dim/t3x4,i3x2,1/invalid=index-out-of-range", "differs"),
        ("tinygrad", "ops/floor_divide/t199,t199/values=special,dtype=float32", "differs"),
        ("tinygrad", "ops/binary_cross_entropy/*,t199,r*/values=extreme,dtype=float32", "differs"),
        ("tinygrad", "ops/conv_transpose3d/t2x3x3x4,*,t3,stride=(1,1,2)/plain", "unsupported"),
        ("jax", "ops/digamma/t199/values=special,dtype=float32", "differs"),
        ("jax", "ops/relu/t199/values=subnormal,dtype=float32", "differs"),
        ("jax", "ops/conv_transpose1d/t2x2x4,t2x3x2,t3/invalid=near-y-leading-1", "unsupported"),
    ],
)
def test_a_valid_choice_is_no_failure(assessed, name, case_id, verdict):
    (case,) = cases_of(case_id)
    assert assessed(name, case).result.verdict is Verdict(verdict)


@pytest.mark.parametrize(
    ("case_id", "aspect"),
    [
        ("ops/floor_divide/t199,t199/values=special,dtype=float32", Aspect.VALUE),
        ("ops/binary_cross_entropy/*,t199,r*/values=extreme,dtype=float32", Aspect.GRADIENT),
    ],
)
def test_half_of_what_tinygrad_declares_still_fails(case_id, aspect):
    (case,) = cases_of(case_id)
    with closing(BackendProcess("tinygrad", "cpu", [], 120)) as process:
        seen = process.observe_one(case.subject)
        facts = {fact: e / 2 if fact.aspect is aspect else e for fact, e in seen.facts.items()}
        found = assess(case, replace(seen, facts=facts), process.backend, 120).result
    assert found.verdict is Verdict.FAIL


@pytest.mark.parametrize("name", ["jax", "jax:jit", "mlx"])
def test_the_declared_convention_holds_in_every_mode(assessed, name):
    cases = cases_of("ops/sin/t2x3/dtype=complex64", mode=tuple(Mode))
    verdicts = {case.subject.way.mode: assessed(name, case).result.verdict for case in cases}
    assert verdicts == dict.fromkeys(Mode, Verdict.PASS)


def test_the_other_convention_fails_every_mode_that_has_a_gradient():
    adapter = Translating("mlx", "cpu", replace(mlx.ADAPTER, complex_gradients="conjugate"))
    for case in cases_of("ops/sin/t2x3/dtype=complex64", mode=tuple(Mode)):
        found = assess(case, adapter.observe(case.subject), adapter.backend, 120).result
        has_only_tangents = case.subject.way.mode.value in ("jvp", "jvp-jvp")
        assert found.verdict is (Verdict.PASS if has_only_tangents else Verdict.FAIL), case.id


@pytest.mark.parametrize("name", ["jax", "mlx", "paddle"])
def test_complex_numbers_and_real_transforms_conform(assessed, name):
    cases = cases_of(
        "ops/vdot/t3,t3/dtype=complex64",
        "ops/sinh/t2x3/x=conjugated,dtype=complex64",
        "ops/fft.rfft/t3x4/dtype=float32",
        "ops/fft.irfft2/t3x4/dtype=complex64",
    )
    assert [assessed(name, case).result.verdict for case in cases] == [Verdict.PASS] * 4


def test_without_complex_numbers_their_cases_are_unsupported(assessed):
    ops = ("mul", "to", "real", "polar", "fft.rfft", "linalg.eig")
    globs = ("*dtype=complex[16]*", "*j)*", "ops/polar/*", "ops/fft.*", "*/tracked3x3/*")
    cases = cases_of(*globs, ops=ops, own=True)
    assert {assessed("tinygrad", case).result.verdict for case in cases} == {Verdict.UNSUPPORTED}


@pytest.mark.parametrize(("edition", "status"), [("", 0), ("edition 2", 0), ("edition 3", 1)])
def test_a_gate_from_before_complex_numbers_stays_green(tmp_path, edition, status):
    (expectations := tmp_path / "expectations.txt").write_text(edition)
    globs = ["ops/neg/t2x3/plain", "ops/neg/*complex*", "ops/fft.rfft/t3x4/*"]
    command = [sys.executable, "-m", "gradspec", "run", "-b", "tinygrad", "-n1", "--out", tmp_path]
    run = subprocess.run(
        [*command, "--expect", expectations, *(f"--case={each}" for each in globs)],
        capture_output=True,
        text=True,
        env=os.environ | {"GRADSPEC_CACHE": "off"},
    )
    assert run.returncode == status, run.stdout + run.stderr
    verdicts = [
        each["verdict"] for each in json.loads((tmp_path / "results.json").read_text())["cases"]
    ]
    assert set(verdicts) == {"pass", "unsupported"} and verdicts.count("pass") == 1


@pytest.mark.parametrize(
    ("name", "entry"), [(name, each) for name in HEADLINES for each in entries(name)], ids=str
)
def test_a_finding_s_script_fails_as_stated_or_passes_without_its_gpu(alone, name, entry):
    failure = alone(name)(entry.script)
    assert not failure if "Not run" in entry.facts else entry.is_shown_by(failure), failure


@pytest.mark.parametrize(
    ("name", "case_id"), [(name, each) for name in HEADLINES for each in LISTED[name][::4]]
)
def test_the_suite_finds_a_sample_and_writes_scripts_that_fail(assessed, alone, name, case_id):
    selection = Selection(case=(case_id,))
    (case,) = [case for batch in selection.batches() for case in selection.cases(batch)]
    assessment = assessed(name, case)
    assert assessment.result.verdict in (Verdict.FAIL, Verdict.CRASH)
    script = assessment.evidence.script
    assert not re.search("^(import|from) (torch|gradspec|refgrad)", script, re.MULTILINE)
    failure = alone(name)(script)
    assert failure and not failure.startswith(("NameError", "SyntaxError"))
    if assessment.evidence.finding.mismatch:
        assert failure.startswith("AssertionError")


@pytest.mark.parametrize("name", HEADLINES)
def test_the_command_shows_what_the_framework_is_known_for(tmp_path, name):
    glob, status, shown = HEADLINES[name]
    command = [sys.executable, "-m", "gradspec", "run", "-b", name, "--case", glob]
    run = subprocess.run(
        [*command, "--out", tmp_path],
        capture_output=True,
        text=True,
        env=os.environ | {"GRADSPEC_CACHE": "off"},
    )
    assert run.returncode == status, run.stdout + run.stderr
    failure = json.loads((tmp_path / "results.json").read_text())["failures"][0]
    assert (failure["verdict"], failure["expected"], failure["actual"]) == shown
