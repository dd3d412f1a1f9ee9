"""Writes a failure as a script that needs only the backend, and exits 1 while the fault lasts."""

from __future__ import annotations

import os
import re
from importlib.machinery import PathFinder

from gradreport.results import Backend
from gradreport.scripts import JAVASCRIPT, MARK, PYTHON
from gradspec import spec
from gradspec.backends import registration
from gradspec.backends.pytorch.surroundings import HELPERS, Surroundings, surroundings_of
from gradspec.cases.case import Case
from gradspec.eager.rewriting import for_subclass
from gradspec.model.example import Example
from gradspec.model.finding import Finding, Symptom
from gradspec.model.observation import Exchange, PythonSource, Translation
from gradspec.model.program import indented
from gradspec.model.version import VERSION
from gradspec.oracle.answers import Oracle
from gradspec.triage.reproductions.exchanged import javascript, replay
from gradspec.triage.reproductions.helpers import used_of
from gradspec.triage.reproductions.script import Script
from gradspec.triage.reproductions.translated_script import TranslatedScript, needed_of

_LONGEST_COMMENT = 300


def reproduction(
    case: Case,
    finding: Finding,
    oracle: Oracle | None,
    backend: Backend,
    timeout: float,
    translation: Translation | None = None,
) -> str:
    if oracle and isinstance(translation, Exchange):
        if translation.forward:
            sign, lines = JAVASCRIPT.comment, javascript(oracle, finding, translation, backend)
        else:
            sign, lines = PYTHON.comment, replay(oracle, finding, translation, backend, timeout)
        return "\n".join([*_heading(sign, case, finding, backend), *lines]) + "\n"
    around = surroundings_of(backend, oracle and oracle.program)
    helpers = [HELPERS] if around.subclass else []
    if isinstance(case.subject, Example):
        body = _example(case.subject, backend.device, around)
    elif oracle and isinstance(translation, PythonSource):
        body = TranslatedScript(oracle, finding, translation).lines()
    else:
        assert oracle is not None
        script = Script(oracle, finding, backend)
        body, helpers = script.lines(), [*helpers, script.reading.helpers()]
    if finding.symptom is Symptom.HANG:
        body = [f"faulthandler.dump_traceback_later({timeout}, exit=True)", "", *body]
    if finding.symptom is Symptom.CHANGED_STATE:
        check = [f"assert {finding.expected}"]
        body += indented(check) if oracle else check
    source = "\n".join(body)
    source = "\n".join([*used_of("\n".join(helpers), source), source]).lstrip("\n")
    standard = {
        "import faulthandler": r"faulthandler\.",
        "import pkgutil": r"pkgutil\.",
        "from contextlib import contextmanager": "@contextmanager",
        "from itertools import product": r"in product\(",
        "from math import inf, nan": r"\b(inf|nan)\b",
    }
    code = re.sub(r"fromhex\('[0-9a-f]*", "", source)  # Megabytes of data are slow to search.
    imports = [line for line, use in standard.items() if re.search(use, code)]
    imports = [line for line in imports if line not in backend.preamble]
    imports += [f"import {name}" for name in backend.imports]
    if module := registration(backend.name).module:
        imports.append("import torch" if module == "torch" else f"import {module} as torch")
    imports += needed_of(backend.preamble, source) if translation else backend.preamble
    imports += around.origin
    if _needs_the_current_folder("\n".join([*imports, code])):
        imports = ["import sys", 'sys.path.insert(0, "")  # As in the run.', *imports]
    text = "\n".join([*_heading(PYTHON.comment, case, finding, backend), *imports, "", source])
    return text.replace("\n\n\n", "\n\n").rstrip() + "\n"


def _heading(sign: str, case: Case, finding: Finding, backend: Backend) -> list[str]:
    details = {
        "Expected": finding.expected,
        "Actual": finding.actual,
        "Finite differences": finding.second_opinion,
    }
    facts = [
        MARK,
        f"{finding.rule or 'Crash'}: {finding.message}",
        *(f"{label}: {text[:_LONGEST_COMMENT]}" for label, text in details.items() if text),
        f"Seen on {backend.name} {backend.version}, device {backend.device}, "
        f"by gradspec {VERSION} in {case.id}",
    ]
    # `ascii` keeps a backend's words on their comment line.
    return [f"{sign} {ascii(fact)[1:-1]}" for fact in facts]


def _needs_the_current_folder(source: str) -> bool:
    """The backend's process looks for modules there, and a script does not."""
    names = re.findall(r"(?:^\s*(?:import|from) |resolve_name\(')(\w+)", source, re.MULTILINE)
    return any(PathFinder.find_spec(name, [os.curdir]) for name in names)


def _example(example: Example, device: str, around: Surroundings) -> list[str]:
    lines = [f"\n{code}\n" for name, code in spec.helpers().items() if f"{name}(" in example.code]
    code = [(for_subclass(example.code) if around.subclass else example.code).rstrip()]
    if device != "cpu":
        code = [f"with torch.device({device!r}):", *indented(code)]
    return [*lines, *around.within(code)]
