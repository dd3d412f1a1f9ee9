"""What a run is asked to do, and what each batch answers. Both cross to xdist's workers as text."""

from __future__ import annotations

import base64
import pickle
from dataclasses import dataclass, field
from typing import Any

from gradreport.results import Backend

from ..cases.suite import Selection
from ..judging.assess import Assessment

OPTION = "--gradspec-settings"
REPORT_PROPERTY = "gradspec"


@dataclass(frozen=True)
class Settings:
    backend: str
    device: str
    imports: tuple[str, ...]
    selection: Selection
    strict: bool
    exit_first: bool
    timeout: float


@dataclass
class BatchReport:
    prefix: str
    backend: Backend | None = None
    assessments: list[Assessment] = field(default_factory=list)
    # Whether every selected case of the batch was assessed.
    finished: bool = False
    cannot_start: str | None = None


def pack(message: Settings | BatchReport) -> str:
    return base64.b64encode(pickle.dumps(message)).decode()


def unpack(text: str) -> Any:
    return pickle.loads(base64.b64decode(text))
