"""A tensor subclass or a context as the backend."""

import importlib
import sys

import numpy as np
import pytest
from pins import pinned
from scripts import error_of, judged

from gradreport.results import Verdict
from gradspec.backends import start_adapter
from gradspec.cases.case import Case
from gradspec.eager.rewriting import for_subclass
from gradspec.model.errors import UsageError
from gradspec.model.example import Example, Level
from gradspec.model.facts import Aspect
from gradspec.model.program import Form, Program, Ref, Step

pytestmark = pytest.mark.filterwarnings("ignore")
paired = importlib.import_module("paired")
SUBCLASS, MODE = "subclass:paired", "context:paired:Mode"
SIN, T, POW = "ops/sin/t2x3/plain", "ops/t/t3x4/plain", "ops/pow/t2x3,t2x3/form=operator"


def example(code):
    return Case("rules/OP-1/title", "", [], Example("OP-1", Level.MUST, "title", code))


@pytest.mark.parametrize(
    ("backend", "fault", "glob", "words"),
    [
        (SUBCLASS, "wrong_sin", SIN, "the value of result"),
        (SUBCLASS, "wrong_backward", "ops/tanh/t2x3/cotangent=expanded", "the gradient of x"),
        (SUBCLASS, "wrong_neg", SIN, "the second gradient of x"),
        (SUBCLASS, "second_is_wrong", SIN, "the value of result"),
        (SUBCLASS, "copying_view", T, "not share memory"),
        (SUBCLASS, "second_is_copied", T, "reading where the memory of result is"),
        (SUBCLASS, "aliasing_clone", "ops/clone/t2x3x4/plain", "shares memory"),
        (SUBCLASS, "slip", SIN, "raises"),
        (SUBCLASS, "slip", POW, "raises"),
        (SUBCLASS, "abstract", SIN, "raises"),
        (SUBCLASS, "says_otherwise", SIN, "raises"),
        (SUBCLASS, "copying_view", "rules/INPL-10/a-transposed-operand-is-refused", "raises()"),
        (MODE, "wrong_sin", SIN, "the value of result"),
        (MODE, "wrong_backward", "ops/tanh/t2x3/plain", "the gradient of x"),
        (MODE, "copying_view", "rules/INPL-10/a-transposed-operand-is-refused", "raises()"),
        (MODE, "raises_on_exit", SIN, "with context():"),
        (MODE, "raises_on_exit", "rules/FLAG-1/constants-give-a-constant", "with context():"),
    ],
)
def test_a_fault_fails_and_so_does_its_script(cases, monkeypatch, backend, fault, glob, words):
    adapter, case = start_adapter(backend, "cpu"), cases(glob)[0]
    assert judged(adapter, case).result.verdict is Verdict.PASS
    monkeypatch.setattr(paired, "FAULT", fault)
    found = judged(adapter, case)
    assert found.result.verdict is Verdict.FAIL and words in found.result.message
    assert "import gradspec" not in found.evidence.script and error_of(found.evidence.script)
    monkeypatch.setattr(paired, "FAULT", None)
    assert error_of(found.evidence.script) is None


@pytest.mark.parametrize(
    ("backend", "fault", "glob"),
    [
        *((SUBCLASS, each, SIN) for each in ("declines", "bare", "names_it", "says_so")),
        (SUBCLASS, "declines", POW),
        # A lack is not the refusal that the example asks for.
        (SUBCLASS, "declines", "rules/FLAG-8/it-can-be-written-*"),
        (MODE, "names_it", SIN),
    ],
)
def test_what_it_says_it_lacks_is_unsupported(cases, monkeypatch, backend, fault, glob):
    monkeypatch.setattr(paired, "FAULT", fault)
    found = judged(start_adapter(backend, "cpu"), cases(glob)[0])
    assert found.result.verdict is Verdict.UNSUPPORTED


def test_a_refused_write_must_leave_every_copy_alone(monkeypatch):
    write = Step("add", Form.INPLACE, (Ref("x"), Ref("y")))
    program = Program({"x": np.ones(1), "y": np.ones(2)}, (), ("x", "y"), (), (write,), (), ())
    adapter, case = start_adapter(SUBCLASS, "cpu"), Case("programs/write", "", ["add"], program)
    assert judged(adapter, case).result.verdict is Verdict.PASS
    monkeypatch.setattr(paired, "FAULT", "writes_before_refusing")
    found = judged(adapter, case)
    assert "after a refused write" in found.result.message and error_of(found.evidence.script)
    monkeypatch.setattr(paired, "FAULT", None)
    assert error_of(found.evidence.script) is None


def test_a_lack_is_no_refusal(monkeypatch):
    monkeypatch.setattr(paired, "FAULT", "declines")
    case = example("with raises():\n    torch.ones(2).sin()")
    assert judged(start_adapter(SUBCLASS, "cpu"), case).result.verdict is Verdict.UNSUPPORTED


def test_a_missing_derivative_is_not_what_a_subclass_lacks():
    case = example("torch.igamma(torch.ones(1, requires_grad=True), torch.ones(1)).backward()")
    found = judged(start_adapter(SUBCLASS, "cpu"), case)
    assert (
        found.result.verdict is Verdict.FAIL and "NotImplemented" in found.evidence.finding.actual
    )


def test_a_dtype_that_wrap_refuses_is_left_out(monkeypatch):
    monkeypatch.setattr(paired, "FAULT", "no_half")
    adapter = start_adapter(SUBCLASS, "cpu")
    assert {"float16", "float32"} & set(adapter.backend.abilities.dtypes) == {"float32"}
    assert "float16" in adapter.lack(example("torch.ones(1).half()").subject).reason


def test_an_unwrap_that_copies_says_nothing_of_memory(cases, monkeypatch):
    monkeypatch.setattr(paired, "FAULT", "unwraps_copies")
    adapter, (case,) = start_adapter(SUBCLASS, "cpu"), cases(T)
    assert Aspect.SHARES_MEMORY in adapter.observe(case.subject).omitted
    assert judged(adapter, case).result.verdict is Verdict.PASS


@pytest.mark.parametrize(
    "case_id",
    [
        "ops/rrelu/t2x3,training=True/form=flag,dtype=float32",  # Each draws its own numbers.
        "ops/linalg.lstsq/invertible13x9,t13/plain",  # Two calls differ in their last digits.
        "ops/median/t3x3,dim=-2/form=method,x=expanded,values=nan",  # PyTorch reads garbage.
    ],
)
def test_right_copies_may_differ(cases, case_id):
    found = judged(start_adapter(SUBCLASS, "cpu"), *cases(case_id))
    assert found.result.verdict in (Verdict.PASS, Verdict.KNOWN)


def test_an_example_reads_every_copy(monkeypatch):
    adapter, case = (
        start_adapter(SUBCLASS, "cpu"),
        example("assert torch.zeros(1).sin().item() == 0"),
    )
    assert judged(adapter, case).result.verdict is Verdict.PASS
    monkeypatch.setattr(paired, "FAULT", "second_is_wrong")
    assert "copies of the tensor differ" in judged(adapter, case).evidence.finding.actual


def test_what_an_example_makes_is_of_the_subclass():
    made = "torch.ones(1), torch.tensor([1.0], requires_grad=True), torch.arange(2), torch.zeros(1)"
    case = example(f"assert [type(each).__name__ for each in ({made})] == ['Paired'] * 4")
    assert judged(start_adapter(SUBCLASS, "cpu"), case).result.verdict is Verdict.PASS


def test_an_example_keeps_its_lines():
    rewritten = for_subclass("# é\nassert 'é' and (torch.ones(1) * 2).tolist() == x.y.tolist()\n")
    reading = "(plain(wrapping(torch.ones)(1) * 2)).tolist() == plain(x.y).tolist()"
    assert rewritten == f"# é\nassert 'é' and {reading}\n"
    assert for_subclass("torch.ones(1).tolist()") == "plain(wrapping(torch.ones)(1)).tolist()"


@pytest.mark.parametrize("backend", [SUBCLASS, MODE])
def test_pytorchs_known_failures_stay_known(cases, backend):
    (case,) = cases("ops/nll_loss.2d/*/x=channels-last")[:1]
    assert judged(start_adapter(backend, "cpu"), case).result.verdict is Verdict.KNOWN


@pytest.mark.parametrize(
    ("backend", "source", "words"),
    [
        ("subclass:", "", "named by the module"),
        ("context:mine", "", "context:MODULE:NAME"),
        ("subclass:absent", "", "cannot import 'absent'"),
        ("subclass:mine", "1 / 0", "ZeroDivisionError at mine.py:1"),
        ("subclass:mine", "unwrap = id", "mine has no `wrap`"),
        ("subclass:mine", "wrap = unwrap = lambda t: t", "returns a plain tensor"),
        ("subclass:mine", "wrap = unwrap = lambda t: t.nothing", "`wrap` raises AttributeError"),
        ("subclass:mine", "from paired import wrap\nunwrap = lambda t: t", "returns a Paired"),
        ("context:mine:Mode", "", "mine has no `Mode`"),
        ("context:mine:Mode", "Mode = 3", "must be a class or a function"),
        ("context:mine:Mode", "Mode = list", "must give a context manager, and gives a list"),
        ("context:mine:Mode", "def Mode(size): ...", "raises TypeError"),
    ],
)
def test_a_mistake_is_named_in_a_line(tmp_path, monkeypatch, request, backend, source, words):
    """The module is found in the current folder."""
    name = f"mine{request.node.callspec.indices['source']}"
    (tmp_path / f"{name}.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, name, raising=False)
    with pytest.raises(UsageError) as caught:
        start_adapter(backend.replace("mine", name), "cpu")
    assert words.replace("mine", name) in str(caught.value) and "\n" not in str(caught.value)


def test_a_transparent_mode_gets_pytorchs_verdicts(cases):
    adapter = start_adapter("context:modes:Transparent", "cpu")
    some = cases("rules/VIEW-*", "rules/FLAG-*", "ops/mul/t2x3,t2x3/form=*", "ops/median/*/plain")
    verdicts = {each.id: judged(adapter, each).result.verdict.value for each in some}
    assert len(verdicts) > 150
    assert verdicts == {name: pinned().get(name, ("", "pass"))[1] for name in verdicts}


@pytest.mark.slow
def test_a_run_from_the_command_line(shell):
    (shell.folder / "mine.py").write_text("from paired import unwrap, wrap")
    flags = ("-b", "subclass:mine", "-n1", "--case", SIN, "--import", "modes")
    run = shell.gradspec("run", *flags, FAULT="wrong_sin")
    assert run.returncode == 1, run.stdout + run.stderr
    (failure,) = shell.results()["failures"]
    assert failure["cpu_eager"] == "passes"
    script = shell.out / failure["reproduction"]
    assert "AssertionError" in shell.python(script, FAULT="wrong_sin").stderr
    assert shell.python(script).returncode == 0
    assert (
        shell.gradspec("check", script, *flags[:2], "--out=again", FAULT="wrong_sin").returncode
        == 1
    )


def test_both_are_listed(shell):
    listing = shell.gradspec("backends", COLUMNS="200").stdout
    assert "subclass:MODULE" in listing and "context:MODULE:NAME" in listing
