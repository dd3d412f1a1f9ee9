"""What `gradspec explain` says about a rule or an operator."""

from __future__ import annotations

from refgrad.registry import OPERATORS, Declaration

from . import spec
from .cases.rule_cases import operators_in
from .errors import unknown
from .judging.known import KNOWN_FAILURES
from .operator_table import columns


def explain(name: str) -> str:
    """Markdown. Rules are found in any letter case, and operators by any of their forms."""
    rules = spec.rules()
    if name.upper() in rules:
        return rules[name.upper()].markdown
    stem = name.removeprefix("torch.").removeprefix("Tensor.").strip("_")
    for operator in OPERATORS.values():
        if stem in (operator.stem, operator.name.partition(".")[0]):
            return _operator(operator)
    hint = "give a rule such as VIEW-3 or an operator such as narrow"
    raise unknown("rule or operator", name, [*rules, *OPERATORS], hint)


def _operator(operator: Declaration) -> str:
    facts = columns(operator)
    lines = [f"## {facts.pop('Operator')}", ""]
    lines += [f"- {title}: {text}" for title, text in facts.items()]
    shown_in = [
        rule.id
        for rule in spec.rules().values()
        if any(operator.name in operators_in(example.code) for example in rule.examples)
    ]
    if shown_in:
        lines.append(f"- Appears in: {', '.join(shown_in)}")
    lines.append(f"- Run its cases: `gradspec run --ops {operator.name}`")
    for known in KNOWN_FAILURES:
        if known.op == operator.name:
            lines += ["", f"### Known failure of {known.backend}: {known.name}", "", known.summary]
            lines += ["", "```python", known.evidence.strip(), "```"]
    return "\n".join(lines)
