"""The cases of a batch as one backend gets them."""

from __future__ import annotations

from collections.abc import Container, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial

from gradreport.results import Backend
from gradspec.backends import registration
from gradspec.backends.process import BackendProcess
from gradspec.cases.case import Batch, Candidate, Case, Unbuilt
from gradspec.cases.catalogue import Needs, lacked_by, needs_by_id, operators_among
from gradspec.cases.modes import in_mode
from gradspec.cases.narrowing import narrowed
from gradspec.cases.sizes import Size
from gradspec.cases.suite import Selection
from gradspec.model.example import Example
from gradspec.model.modes import Mode
from gradspec.model.program import Program
from gradspec.runner.settings import Settings
from gradspec.store.batch_file import BatchFile


def batch_file(batch: Batch, settings: Settings, backend: Backend) -> BatchFile:
    is_stored = not settings.search and _has_programs(batch)
    return BatchFile(batch.prefix + "float32" * _needs_float32(backend) if is_stored else None)


def fill_store(selection: Selection) -> None:
    """For the time in which a backend with every dtype is still starting."""
    is_stored = selection.modes == [Mode.VJP]
    for batch in filter(_has_programs, selection.batches() if is_stored else ()):
        with closing(BatchFile(batch.prefix)) as file:
            if file.records:
                adapt = partial(_for_the_store, file)
                list(selection.cases(batch, adapt=adapt, without=file, with_answers=True))


def _for_the_store(file: BatchFile, candidate: Candidate) -> Candidate:
    return candidate._replace(build=lambda: None) if candidate.is_large else file.stored(candidate)


def _has_programs(batch: Batch) -> bool:
    return not batch.prefix.startswith("rules/")


def selected(
    batch: Batch,
    settings: Settings,
    process: BackendProcess,
    stored: BatchFile,
    without: Container[str] = (),
) -> Iterator[Case | Unbuilt]:
    selection, narrows = settings.selection, _needs_float32(process.backend)
    lacked = _lacked(process.backend)
    # Whether a case has a meaning in another mode shows only once it is built.
    needs = needs_by_id(batch.prefix) if lacked and selection.modes == [Mode.VJP] else {}
    can_run = partial(_can_run, process, selection) if settings.chooses_by_backend else None
    # Finite differences judge the reference, which no answer can stand in for.
    with_answers = not registration(settings.backend).is_reference

    def adapt(candidate: Candidate) -> Candidate:
        if candidate.id in needs and (needs[candidate.id] & lacked or not needs[candidate.id]):
            return candidate._replace(build=lambda: None)
        return stored.stored(narrowed(candidate) if narrows else candidate)

    for place, slot in selection.slots(batch, adapt, can_run):
        if needs and selection.size is Size.FULL and slot[0].id not in without:
            yield from _unbuilt(slot[0], batch, place, selection, lacked)
        yield from selection.cases_in(
            slot, batch, place, can_run, without, with_answers=with_answers
        )


def _can_run(process: BackendProcess, selection: Selection, subject: Program | Example) -> bool:
    if selection.implied and isinstance(subject, Program):
        subject = in_mode(subject, selection.implied, "") or subject
    return process.can_run(subject)


def unbuilt_at_full_size(selection: Selection, backend: Backend) -> Iterator[Unbuilt]:
    """A smaller size passes over these, and so its results do not show what is missing."""
    whole, lacked = replace(selection, size=Size.FULL), _lacked(backend)
    for batch in whole.batches() if lacked else ():
        for place, (candidate,) in whole.slots(batch):
            yield from _unbuilt(candidate, batch, place, whole, lacked)


def _unbuilt(
    candidate: Candidate, batch: Batch, place: list[int] | None, selection: Selection, lacked: Needs
) -> Iterator[Unbuilt]:
    needs = needs_by_id(batch.prefix).get(candidate.id, Needs())
    if (lacks := needs & lacked) and selection.takes(ops := operators_among(needs)):
        yield Unbuilt(candidate.id, batch.chapter, ops, sorted(lacks), place)


def _lacked(backend: Backend) -> Needs:
    return lacked_by(backend.abilities) if backend.abilities else Needs()


def _needs_float32(backend: Backend) -> bool:
    return bool(backend.abilities and "float64" not in backend.abilities.dtypes)
