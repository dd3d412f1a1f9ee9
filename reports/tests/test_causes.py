"""A generated file is short, is grouped by cause, and claims nothing that its run did not have."""

from dataclasses import replace

import pytest

from gradreport.expectations import Expectations, read_expectations
from gradreport.expecting import updated
from gradreport.files import FileError
from gradreport.results import Abilities, Backend, Failure, Verdict
from gradreport.scores import gate_notes

CALLS = ["t", "t3", "t2x3", "t2x3,dim=0", "t2x3,dim=0,dtype=float64"]
VALUES = ["plain", "values=zeros", "values=ties", "values=huge"]
OTHERS = ["", ",dtype=float32", ",dtype=int64", ",tracked=none", ",x=strided"]
IDS = [
    f"ops/{op}/{call}/{values}{other}"
    for op in ("abs", "neg", "sin")
    for call in CALLS
    for values in VALUES
    for other in OTHERS
]
ADAPTER = Abilities(["float64"], 2, False, ["abs", "neg"])


def cause_of(case_id):
    if "int64" in case_id or "none" in case_id:
        return None
    if ("zeros" in case_id or "ties" in case_id) and "/sin/" not in case_id:
        return "kink"
    return "sin" if "/sin/t2x3" in case_id else None


@pytest.fixture
def run(results_of):
    def make(cause_of=cause_of, ids=IDS, **fields):
        causes = sorted({cause_of(each) for each in ids} - {None})
        failures = [Failure(Verdict.FAIL, "OP-3", e, 1, "", "wrong", *[None] * 3) for e in causes]
        verdicts = {each: "fail" if cause_of(each) else "pass" for each in ids}
        results = results_of(verdicts, failures=failures, **fields)
        for case in results.cases:
            case.failure = causes.index(cause_of(case.id)) if cause_of(case.id) else None
        return results

    return make


@pytest.fixture
def parsed(tmp_path):
    def parse(text):
        (tmp_path / "expected.txt").write_text(str(text))
        return read_expectations(tmp_path / "expected.txt")

    return parse


def body(listed):
    return str(listed).split("\n\n", 1)[1]


def test_each_cause_is_a_line_under_its_name(run, parsed):
    listed = updated(Expectations(), run())
    assert body(listed) == (
        "## OP-3 sin: wrong\n"
        "fail        ops/sin/*  if dtype={float32|float64} mode=vjp  unless t t3 tracked=*\n\n"
        "## OP-3 kink: wrong\n"
        "fail        ops/{abs|neg}/*  if values={ties|zeros} dtype={float32|float64} mode=vjp"
        "  unless tracked=*\n"
    )
    assert parsed(listed) == listed
    assert parsed(listed).entry_for("ops/neg/t/values=ties").why == "OP-3 kink: wrong"
    assert listed.broken_operators == {"abs", "neg", "sin"}


@pytest.mark.parametrize("verdict", ["fail", "unsupported", "not_run"])
@pytest.mark.parametrize(
    "unseen",
    [
        "ops/cos/t/plain",
        "ops/abs/t/plain/mode=jvp",
        "ops/abs/t/dtype=float16",
        "ops/abs/t2x3,dim=0,dtype=float64/dtype=float16",
    ],
)
def test_no_entry_reaches_an_operator_dtype_or_mode_that_had_no_case(results_of, verdict, unseen):
    listed = updated(Expectations(), results_of(dict.fromkeys(IDS, verdict)))
    assert len(listed.entries) == 1 and not listed.entry_for(unseen)


@pytest.mark.parametrize("selection", [{"standard": True}, {"ops": ["select"]}])
def test_the_programs_of_a_smaller_run_are_listed_by_their_views(results_of, selection):
    ids = [f"programs/mul_/{view}/wide,write={to}" for view in ("row", "t") for to in "ab"]
    listed = updated(Expectations(), results_of(dict.fromkeys(ids, "fail"), selection=selection))
    assert len(listed.entries) == 1 and not listed.entry_for("programs/mul_/windows/wide,write=a")


def test_a_partial_fix_narrows_a_line_and_keeps_what_people_wrote(run, parsed):
    text = str(updated(Expectations(), run())).replace("kink: wrong", "kink: wrong\n# Ticket 7")
    text = text.replace("\nfail        ops/{", "\n\n## Ours\n# Ask Kim.\nfail ops/{")
    old = parsed(text.removesuffix("\n") + "  # by spring\n")
    new = updated(old, run(lambda each: None if "ties" in each else cause_of(each)))
    assert (
        "# Ticket 7\n## Ours\n# Ask Kim.\n"
        "fail        ops/{abs|neg}/*  if values=zeros dtype={float32|float64} mode=vjp"
        "  unless tracked=*  # by spring\n"
    ) in str(new)
    assert len(new.entries) == 2


def test_the_comment_above_a_line_moves_to_the_one_that_replaces_it(run, parsed):
    old = parsed("# Ours\n\n# Ask Kim.\nfail ops/abs/* if values=*  # ticket 7")
    new = updated(old, run(ids=[each for each in IDS if "/abs/" in each]))
    assert body(new).startswith("# Ask Kim.\nfail        ops/abs/*  if values={ties|zeros}")
    assert [each.reason for each in new.entries] == ["ticket 7"]


@pytest.mark.parametrize("mended", ["/abs/", "float32", "zeros"])
def test_an_update_from_a_smaller_run_keeps_what_it_had_no_case_of(run, parsed, mended):
    old = parsed(updated(Expectations(), run()))
    new = updated(old, run(lambda each: None, [each for each in IDS if mended in each]))
    for each in (each for each in IDS if "/sin/" not in each):
        assert bool(new.entry_for(each)) == bool(cause_of(each) and mended not in each)


def test_a_plain_pattern_stays_and_its_exceptions_are_few(run, parsed):
    results = run(ids=[each for each in IDS if "/sin/t2x3" in each])
    new = updated(parsed("fail ops/sin/*  # ours"), results)
    assert [(e.standing.value, e.pattern) for e in new.entries] == [
        ("fail", "ops/sin/*"),
        *[("pass", "ops/sin/*")] * 2,
    ]


@pytest.fixture
def adapted(results_of):
    """From what each case lacks. One that lacks nothing passes."""

    def make(lacks, abilities=ADAPTER):
        verdicts = {each: "unsupported" if lacked else "pass" for each, lacked in lacks.items()}
        results = results_of(verdicts, backend=Backend("toy", "2.0", "cpu", [], abilities))
        for case in results.cases:
            case.ops, case.lacks = [case.id.split("/")[1]], lacks[case.id] or None
        return results

    return make


LACKS = {
    "rules/OP-1/title": ["PyTorch's API"],
    "ops/abs/t/plain": [],
    "ops/abs/t/form=inplace": ["abs_"],
    "ops/abs/t/form=out": ["out="],
    "ops/abs/t/dtype=bool": ["bool"],
    "ops/abs/t0/plain": ["abs"],
    "ops/sin/t/plain": ["sin"],
    "ops/sin/t3/plain": ["sin"],
}


def test_what_a_backend_declares_that_it_lacks_is_a_line_each(adapted, parsed):
    listed = parsed(updated(Expectations(), adapted(LACKS)))
    assert list(listed.lacks) == ["abs_", "bool", "out=", "rules", "sin"]
    assert [each.key for each in listed.entries] == ["ops/abs/t0/plain"]
    later = adapted(LACKS | {"ops/abs/t/plain": ["abs"], "ops/cos/t/plain": ["cos"]})
    unexpected = [case.id for case in later.cases if listed.applied(case).unexpected]
    assert unexpected == ["ops/abs/t/plain", "ops/cos/t/plain"]


def test_a_lack_stays_until_the_backend_declares_it(adapted, parsed):
    old = parsed("lacks sin  # next year\nlacks tan")
    assert "lacks       sin  # next year" in str(updated(old, adapted({"ops/abs/t/plain": []})))
    grown = adapted({"ops/sin/t/plain": []}, replace(ADAPTER, operators=["sin"]))
    assert list(updated(old, grown).lacks) == ["tan"]
    notes = gate_notes(replace(grown, gained=old.gained_by(grown.backend)))
    assert list(notes.values()) == [["lacks sin"]]


@pytest.mark.parametrize(
    "case_id, verdict",
    [
        ("ops/abs/t/plain", "crash"),
        ("ops/abs/t3/values=zeros", "raises"),
        ("ops/abs/t/values=zeros", "fail"),
        ("ops/abs/t3/values=zeros,x=strided", "differs"),
        ("ops/abs/t3/values=zeros/mode=jvp", "differs"),
        ("ops/abs/t2x3,dim=0/values=ties", "differs"),
        ("ops/abs/t2x3,dim=1/values=ties", "raises"),
    ],
)
def test_an_id_decides_before_conditions_and_those_before_a_plain_pattern(parsed, case_id, verdict):
    listed = parsed(
        "crash ops/abs/*plain\ndiffers ops/abs/*values=*\nfail ops/abs/t/values=zeros\n"
        "raises ops/{abs|neg}/* IF values={zeros|ties} mode=vjp unless x=* dim=0"
    )
    assert listed.entry_for(case_id).standing.value == verdict


@pytest.mark.parametrize(
    "line, cause",
    [
        ("fail ops/neg/* if", "`if` needs a word"),
        ("fail ops/neg/* if x=a value<=1", "belongs before"),
        ("fail ops/neg/* unless form=out*", "not a word of an id"),
        ("fail ops/neg/* if x={a|b", "one pair of braces"),
        ("fail ops/{neg|abs}/{t|t3}/*", "one pair of braces"),
        ("fail {ops|op}/neg/*", "no case matches 'op/neg/"),
        ("lacks sin cos", "name one operator"),
        ("lacks abs", "line 1 has this lack too"),
    ],
)
def test_a_mistake_is_named_by_file_and_line(parsed, line, cause):
    with pytest.raises(FileError, match=f"expected.txt:2: .*{cause}"):
        parsed(f"lacks abs\n{line}\n")
