"""An example of the spec: code that must run without an error."""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum

from gradspec.model.modes import Mode


class Level(Enum):
    MUST = "must"
    SHOULD = "should"
    UNDEFINED = "undefined"


@dataclass(frozen=True)
class Example:
    rule: str
    level: Level
    title: str
    code: str
    mode: Mode = Mode.VJP

    @property
    def id(self) -> str:
        return f"rules/{self.rule}/{'-'.join(re.findall(r'[a-z0-9_]+', self.title.lower()))}"

    @property
    def dtypes(self) -> set[str]:
        """Those that it names and that a device may lack."""
        spelled = self.code.replace(".double()", ".float64").replace(".half()", ".float16")
        named = set(re.findall(r"\.(b?float16|float64|complex64|complex128)\b", spelled))
        return named | {"complex64"} if self.rule.startswith("CPLX") else named
