"""Writes the selected cases as vectors: a file for each batch, and an index."""

from __future__ import annotations

import multiprocessing
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from gradreport.files import FileError, read_text, write_text
from gradspec.backends.adapters.sources import NoEquivalent
from gradspec.backends.protocol import messages
from gradspec.backends.protocol.declaring import everything
from gradspec.backends.protocol.requests import NO_GRAD, Asking
from gradspec.cases.case import Case
from gradspec.cases.narrowing import NARROWER, narrowed
from gradspec.cases.suite import Selection, digest
from gradspec.model.derivatives import first_order
from gradspec.model.errors import UsageError
from gradspec.model.facts import Phase
from gradspec.model.program import Program
from gradspec.oracle.answers import Oracle
from gradspec.vectors.answers import answer_to
from gradspec.vectors.format import VERSION, CannotCarry, Index, Needs, Vector

_INDEX, _UNFINISHED = "index.json", "index.json.unfinished"


def export(selection: Selection, out: Path, *, narrows: bool, workers: int) -> Index:
    earlier = _earlier_files(out)
    names = {each.prefix: _file_of(each.prefix) for each in selection.batches()}
    for name in sorted(set(names.values()) - earlier):
        if (out / name).exists():
            raise FileError(out / name, "no index.json of gradspec lists it, so it is not replaced")
    chosen = selection.as_json() | ({"float32": True} if narrows else {})
    index = Index(VERSION, messages.VERSION, digest(), chosen, {}, {})
    # If the export is cut short, the next one still knows its files, and a reader finds no index.
    _write(out / _UNFINISHED, sorted({*earlier, *names.values()}))
    (out / _INDEX).unlink(missing_ok=True)
    left_out, write = Counter[str](), partial(_write_batch, selection, out, narrows)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        counts = pool.map(write, names) if min(workers, len(names)) > 1 else map(write, names)
        for name, (written, reasons) in zip(names.values(), counts, strict=True):
            index.files |= {name: written} if written else {}
            left_out += reasons
    for name in earlier.difference(index.files):
        (out / name).unlink(missing_ok=True)
    index.left_out = dict(sorted(left_out.items()))
    _write(out / _INDEX, index)
    (out / _UNFINISHED).unlink()
    if not index.files:
        raise UsageError(f"no selected case can be a vector: {'; '.join(index.left_out)}")
    return index


def _file_of(prefix: str) -> str:
    return f"{prefix.rstrip('/')}.jsonl"


def _write(path: Path, content: object) -> None:
    write_text(path, msgspec.json.format(msgspec.json.encode(content)).decode() + "\n")


def _earlier_files(out: Path) -> set[str]:
    """Only names that an export could have written count, whatever the index says."""
    listed = set[str]()
    for name, kind in ((_INDEX, Index), (_UNFINISHED, list[str])):
        if (path := out / name).exists():
            try:
                found: Any = msgspec.json.decode(read_text(path), type=kind)
            except msgspec.DecodeError:
                raise FileError(path, "gradspec did not write it, so it is not replaced") from None
            listed.update(found.files if isinstance(found, Index) else found)
    return listed & {_file_of(each.prefix) for each in Selection().batches()}


def _write_batch(
    selection: Selection, out: Path, narrows: bool, prefix: str
) -> tuple[int, Counter[str]]:
    (batch,) = (each for each in selection.batches() if each.prefix == prefix)
    lines, left_out = [], Counter[str]()
    for case in selection.cases(batch, adapt=narrowed if narrows else None):
        try:
            lines.append(line_of(case, selection.order, narrows=narrows))
        except (CannotCarry, NoEquivalent) as reason:
            left_out[str(reason)] += 1
    if lines:
        write_text(out / _file_of(prefix), "".join(lines))
    return len(lines), left_out


def line_of(case: Case, order: int, *, narrows: bool) -> str:
    if not isinstance(program := case.subject, Program):
        raise CannotCarry("the spec's examples need PyTorch's API")
    declared = everything()
    if narrows:
        dtypes = [each for each in declared.dtypes if each not in NARROWER]
        declared = msgspec.structs.replace(declared, dtypes=dtypes)
    derivatives = first_order(program.derivatives) if order == 1 else program.derivatives
    asking = Asking(replace(program, derivatives=derivatives), declared)
    exchange = asking.exchange(0)
    answer = answer_to(exchange, Oracle(program))
    vector = Vector(case.id, _needs(asking), msgspec.Raw(exchange.request), answer)
    return msgspec.json.encode(vector).decode() + "\n"


def _needs(asking: Asking) -> Needs:
    program, followed = asking.program, asking.followed
    operators = {op: sorted(names) for op, names in sorted(asking.parameters.items())}
    operators |= {NO_GRAD: []} if any(step.no_grad for step in program.steps) else {}
    made = {each.dtype.name for each in followed.tensors.values() if each.is_complex()}
    is_twice = program.way.mode.order > 1 or Phase.SECOND_BACKWARD in asking.phases
    return Needs(
        dtypes=sorted(program.dtypes | made),
        operators=operators,
        order=2 if is_twice else 1,
        mode=program.way.mode.value,
        mutable_views=sorted(followed.views) if followed.has_writes else [],
    )
