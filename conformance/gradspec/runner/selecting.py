"""The cases of a batch as one backend gets them."""

from __future__ import annotations

from collections.abc import Container, Iterator
from contextlib import closing

from gradreport.results import Backend
from gradspec.backends import registration
from gradspec.backends.process import BackendProcess
from gradspec.cases.case import Batch, Case
from gradspec.cases.narrowing import narrowed
from gradspec.cases.suite import Selection
from gradspec.runner.settings import Settings
from gradspec.store.batch_file import BatchFile


def batch_file(batch: Batch, settings: Settings, backend: Backend) -> BatchFile:
    is_stored = not settings.search and _has_programs(batch)
    return BatchFile(batch.prefix + "float32" * _needs_float32(backend) if is_stored else None)


def fill_store(selection: Selection) -> None:
    """For the time in which a backend with every dtype is still starting."""
    for batch in filter(_has_programs, selection.batches()):
        with closing(BatchFile(batch.prefix)) as file:
            if file.records:
                list(selection.cases(batch, adapt=file.stored, without=file, with_answers=True))


def _has_programs(batch: Batch) -> bool:
    return not batch.prefix.startswith("rules/")


def selected(
    batch: Batch,
    settings: Settings,
    process: BackendProcess,
    stored: BatchFile,
    without: Container[str] = (),
) -> Iterator[Case]:
    narrows = _needs_float32(process.backend)
    return settings.selection.cases(
        batch,
        adapt=lambda candidate: stored.stored(narrowed(candidate) if narrows else candidate),
        can_run=process.can_run if settings.chooses_by_backend else None,
        without=without,
        # Finite differences judge the reference, which no answer can stand in for.
        with_answers=not registration(settings.backend).is_reference,
    )


def _needs_float32(backend: Backend) -> bool:
    return bool(backend.abilities and "float64" not in backend.abilities.dtypes)
