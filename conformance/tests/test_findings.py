"""The form of all findings, and the scripts and cases of PyTorch's.

The other frameworks have environments of their own, whose tests run their scripts.
"""

import re
from contextlib import closing

import findings
import pytest
from alone import after_importing
from findings import cases_by_backend, entries

from gradreport.results import Verdict
from gradspec.backends.process import BackendProcess
from gradspec.cases import catalogue
from gradspec.cases.modes import SUFFIX
from gradspec.triage.assess import assess
from gradspec.triage.known import KNOWN_FAILURES, page

EAGER = entries("pytorch/eager")
BY_HAND = [each for each in entries() if each not in EAGER]
COMPILED = entries("pytorch/compilers", "pytorch/transforms")
UNCOMPILED = entries("pytorch/lazy", "pytorch/subclasses")
# `test_subclass_faults.py` has the cases of subclasses and modes.
LISTED = {
    backend: ids
    for backend, ids in cases_by_backend(COMPILED + UNCOMPILED).items()
    if not backend.startswith(("subclass:", "context:"))
}
_WITHOUT_TRANSFORMS = """\
import torch, types
torch.compile = torch.func.functionalize = torch.jit.trace = lambda f, *_, **__: f
torch.export.export = lambda module, _: types.SimpleNamespace(module=lambda: module)
"""


def in_plain_pytorch(script):
    script = re.sub("^wrap, unwrap = .*", "wrap = unwrap = lambda t: t", script, flags=re.M)
    return _WITHOUT_TRANSFORMS + re.sub('"lazy"|"cuda"', '"cpu"', script)


def slow_for_inductor(value, backends):
    marks = [pytest.mark.slow] * ("compile:inductor" in backends)
    return pytest.param(value, marks=marks, id=str(value))


@pytest.fixture(scope="module")
def failure_of():
    with after_importing("torch") as run:
        yield run


@pytest.fixture(scope="module")
def compiled_failure_of():
    with after_importing("torch._dynamo") as run:
        yield run


def test_each_entry_states_its_versions_its_thread_and_how_it_fails():
    for entry in BY_HAND:
        labels = entry.facts.keys() - {"Case"}
        kinds = [{"Seen in"}, {"Thread", "Same cause as"}, {"Fails with", "Not run"}]
        assert len(labels) == 3 and all(labels & each for each in kinds), str(entry)
    for entry in entries():
        assert re.match(r"\S+ \d+\.\d+", entry.facts["Seen in"][0]), str(entry)
        for thread in entry.facts.get("Thread", []):
            assert re.fullmatch(r"none found|not searched|\[.+\]\(https://.+\)", thread), str(entry)
        assert not re.search("gradspec|refgrad", entry.script), str(entry)
    assert len(set(map(str, entries()))) == len(entries())


def test_a_cause_is_counted_once():
    items = ["Thread: none found", "Thread: [a](b)", "Same cause as: a", "Thread: none found"]
    text = "".join(f"\n## name\n\nWords.\n\n- {each}\n\n```js\nf();\n```\n" for each in items)
    assert findings.counts(findings.read("page", text)) == (3, 1, 2, 0)
    with pytest.raises(ValueError, match="lacks the form"):
        findings.read("page", f"{text}\n## name\n\nWords without a script.\n")


@pytest.mark.parametrize(
    ("stated", "failure", "is_shown"),
    [
        ("AssertionError: 1.4142...", "AssertionError: 1.41421353", True),
        ("ValueError: no such", "ValueError: no\n such thing", True),
        ("AssertionError: 2", "AssertionError: 2.5", False),
        ("AssertionError: nan", "NameError: nan", False),
        ("AssertionError", "", False),
    ],
)
def test_only_the_stated_failure_counts(stated, failure, is_shown):
    entry = findings.Entry("page", "name", {"Fails with": [f"`{stated}`"]}, "")
    assert entry.is_shown_by(failure) is is_shown


def test_either_of_two_stated_ends_counts():
    entry = findings.Entry("page", "name", {"Fails with": ["`SIGSEGV`", "`SIGABRT`"]}, "")
    ends = ["SIGSEGV", "SIGABRT", "SIGALRM", ""]
    assert [entry.is_shown_by(each) for each in ends] == [True, True, False, False]


def test_the_records_are_of_known_failures_in_releases_that_have_them():
    by_name = {each.name: each for each in KNOWN_FAILURES}
    for name, record in page.records().items():
        assert all(map(by_name[name].is_in_release, record.also_seen_in)), name


def test_each_link_to_an_entry_arrives():
    targets = {(findings.ROOT / findings.FOLDER / f"{e.page}.md", e.name) for e in entries()}
    files = [file for name in ("docs", "spec") for file in (findings.ROOT / name).rglob("*.md")]
    links = {
        ((file.parent / path).resolve(), name)
        for file in [findings.ROOT / "README.md", *files]
        for path, name in re.findall(r"\]\(([\w./-]+\.md)#([\w-]+)\)", file.read_text("utf-8"))
    }
    to_entries = {link for link in links if findings.FOLDER in link[0].as_posix()}
    assert to_entries and to_entries - targets == set()


def test_each_named_case_is_in_the_suite(cases):
    ids = sorted({case_id for entry in BY_HAND for _, case_id in entry.cases})
    rules = [each for each in ids if each.startswith("rules/")]
    assert sorted(case.id for case in cases(*rules)) == rules
    for case_id in (each.partition(SUFFIX)[0] for each in ids if each not in rules):
        (prefix,) = filter(case_id.startswith, catalogue.pages())
        assert catalogue.needs_by_id(prefix).get(case_id), case_id


@pytest.mark.parametrize(
    "entry", [slow_for_inductor(each, each.facts["Seen in"][0]) for each in COMPILED]
)
def test_a_script_fails_as_stated_only_with_its_transform(compiled_failure_of, entry):
    assert entry.is_shown_by(failure := compiled_failure_of(entry.script)), failure
    assert compiled_failure_of(in_plain_pytorch(entry.script)) == ""


@pytest.mark.parametrize("entry", UNCOMPILED, ids=str)
def test_a_script_fails_as_stated_only_with_its_kind_of_tensor(failure_of, entry):
    assert entry.is_shown_by(failure := failure_of(entry.script)), failure
    assert failure_of(in_plain_pytorch(entry.script)) == ""


@pytest.mark.parametrize("entry", entries("pytorch/beyond-the-suite"), ids=str)
def test_a_script_beyond_the_suite_fails_as_stated(failure_of, entry):
    assert entry.is_shown_by(failure := failure_of(entry.script)), failure


@pytest.mark.parametrize("entry", entries("pytorch/cuda"), ids=str)
def test_a_script_for_cuda_passes_on_the_cpu_unless_that_has_the_cause(failure_of, entry):
    assert bool(failure_of(in_plain_pytorch(entry.script))) == ("Same cause as" in entry.facts)


@pytest.mark.parametrize("name", [slow_for_inductor(each, each) for each in LISTED])
def test_the_suite_finds_a_sample(cases, name):
    backend, device = ("torch", name) if name == "lazy" else (name, "cpu")
    with closing(BackendProcess(backend, device, [], timeout=600)) as process:
        for case in cases(*LISTED[name][:: 8 if "inductor" in name else 3]):
            assessment = assess(case, process.observe_one(case.subject), process.backend, 600)
            assert assessment.result.verdict is Verdict.FAIL, case.id
