import pytest

from gradspec.cases.suite import Selection
from gradspec.spec.definitions import with_helpers
from gradspec.spec.operator_texts import helper_texts, operator_texts
from refgrad.registry import OPERATORS


@pytest.fixture(scope="module")
def texts():
    return operator_texts(), helper_texts()


def test_the_page_has_every_operator_in_the_chapter_of_its_cases(texts):
    batches = (each for each in Selection().batches() if each.prefix.startswith("ops/"))
    chapters = {each.prefix.split("/")[1]: each.chapter for each in batches}
    assert {name: each.chapter for name, each in texts[0].items()} == chapters
    assert {name for each in texts[0].values() for name in each.helpers} == texts[1].keys()


@pytest.mark.parametrize("name", ["pow", "max", "conv2d", "linalg.svd", "interpolate.bicubic"])
def test_the_page_defines_an_operator_as_explain_does(texts, name):
    operators, helpers = texts
    shown = [operators[name].code, *(helpers[each] for each in operators[name].helpers)]
    blocks = with_helpers(OPERATORS[name]).split("```")[1::2]
    explained = [line for each in blocks for line in each.splitlines()[1:]]
    assert {line for each in shown for line in each.splitlines()} - {""} == {*explained} - {""}
