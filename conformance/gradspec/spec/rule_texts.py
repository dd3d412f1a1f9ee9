"""The rules as the report's page shows them."""

from __future__ import annotations

import re

from markdown_it import MarkdownIt

from gradreport.page import RuleText
from gradspec import spec


def rule_texts() -> dict[str, RuleText]:
    markdown, texts = MarkdownIt("js-default"), {}
    for rule in spec.rules().values():
        # The page stands alone, so it can link to no other file of the spec.
        body = re.sub(r"\[([^]]+)\]\([\w./-]+\.md\S*?\)", r"\1", rule.markdown.partition("\n")[2])
        texts[rule.id] = RuleText(rule.title.replace("`", ""), rule.chapter, markdown.render(body))
    return texts
