"""`check_function` beside `gradcheck` and `opcheck`: `python benchmarks/functions.py`"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import torch

import gradspec
import pytorch_calls
from buggy_functions import PAIRS, Example
from buggy_functions.rivals import gradcheck_fails, opcheck_fails
from gradreport.summary import table


def complaint(fn: Any, *inputs: Any, **options: Any) -> gradspec.ConformanceError | None:
    try:
        gradspec.check_function(fn, *inputs, **options)
    except gradspec.ConformanceError as error:
        return error
    return None


def complaint_about(example: Example, *, uses_reference: bool) -> gradspec.ConformanceError | None:
    """A surrogate gradient needs its reference."""
    reference = example.reference if uses_reference or example.surrogate else None
    options = {"reference": reference, "mutates": example.mutates, "shapes": example.shapes}
    return complaint(example.function.apply, *example.inputs, **options)


_CHECKERS: dict[str, Callable[[Example], object]] = {
    "`gradcheck`": gradcheck_fails,
    "`opcheck`": opcheck_fails,
    "`check_function`": lambda each: complaint_about(each, uses_reference=True),
    "without references": lambda each: complaint_about(each, uses_reference=False),
}


def _pairs() -> None:
    rows = []
    for name, make in PAIRS.items():
        fails = [(check(make(True)), check(make(False))) for check in _CHECKERS.values()]
        cells = ["false alarm" if twin else "caught" if bug else "" for bug, twin in fails]
        rows.append([name, *cells])
    totals = [str([row[at] for row in rows].count("caught")) for at in range(1, len(_CHECKERS) + 1)]
    print("\n".join(table(["Bug", *_CHECKERS], [*rows, [f"Of {len(rows)}", *totals]], 5)))


def _operators() -> None:
    slowest = 0.0
    for dtype in (torch.float32, torch.bfloat16):
        for call in pytorch_calls.CALLS:
            function, inputs = pytorch_calls.example(call, dtype)
            for reference in (None, function):
                start = time.perf_counter()
                if error := complaint(function, *inputs, reference=reference):
                    print(f"{call} in {dtype}:", str(error).partition("\n")[0])
                slowest = max(slowest, time.perf_counter() - start)
    print(f"{len(pytorch_calls.CALLS)} calls were checked. The slowest took {slowest:.1f} s.")


if __name__ == "__main__":
    torch.set_num_threads(1)
    _pairs()
    _operators()
