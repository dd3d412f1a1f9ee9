"""Rewrites every file that is derived from the code: `tox -e generate`."""

from __future__ import annotations

import json
from pathlib import Path

import catalogue
import covering_array
import findings

from gradreport.schema import schema
from gradspec.backends.protocol import messages
from gradspec.cases.operators.recipe import write_forms
from gradspec.cases.programs import frozen
from gradspec.cases.search.fitting import small_calls
from gradspec.spec import contents, definitions, operator_table
from gradspec.triage.known import page
from refgrad.registry import OPERATORS

ROOT = Path(__file__).parents[1]


def _frozen_calls() -> str:
    drawn = [name for name, each in OPERATORS.items() if write_forms(each) or name in frozen.OPS]
    labels = {name: [call.label for call in small_calls(name)] for name in drawn} | frozen.labels()
    lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in sorted(labels.items()))
    return "{\n" + ",\n".join(lines) + "\n}"


def generated() -> dict[str, str]:
    """The text of each file, by its path from the root."""
    texts = {
        "spec/contents.md": contents.markdown(),
        "spec/operator-table.md": operator_table.markdown(),
        **definitions.pages(),
        **page.pages(),
        findings.INDEX: findings.index(),
        "reports/gradreport/results.schema.json": json.dumps(schema(), indent=1),
        "conformance/gradspec/backends/protocol/protocol.schema.json": json.dumps(
            messages.schema(), indent=1
        ),
        "conformance/gradspec/cases/programs/frozen_calls.json": _frozen_calls(),
    }
    return {path: f"{text}\n" for path, text in texts.items()}


if __name__ == "__main__":
    for path, text in generated().items():
        (ROOT / path).write_text(text, encoding="utf-8")
    covering_array.write()
    catalogue.write()
