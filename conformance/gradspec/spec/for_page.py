"""The spec as the report's page shows it."""

from __future__ import annotations

import re

from markdown_it import MarkdownIt

from gradreport.page.spec import RuleText, Spec
from gradspec import spec
from gradspec.model.modes import Mode
from gradspec.spec.operator_texts import helper_texts, operator_texts

_MODES = {
    Mode.VJP: "Backward, and backward through that",
    Mode.JVP: "Forward mode",
    Mode.JVP_JVP: "Forward mode over forward mode",
    Mode.JVP_VJP: "Forward mode over backward",
    Mode.THIRD: "Backward to third order",
    Mode.VMAP: "Batched cotangents, and gradients for each sample",
    Mode.CHECKPOINT: "Backward through a checkpoint",
    Mode.PARTIAL: "Passes from some outputs to some inputs, and into .grad",
    Mode.SECOND_CALL: "A call that follows another, with other sizes, strides or flags",
}


def spec_for_page() -> Spec:
    return Spec(
        rules=_rule_texts(),
        operators=operator_texts(),
        helpers=helper_texts(),
        modes={mode.value: _MODES[mode] for mode in Mode},
        plain_modes={"forward": Mode.JVP.value},
    )


def _rule_texts() -> dict[str, RuleText]:
    markdown, texts = MarkdownIt("js-default"), {}
    for rule in spec.rules().values():
        # The page stands alone, so it can link to no other file of the spec.
        body = re.sub(r"\[([^]]+)\]\([\w./-]+\.md\S*?\)", r"\1", rule.markdown.partition("\n")[2])
        title = rule.title.replace("`", "")
        texts[rule.id] = RuleText(title, rule.chapter, rule.mode.value, markdown.render(body))
    return texts
