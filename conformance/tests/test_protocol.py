"""`-b exec:`, on the reference behind the protocol."""

import json
import math
import shlex
import sys
from contextlib import closing
from pathlib import Path

import jsonschema
import msgspec
import numpy as np
import pytest

from gradreport.results import Verdict
from gradspec.backends.protocol import messages
from gradspec.backends.protocol.adapter import Speaking
from gradspec.backends.protocol.declaring import everything
from gradspec.backends.protocol.encoding import argument, decoded, encoded
from gradspec.backends.protocol.requests import Asking
from gradspec.cases.sizes import Size
from gradspec.cases.suite import Part, Selection
from gradspec.model.errors import UsageError
from gradspec.model.modes import Mode
from gradspec.model.program import Constant
from gradspec.triage.assess import assess

SPOKEN = Path(__file__).parent / "plugins" / "spoken.py"
DOCS = (Path(__file__).parents[2] / "docs" / "protocol.md").read_text(encoding="utf-8")
AROUND_COS = [f"--case=ops/{op}/t2x3/plain" for op in ("acos", "cos", "sin")]


def backend(*arguments):
    return f"exec:{shlex.join([sys.executable, str(SPOKEN), *arguments])}"


def declaring(declaration):
    code = f"input(); print({json.dumps(declaration)!r}, flush=True); input()"
    return f"exec:{shlex.join([sys.executable, '-c', code])}"


def result(adapter, case):
    return assess(case, adapter.observe(case.subject), adapter.backend, 60).result


@pytest.fixture(scope="module")
def reference():
    with closing(Speaking(backend(), "cpu")) as adapter:
        yield adapter


@pytest.mark.parametrize("shard", range(1, 5))
@pytest.mark.parametrize("part", [Part.OPS, Part.PROGRAMS])
def test_every_operator_and_write_arrives_whole(reference, part, shard):
    selection = Selection(only=part, size=Size.SMOKE, shard=(shard, 4))
    found = [result(reference, e) for batch in selection.batches() for e in selection.cases(batch)]
    assert [e for e in found if e.verdict not in (Verdict.PASS, Verdict.UNSUPPORTED)] == []
    assert sum(each.verdict is Verdict.PASS for each in found) > 0.8 * len(found)


def test_each_declared_mode_is_judged_and_the_others_are_unsupported(reference):
    selection = Selection(case=("ops/atan2/t2x3,t2x3/x=transposed",), mode=tuple(Mode))
    cases = [case for batch in selection.batches() for case in selection.cases(batch)]
    lacked = (Mode.CHECKPOINT, Mode.SECOND_CALL)
    assert {case.subject.way.mode: result(reference, case).verdict for case in cases} == {
        each: Verdict.UNSUPPORTED if each in lacked else Verdict.PASS for each in Mode
    }


@pytest.mark.parametrize(
    "array",
    [
        np.array([0.1, -0.0, math.nan, math.inf, -math.inf, 5e-324]),
        np.array([[0.1, 65504]], "float16"),
        np.array([0.1, math.nan], "bfloat16"),
        np.array([2**53 - 1, 2**53 + 1, -(2**63)]),
        np.array([complex(math.inf, -0.0), 0.1j], "complex64"),
        np.array(True),
        np.zeros((0, 2), "complex128"),
    ],
    ids=lambda each: each.dtype.name,
)
def test_a_tensor_survives_a_reader_that_has_only_doubles(array):
    sent = msgspec.json.encode(encoded(array))
    read = json.loads(sent, parse_int=lambda digits: int(float(digits)), parse_constant=pytest.fail)
    back = decoded(msgspec.convert(read, messages.Tensor), "$")
    assert (back.dtype, back.shape, back.tobytes()) == (array.dtype, array.shape, array.tobytes())


def test_arguments_that_json_would_confuse_are_tagged():
    given = (2, 2.0, 2**60, 1j, slice(1, None), ..., None, Constant("int32"), math.inf)
    assert argument(given) == [
        2,
        {"float": 2.0},
        {"integer": str(2**60)},
        {"complex": [0, 1]},
        {"slice": [1, None, None]},
        {"constant": "..."},
        None,
        {"dtype": "int32"},
        {"float": "Infinity"},
    ]


def test_a_request_has_every_default_and_no_answer(cases):
    (case,) = cases("ops/leaky_relu/t2x3/plain")
    request = json.loads(Asking(case.subject, everything()).exchange(1).request)
    (step,) = request["body"]
    assert step["arguments"] == {"input": {"tensor": "x"}, "negative_slope": {"float": 0.01}}
    for fact, answer in case.answer.facts.items():
        if (
            np.ndim(answer)
            and answer.any()
            and str(fact).startswith(("the gradient", "the value of result"))
        ):
            assert str(answer.ravel().tolist()) not in str(request)


def test_the_shipped_schema_holds_for_a_request_and_for_the_examples_of_the_docs(cases):
    schema = json.loads(Path(messages.__file__).with_name("protocol.schema.json").read_text())
    (case,) = cases("ops/mul/t2x3,t2x3/form=inplace,x=strided")
    examples = [each.partition("```")[0] for each in DOCS.split("```json")[1:]]
    assert len(examples) == 2
    for line in (Asking(case.subject, everything()).exchange(1).request, *examples):
        jsonschema.validate(json.loads(line), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"id": 1, "values": [{"dtype": "float64"}]}, schema)


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ("chatter", "'loading kernels'; logs belong on stderr"),
        ("flood", "longer than 64 MiB"),
        ("reply['id'] += 1", "`$.id` is"),
        ("del reply['id']", "missing required field `id`"),
        ("del reply['values']", "`$.values` is missing"),
        ("reply['value'] = 1", "unknown field `value`"),
        ("reply['values'].pop()", "`$.values` has 1 entries, and must have 2"),
        ("reply['passes'].pop()", "`$.passes` has 1 entries, and must have 2"),
        ("reply['passes'][1].pop()", "`$.passes[1]` has 1 entries"),
        ("reply['values'][0]['values'].pop()", "`$.values[0].values` has 5 elements"),
        ("reply['values'][0]['shape'] = [10**9] * 9", "`$.values[0].values` has 6 elements"),
        ("reply['values'][0]['shape'] = [-2, -3]", "`$.values[0].shape[0]`"),
        ("reply['values'][0]['dtype'] = 'f64'", "`$.values[0].dtype`"),
        ("reply['values'][0]['values'][2] = None", 'values[2]`; NaN travels as "NaN"'),
        ("reply['values'][0]['values'][2] = float('nan')", "malformed"),
        ("reply['values'][0]['values'][2] = '1'", "`$.values[0].values[2]`"),
        ("reply['values'][0]['dtype'] = 'int64'", "`$.values[0]` is no tensor of int64"),
        ("reply['error'] = {'stage': 9, 'message': ''}", "`$.error.stage` is 9"),
    ],
)
def test_a_malformed_reply_names_its_field_and_costs_one_case(cases, how, words):
    (wrong,), (right,) = cases("ops/cos/t2x3/plain"), cases("ops/sin/t2x3/plain")
    with closing(Speaking(backend(how), "cpu")) as adapter:
        first, second = result(adapter, wrong), result(adapter, right)
    assert (first.verdict, second.verdict) == (Verdict.ERROR, Verdict.PASS)
    assert words in first.message


def test_a_reply_may_have_a_byte_order_mark_and_a_carriage_return(cases):
    how = "sys.stdout.reconfigure(newline='\\r\\n', encoding='utf-8'); print(end='\\ufeff')"
    with closing(Speaking(backend(f"import sys; {how}"), "cpu")) as adapter:
        assert result(adapter, *cases("ops/cos/t2x3/plain")).verdict is Verdict.PASS


def test_a_program_that_closes_its_output_is_a_crash(cases):
    with closing(Speaking(backend("close"), "cpu")) as adapter:
        found = result(adapter, *cases("ops/cos/t2x3/plain"))
    assert found.verdict is Verdict.CRASH and "closed its stdout" in found.message


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ("exit", "ended without a reply (exit status 1): out of luck"),
        ("hang", "no answer in 3 seconds"),
    ],
)
def test_a_missing_reply_is_a_crash_of_one_case(shell, how, words):
    run = shell.gradspec("run", "-b", backend(how), *AROUND_COS, "--timeout=3", "-n1")
    assert run.returncode == 1, run.stdout + run.stderr
    assert [each["verdict"] for each in shell.results()["cases"]] == ["pass", "crash", "pass"]
    (failure,) = shell.results()["failures"]
    assert words in failure["message"] and failure["reproduces"]


@pytest.mark.parametrize(
    "how",
    [
        "reply['passes'] and reply['passes'][0][0]['values'].__setitem__(0, 9)",
        "reply['passes'] and reply['passes'][0].__setitem__(0, None)",
        "reply['values'][0]['shape'].append(1)",
        "reply['values'][0] = None",
        "reply['error'] = {'stage': 0, 'message': 'no <b>\\n'}",
    ],
)
def test_a_wrong_answer_is_shrunk_and_its_script_fails_until_it_is_mended(shell, how):
    run = shell.gradspec("run", "-b", backend(how), *AROUND_COS, "-n1")
    assert run.returncode == 1, run.stdout + run.stderr
    (failure,) = shell.results()["failures"]
    script = shell.out / failure["reproduction"]
    assert failure["cause"] == "cos" and '"shape":[2,3]' not in script.read_text()
    assert "AssertionError" in shell.python(script).stderr
    script.write_text(script.read_text().replace(repr(how), "'pass'"))
    assert shell.python(script).returncode == 0


def test_expectations_and_the_search_work_as_for_any_backend(shell):
    wrong = backend("reply['values'][0]['shape'].append(1)")
    shell.gradspec("run", "-b", wrong, *AROUND_COS, "-n1")
    assert shell.gradspec("expect", shell.out, "known.txt").returncode == 0
    assert shell.gradspec("run", "-b", wrong, *AROUND_COS, "--expect=known.txt").returncode == 0
    search = shell.gradspec("fuzz", "-b", wrong, "--ops=cos", "--seconds=0", "--seed=1", "-n1")
    assert search.returncode == 1 and "cos" in search.stdout, search.stdout + search.stderr


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("exec:", "needs a command"),
        ("exec:'open", "No closing quotation"),
        ("exec:no-such-program", "cannot start 'no-such-program'"),
        (declaring({"protocol": 2}), "is 2, and this gradspec speaks 1"),
        (declaring({"protocol": 1, "dtypes": ["float32"]}), "`operators`"),
        (declaring({"protocol": 1, "dtypes": ["f32"], "operators": {}}), "`$.dtypes[0]`"),
        (declaring({"protocol": 1, "dtypes": ["float32"], "operators": {"mull": []}}), "mean mul"),
        (
            declaring({"protocol": 1, "dtypes": ["float32"], "operators": {"mul": ["a"]}}),
            "its parameters are input, other",
        ),
    ],
    ids=range(8),
)
def test_a_backend_that_cannot_start_is_told_why(name, words):
    with pytest.raises(UsageError) as raised:
        Speaking(name, "cpu")
    assert words in str(raised.value)


@pytest.mark.parametrize(
    ("name", "package"), [("tfjs", "@tensorflow/tfjs"), ("jax-js", "@jax-js/jax")]
)
@pytest.mark.parametrize("path", [{}, {"PATH": ""}], ids=["engine", "node"])
def test_what_is_missing_is_named_with_its_install_command(shell, name, package, path):
    run = shell.gradspec("run", "-b", name, *AROUND_COS, **path)
    assert run.returncode == 2 and f"npm install {package}" in run.stderr
    assert not path or "Node.js" in run.stderr
