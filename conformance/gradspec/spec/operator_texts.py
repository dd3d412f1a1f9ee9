"""The operators' definitions for the report's page.

They are read from the spec's generated pages, since working them out anew takes seconds.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from gradreport.page.spec import OperatorText
from gradspec import spec
from gradspec.spec.operator_table import names_of
from refgrad.registry import OPERATORS

_DEFINED = re.compile(r"^(?:def |class )?(\w+)(?:[(:]| =)", re.MULTILINE)


def operator_texts() -> dict[str, OperatorText]:
    texts = {}
    for family in dict.fromkeys(each.family for each in OPERATORS.values()):
        for name, before, code, after in _sections(str(family)):
            facts = dict(re.findall(r"^- ([\w ]+): (.*)", before, re.MULTILINE))
            texts[name] = OperatorText(
                chapter=f"Operators: {family}",
                names=sorted(names_of(OPERATORS[name])),
                spellings=re.findall(r"`(\w+\.[\w.]+)`", facts.get("Forms", "")),
                facts=facts,
                # A subscript has a sentence in place of code.
                code=code or f"# {before.strip().splitlines()[-1]}",
                helpers=re.findall(r"`(.+?)`", after),
            )
    return texts


def helper_texts() -> dict[str, str]:
    """Their code, by the names that the definitions give them."""
    return {
        f"{module.rpartition('.')[2]}.{_DEFINED.findall(each)[-1]}": each
        for module, _, code, _ in _sections("helpers")
        if ".ops." in module
        for each in re.split(r"\n\n(?=\S)", code)
    }


def _sections(page: str) -> Iterator[tuple[str, str, str, str]]:
    """Each title, and the section's code with the text before and after it."""
    for section in spec.text_of(f"definitions/{page}.md").split("\n## `")[1:]:
        title, _, rest = section.partition("`")
        before, _, rest = rest.partition("```python\n")
        code, _, after = rest.partition("\n```")
        yield title, before, code, after
