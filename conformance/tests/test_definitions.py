import ast
import re

import pytest

from gradspec.cli.explain import explain
from gradspec.spec.definitions import pages, section
from refgrad.registry import OPERATORS


def test_every_operator_is_defined_on_its_familys_page_in_code_that_parses():
    written = pages()
    for operator in OPERATORS.values():
        assert section(operator) in written[f"spec/definitions/{operator.family}.md"]
    for text in written.values():
        assert " at 0x" not in text
        for code in re.findall(r"```python\n(.*?)```", text, re.S):
            ast.parse(code)


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("abs", ["def abs(input", "gradient of input: grad * sign(ctx.input)", "input == 0"]),
        ("div", ["# The gradient of other: ", "an integer divisor is zero"]),
        ("avg_pool3d", ["rank = 3", "def avg_pool3d(", "def _pooled(", "divisor cannot be zero"]),
        ("max.all", ["np.max(input", "def _share_among_ties("]),
        ("special.ndtr", ["`torch.special.ndtr`", "erfc(input / -math.sqrt(2))"]),
    ],
)
def test_explain_prints_the_definition_with_its_helpers(name, parts):
    text = explain(name)
    assert section(OPERATORS[name]) in text
    assert [each for each in parts if each not in text] == []
