"""Rewrites `published/`, and the table and the picture in the README: `tox -e publish -- NAME ...`

It first repeats the runs that are named, or with `all` each of them. `porting` rewrites the porting
table. All else is made from the committed results.
"""

from __future__ import annotations

import lzma
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gradreport.comparison import Column, Comparison
from gradreport.folder import write_reports
from gradreport.reading import read_results
from gradreport.results import Results, Verdict
from gradreport.summary import LEGEND, by_chapter, inert, matrix, table
from gradspec.spec.for_page import spec_for_page
from porting import porting_table
from published_runs import FRAMEWORKS, RUNS

ROOT = Path(__file__).parents[1]
_PUBLISHED = ROOT / "reports" / "published"
_SMALLEST = 9 | lzma.PRESET_EXTREME
_OPENING = """\
# Published results

`results/` has a `results.json` for each run below, compressed by xz. This builds the page that sets them side by side. It needs no framework, and takes about 20 seconds and 2 GB for their 1.9 million cases:

```sh
pip install . && gradspec report reports/published/results/*.xz   # then open gradspec-report/index.html
```

The runs are on the CPU of an x86-64 Linux machine, and [those on CUDA](cuda.md) are made apart. `--shard 1/N` marks a sample: every Nth case of each operator.
[Findings](../../docs/findings.md) explains the failures, and [the porting table](porting.md) what differs. `tox -e publish -- NAME` repeats the run of
that file, and rewrites this page.
In most files, a few cases that a later fix of gradspec concerns come from a second run of those alone. Inductor's fifth was run as three fifteenths.
"""


def file_of(name: str) -> Path:
    """The number puts the page's columns in order."""
    return _PUBLISHED / "results" / f"{list(RUNS).index(name) + 1:02}-{name}.json.xz"


def _as_a_sample(results: Results) -> Results:
    """A shard becomes a run of its own, whose other shards nobody waits for."""
    if not (shard := results.shard):
        return results
    return replace(
        results,
        shard=None,
        selection=results.selection | {"shard": f"{shard.numbers[0]}/{shard.of}"},
        cases=[replace(each, position=None, symptom=None) for each in results.cases],
        failures=[replace(each, signatures=[]) for each in results.failures],
    )


def keep(name: str, out: Path) -> None:
    """Takes the results in that folder as the published ones."""
    results = read_results(out)
    if results.exit_status == 2 or not results.complete:
        sys.exit(f"the run {name} could not judge all of its cases")
    with tempfile.TemporaryDirectory() as folder:
        _as_a_sample(results).write(plain := Path(folder, "results.json"))
        file_of(name).write_bytes(lzma.compress(plain.read_bytes(), preset=_SMALLEST))


def _run(name: str) -> None:
    with tempfile.TemporaryDirectory() as out:
        subprocess.run([sys.executable, "-m", "gradspec", "run", *RUNS[name].split(), "--out", out])
        keep(name, Path(out))


def published() -> Comparison:
    return Comparison.of({file_of(name): read_results(file_of(name)) for name in RUNS})


def _row(column: Column) -> list[str]:
    counts = column.score.counts
    failing = sum(counts[each] for each in (Verdict.FAIL, Verdict.CRASH, Verdict.KNOWN))
    figures = (column.operators, column.score.judged, failing)
    version = inert(column.results.backend.version)
    return [
        inert(column.label),
        version,
        *(f"{each:,}" for each in figures),
        column.score.correctness,
    ]


def pages(comparison: Comparison) -> dict[Path, str]:
    """The text of each file that is made from the results."""
    heads = ["Backend", "Version", "Operators", "Cases judged", "Wrong", "Correct"]
    short = "\n".join(table(heads, map(_row, comparison.columns), text_columns=2)).strip()
    readme = (ROOT / "README.md").read_text("utf-8")
    lines = [_OPENING, *matrix(comparison), LEGEND, "", "## Correct, and judged, by chapter", ""]
    return {
        ROOT / "README.md": re.sub(
            r"^\| Backend \| Version .*(\n\|.*)*", lambda _: short, readme, flags=re.M
        ),
        _PUBLISHED / "README.md": "\n".join(lines + by_chapter(comparison)),
    }


def _take_picture(comparison: Comparison) -> None:
    chromium = shutil.which("chromium") or sys.exit("the picture needs chromium on the PATH")
    as_root = ["--no-sandbox"] * (os.geteuid() == 0)
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    view = ["--headless", "--hide-scrollbars", "--window-size=1280,760"]
    with tempfile.TemporaryDirectory() as out:
        write_reports(Path(out), comparison, spec_for_page())
        shot = (
            f"--screenshot={_PUBLISHED / 'page.png'}",
            f"{Path(out, 'index.html').as_uri()}#about=ops/std",
        )
        subprocess.run([chromium, *as_root, *quiet, *view, *shot], check=True, capture_output=True)


def publish(names: Sequence[str]) -> None:
    if set(names) - {*RUNS, "porting", "all"}:
        sys.exit(f"choose from all, porting, {', '.join(RUNS)}")
    for name in (each for each in RUNS if {each, "all"} & {*names}):
        _run(name)
    if {"porting", "all"} & {*names}:
        (_PUBLISHED / "porting.md").write_text(porting_table(FRAMEWORKS), "utf-8")
    comparison = published()
    for path, text in pages(comparison).items():
        path.write_text(text, "utf-8")
    _take_picture(comparison)


if __name__ == "__main__":
    publish(sys.argv[1:])
