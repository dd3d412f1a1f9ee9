"""What `gradspec explain` says about a rule or an operator."""

from __future__ import annotations

import re

from gradspec import spec
from gradspec.cases.rule_cases import operators_in
from gradspec.model.errors import unknown
from gradspec.spec.definitions import with_helpers
from gradspec.spec.operator_table import FORMER_NAMES, names_of
from gradspec.triage.known import KNOWN_FAILURES
from gradspec.triage.known.page import section
from refgrad.registry import OPERATORS, Declaration


def explain(name: str) -> str:
    """Markdown. Rules are found in any letter case, and operators by any form or former name."""
    rules = spec.rules()
    if name.upper() in rules:
        return rules[name.upper()].markdown
    bare = re.sub(r"^(torch\.|Tensor\.|nn\.functional\.|F\.)+", "", name).strip("_")
    found = [operator for operator in OPERATORS.values() if bare in names_of(operator)]
    if found:
        return "\n\n".join(map(_operator, found))
    hint = "give a rule such as VIEW-3 or an operator such as narrow"
    raise unknown("rule or operator", name, [*rules, *OPERATORS, *FORMER_NAMES.values()], hint)


def _operator(operator: Declaration) -> str:
    lines = [with_helpers(operator), ""]
    shown_in = [
        rule.id
        for rule in spec.rules().values()
        if any(operator.name in operators_in(example.code) for example in rule.examples)
    ]
    if shown_in:
        lines.append(f"- Appears in: {', '.join(shown_in)}")
    lines.append(f"- Run its cases: `gradspec run --ops {operator.name}`")
    if known := [each for each in KNOWN_FAILURES if operator.name in each.ops.split()]:
        lines += ["", "Known failures of PyTorch:"]
        lines += [f"\n{section(each, depth=4)}" for each in known]
    return "\n".join(lines)
