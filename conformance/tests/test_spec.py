import re
from pathlib import Path

import pytest
from refgrad.audit import Audit, auditing

import gradspec
import refgrad
from gradspec import spec
from gradspec.cases.operators.families import DESCRIPTIONS
from gradspec.eager.examples import run_example
from gradspec.spec import contents, operator_table
from gradspec.triage.known import page as findings
from refgrad.registry import OPERATORS

EXAMPLES = [example for rule in spec.rules().values() for example in rule.examples]


def outcome_of(code):
    return run_example(spec.Example("OP-1", spec.Level.MUST, "title", code), refgrad)


def test_each_chapter_numbers_its_rules_without_gaps():
    counts = {"FLAG": 9, "GRAPH": 17, "FUNC": 7, "INPL": 14, "VIEW": 16, "SAVE": 7, "OP": 6}
    counts |= {"ERR": 6, "KINK": 10, "UNDEF": 7}
    expected = [f"{prefix}-{n + 1}" for prefix, count in counts.items() for n in range(count)]
    assert list(spec.rules()) == expected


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
    for example in EXAMPLES:
        with auditing(Audit()) as audit:
            run_example(example, refgrad)
        expected = {example.rule} if example.level is spec.Level.UNDEFINED else set()
        assert audit.undefined == expected, example.id


def test_a_must_example_needs_nothing_private():
    for example in EXAMPLES:
        if example.level is spec.Level.MUST:
            assert not re.search(r"\._|next_functions|(raises|refuse)\(\w", example.code), (
                example.id
            )


def test_the_operator_table_is_up_to_date():
    assert spec.text_of("operator-table.md") == operator_table.markdown() + "\n"


def test_the_contents_are_up_to_date():
    assert spec.text_of("contents.md") == contents.markdown() + "\n"


def test_every_rule_with_a_meaning_has_examples():
    for rule in spec.rules().values():
        assert rule.examples or rule.level is spec.Level.UNDEFINED, rule.id


def test_the_findings_are_up_to_date():
    page = Path(__file__).parents[2] / "docs" / "findings.md"
    assert page.read_text(encoding="utf-8").endswith(findings.markdown() + "\n")


def test_every_operator_has_cases():
    assert len(OPERATORS) == 209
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
    assert (outcome.raised.stage, outcome.actual, outcome.expected) == (2, "[1.0, 1.0]", "[1, 2]")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("# Chapter\n## VIEW-1: no level", "not of the form"),
        ("# Chapter\n## VIEW-1 (must): title\n```python\nx = 1\n```", "does not start with"),
    ],
)
def test_a_malformed_rule_is_not_skipped_silently(text, words):
    with pytest.raises(ValueError, match=words):
        list(spec.parse_chapter(text, "chapter.md"))
