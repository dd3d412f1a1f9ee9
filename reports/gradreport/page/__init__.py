"""`index.html`: one file that works offline. It holds counts and failures, never every case."""

from __future__ import annotations

import base64
import hashlib
import json
from importlib.resources import files
from string import Template

from ..comparison import Comparison
from .data import data_of
from .spec import Spec

# Each uses only those before it.
_SCRIPTS = (
    "elements",
    "words",
    "data",
    "state",
    "search",
    "tally",
    "grid",
    "failures",
    "gaps",
    "changes",
    "backends",
    "answer",
    "subject",
    "views",
    "controls",
    "main",
)


def page(comparison: Comparison, spec: Spec) -> str:
    script = '"use strict";\n' + "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    data = json.dumps(data_of(comparison, spec), separators=(",", ":"), default=vars)
    return Template(_asset("index.html")).substitute(
        style=_asset("style.css"),
        script=script,
        # The page lets this one script run, and nothing else.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=data.replace("<", "\\u003c"),
    )


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")
