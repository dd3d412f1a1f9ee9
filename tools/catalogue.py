"""Brings the catalogue of what each case needs up to date. Only ids that it lacks are built."""

from __future__ import annotations

import json
import lzma
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor

from gradspec.cases.case import Batch, Candidate, Filter
from gradspec.cases.catalogue import FILE, Needs, Page, needs_by_id, needs_of
from gradspec.cases.suite import Part, Selection
from gradspec.model.program import Program
from gradspec.runner.cores import usable_cores


def batches() -> list[Batch]:
    return [each for part in (Part.OPS, Part.PROGRAMS) for each in Selection(part).batches()]


def built_needs(candidate: Candidate) -> Needs:
    built = candidate.build()
    return needs_of(built.subject) if built and isinstance(built.subject, Program) else Needs()


def _page(place: int) -> Page:
    batch = batches()[place]
    known = needs_by_id(batch.prefix)
    page: Page = defaultdict(list)
    for each in batch.candidates(Filter()):
        needs = known[each.id] if each.id in known else built_needs(each)
        page[" ".join(sorted(needs))].append(each.id.removeprefix(batch.prefix))
    return page


def write() -> None:
    prefixes = [each.prefix for each in batches()]
    with ProcessPoolExecutor(usable_cores()) as pool:
        pages = dict(zip(prefixes, pool.map(_page, range(len(prefixes))), strict=True))
    text = json.dumps(pages, separators=(",", ":"))
    FILE.write_bytes(lzma.compress(text.encode()))
