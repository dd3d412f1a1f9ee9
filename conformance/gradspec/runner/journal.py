"""Keeps what a batch has judged so far, as its report is lost if the run is interrupted."""

from __future__ import annotations

import contextlib
import hashlib
import pickle
from collections.abc import Callable, Iterator
from pathlib import Path

from gradspec.runner.settings import BatchReport
from gradspec.triage.assess import Assessment


def _path(folder: Path, prefix: str) -> Path:
    return folder / hashlib.sha256(prefix.encode()).hexdigest()


@contextlib.contextmanager
def keeping(folder: Path | None, report: BatchReport) -> Iterator[Callable[[Assessment], None]]:
    """Gives a function that adds an assessment to the report, and to the journal."""
    if folder is None:
        yield report.assessments.append
        return
    with _path(folder, report.prefix).open("wb", buffering=0) as file:

        def add(assessment: Assessment) -> None:
            report.assessments.append(assessment)
            file.write(pickle.dumps(assessment))

        file.write(pickle.dumps(report))
        yield add


def discard(folder: Path, prefix: str) -> None:
    _path(folder, prefix).unlink(missing_ok=True)


def unfinished(folder: Path) -> list[BatchReport]:
    reports: list[BatchReport] = []
    for path in folder.iterdir():
        # The last record may have been cut off.
        with path.open("rb") as file, contextlib.suppress(EOFError, pickle.UnpicklingError):
            reports.append(pickle.load(file))
            while True:
                reports[-1].assessments.append(pickle.load(file))
    return reports
