import ast
import itertools
import re
from pathlib import Path

import generate
import pytest

import gradspec
import refgrad
from gradspec import spec
from gradspec.backends.pytorch.global_state import GlobalState
from gradspec.cases.operators.families import DESCRIPTIONS
from gradspec.eager.examples import run_example
from gradspec.model.example import Example, Level
from gradspec.model.modes import Mode
from gradspec.oracle.audit import Audit, auditing
from refgrad.registry import OPERATORS

EXAMPLES = [example for rule in spec.rules().values() for example in rule.examples]


def outcome_of(code):
    return run_example(Example("OP-1", Level.MUST, "title", code), refgrad)


def test_each_chapter_numbers_its_rules_from_one_without_gaps():
    for prefix, rules in itertools.groupby(spec.rules().values(), lambda r: r.id.split("-")[0]):
        rules = list(rules)
        assert [each.id for each in rules] == [f"{prefix}-{n + 1}" for n in range(len(rules))]
        assert len({each.file for each in rules}) == 1


def test_no_heading_of_a_rule_is_passed_over():
    text = "\n".join(map(spec.text_of, {rule.file for rule in spec.rules().values()}))
    assert sorted(re.findall(r"^#+ *([A-Z]+-\d+)", text, re.MULTILINE)) == sorted(spec.rules())


def test_a_rule_has_an_example_of_its_own_level():
    for rule in spec.rules().values():
        levels = {each.level for each in rule.examples}
        assert rule.level in levels or (rule.level is Level.UNDEFINED and not levels), rule.id


def test_only_the_chapters_on_modes_leave_the_default_mode():
    for rule in spec.rules().values():
        assert (rule.mode is not Mode.VJP) == (rule.file in ("forward.md", "modes.md")), rule.id
        assert rule.mode.is_forward == (rule.file == "forward.md"), rule.id
        assert {each.mode for each in rule.examples} <= {rule.mode}, rule.id
    assert {each.mode for each in EXAMPLES} == set(Mode)


def negations(code):
    """The code with each of its assertions denied in turn."""
    for position, node in enumerate(ast.walk(ast.parse(code))):
        if isinstance(node, ast.Assert):
            denied = list(ast.walk(tree := ast.parse(code)))[position]
            denied.test = ast.UnaryOp(ast.Not(), denied.test)
            yield ast.unparse(tree)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("rule", spec.rules())
def test_every_example_checks_something_that_can_fail(rule):
    for example in spec.rules()[rule].examples:
        if example.level is Level.UNDEFINED or re.search(r"raises\(|may_refuse\(\w", example.code):
            continue
        denied = list(negations(example.code))
        assert denied, example.id
        if "may_refuse(" not in example.code:  # The reference refuses before it gets to those.
            with refgrad.device("other"), GlobalState(refgrad, "cpu").kept():
                assert any(outcome_of(each).raised for each in denied), example.id


def test_every_rule_that_is_cited_exists():
    sources = [
        path.read_text(encoding="utf-8")
        for package in (gradspec, refgrad)
        for path in Path(package.__file__).parent.rglob("*.py")
    ]
    text = "\n".join([*sources, *(rule.markdown for rule in spec.rules().values())])
    assert set(re.findall(r"\b[A-Z]{2,5}-\d+\b", text)) <= set(spec.rules())


@pytest.mark.filterwarnings("ignore")
def test_the_reference_recognises_exactly_the_undefined_examples():
    # They grow a tensor, and look only at what it has kept.
    growing = ("/a-constant-keeps-its-leading-elements", "/the-version-rises-only-with-the-size")
    for example in EXAMPLES:
        with auditing(Audit()) as audit:
            run_example(example, refgrad)
        expected = {example.rule} if example.level is Level.UNDEFINED else set()
        expected |= {"UNDEF-7"} if example.id.endswith(growing) else set()
        assert audit.undefined == expected, example.id


def test_a_must_example_needs_nothing_private():
    for example in EXAMPLES:
        if example.level is Level.MUST:
            assert not re.search(r"\._|next_functions|(raises|refuse)\(\w", example.code), (
                example.id
            )


def test_the_generated_files_are_up_to_date():
    for path, text in generate.generated().items():
        assert (generate.ROOT / path).read_text(encoding="utf-8") == text, "run `tox -e generate`"


def test_every_operator_has_cases():
    assert DESCRIPTIONS.keys() == OPERATORS.keys()


@pytest.mark.parametrize(
    "code",
    [
        "with raises():\n    pass",
        "with raises():\n    torch.no_such_function()",
        "with raises(IndexError):\n    torch.ones(2).view(3)",
        "with raises(RuntimeError, 'other words'):\n    torch.ones(2).view(3)",
        "with may_refuse():\n    assert 1 == 2",
        "with may_refuse():\n    torch.no_such_function()",
        "with raises():\n    raise RuntimeError('0 INTERNAL ASSERT FAILED at Copy.cpp')",
        "with may_refuse():\n    raise RuntimeError('0 INTERNAL ASSERT FAILED at Copy.cpp')",
        "with may_refuse():\n    {}['missing']",
    ],
)
def test_the_helpers_can_fail(code):
    assert outcome_of(code).raised


def test_a_failed_example_reports_its_line_and_both_sides():
    outcome = outcome_of("x = torch.ones(2)\nassert x.tolist() == [1, 2]")
    assert (outcome.raised.stage.code, outcome.actual, outcome.expected) == (
        "assert x.tolist() == [1, 2]",
        "[1.0, 1.0]",
        "[1, 2]",
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("# Chapter\n## VIEW-1: no level", "not of the form"),
        ("# Chapter\n## VIEW-1 (must): title\n```python\nx = 1\n```", "does not start with"),
        ("# Chapter\n## FWD-1 (must): title\n\nMode: `jpv`", "FWD-1 has the unknown mode `jpv`"),
        ("# Chapter\n## FWD-1 (must): title\n\nText.\n\nMode: `jvp`", "not directly under"),
    ],
)
def test_a_malformed_rule_is_not_skipped_silently(text, words):
    with pytest.raises(ValueError, match=words):
        list(spec.parse_chapter(text, "chapter.md"))
