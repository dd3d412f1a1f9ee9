"""What a run is asked to do, and what each batch answers. Both cross to xdist's workers as text."""

from __future__ import annotations

import base64
import pickle
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gradreport.expectations import Expectations
from gradreport.results import Backend
from gradspec.backends.process import BackendProcess
from gradspec.cases.case import Batch
from gradspec.cases.search.drawing import Support
from gradspec.cases.sizes import Size
from gradspec.cases.suite import Selection
from gradspec.model.errors import UsageError

if TYPE_CHECKING:
    from gradspec.runner.checkpoint import Checkpoint
    from gradspec.triage.assess import Assessment


@dataclass(frozen=True)
class Search:
    seed: int
    rounds: range
    # As `time.time` gives it, since workers are other processes. Only round 0 starts after it.
    deadline: float
    support: Support


@dataclass(frozen=True)
class Settings:
    backend: str
    device: str
    imports: tuple[str, ...]
    selection: Selection
    strict: bool
    exit_first: bool
    timeout: float
    expectations: Expectations | None = None
    start_timeout: float | None = None
    verbose: bool = False
    # Set to draw new programs instead of running the fixed suite.
    search: Search | None = None
    # Where batches keep their journals. Set for each pytest session that the command starts.
    journals: Path | None = None
    checkpoint: Checkpoint | None = None
    # The batches that an earlier session of this run has finished, by their prefixes.
    finished: frozenset[str] = frozenset()

    @property
    def is_plain_pytorch(self) -> bool:
        return (self.backend, self.device, self.imports) == ("torch", "cpu", ())

    @property
    def chooses_by_backend(self) -> bool:
        """Whether the size leaves out cases that the backend cannot run, as far as names tell."""
        is_complete = self.backend == "reference" or self.is_plain_pytorch
        return self.selection.size is not Size.FULL and not is_complete

    def require_matches(self) -> None:
        """Which cases a size takes may be known only once the backend has started."""
        size = Size.FULL if self.chooses_by_backend else self.selection.size
        replace(self.selection, size=size).require_matches()

    def start_backend(self) -> BackendProcess:
        timeouts = self.timeout, self.start_timeout
        process = BackendProcess(
            self.backend, self.device, self.imports, *timeouts, self.selection.order
        )
        backend = process.backend
        assert backend.abilities
        try:
            self.selection.require_dtypes(str(backend), backend.abilities.dtypes)
        except UsageError:
            process.close()
            raise
        return process

    def batches(self) -> list[Batch]:
        if not self.search:
            return self.selection.batches()
        from gradspec.cases.search.strategy import (
            round_of,  # Importing Hypothesis would slow every other run.
        )

        ops, dtypes = self.selection.ops, self.selection.dtype
        seed, support = self.search.seed, self.search.support
        return [round_of(seed, number, ops, dtypes, support) for number in self.search.rounds]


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
