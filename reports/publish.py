"""Regenerates `published/`, and the matrix and the picture in the README: `tox -e publish`.

The runs are kept in the folder that is given, and a complete one is repeated only if the source
has changed.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from gradreport.comparison import Comparison
from gradreport.folder import write_reports
from gradreport.reading import read_results
from gradreport.summary import LEGEND, by_chapter, matrix
from gradspec.cases.suite import digest
from gradspec.model.program import DTYPES
from gradspec.spec.for_page import spec_for_page
from gradspec.store.folder import key
from porting import porting_table

_ROOT = Path(__file__).parents[1]
_PUBLISHED = _ROOT / "reports" / "published"
_FRAMEWORKS = ("jax", "mlx", "tinygrad", "paddle")
_TRANSFORMS = (
    "compile:eager",
    "compile:aot_eager",
    "compile:inductor",
    "functionalize",
    "export",
    "trace",
    "forward",
)
_RUNS = {
    "torch": f"--dtype {','.join(DTYPES)}",
    **{name: f"-b {name} --size smoke" for name in (*_FRAMEWORKS, *_TRANSFORMS)},
    "lazy": "--device lazy --size smoke",
}
_OPENING = """\
# Published results

`tox -e publish` writes this folder, from one `gradspec run` for each backend on the CPU of an x86-64 Linux machine.
[Findings](../../docs/findings.md) explains the failures, and [the porting table](porting.md) what differs.
[The runs on CUDA](cuda.md) are made apart.
"""


def _gradspec(flags: str, out: Path) -> None:
    command = [sys.executable, "-m", "gradspec", "run", *flags.split(), "--out", str(out)]
    if subprocess.run(command).returncode not in (0, 1):
        sys.exit(f"gradspec run {flags} could not judge its backend")


def _picture(page: Path, path: Path) -> None:
    chromium = shutil.which("chromium") or sys.exit("the picture needs chromium on the PATH")
    as_root = ["--no-sandbox"] * (os.geteuid() == 0)
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    view = ["--headless", "--hide-scrollbars", "--window-size=1280,1000", f"--screenshot={path}"]
    address = f"{page.resolve().as_uri()}#show=broken"
    subprocess.run([chromium, *as_root, *quiet, *view, address], check=True, capture_output=True)


def publish(kept: Path) -> None:
    runs = {}
    for name, flags in _RUNS.items():
        folder = kept / name.replace(":", "-")
        if not (folder / "results.json").exists() or not read_results(folder).complete:
            _gradspec(flags, folder)
        runs[folder] = read_results(folder)
    everything = Comparison.of(runs)
    lines = [_OPENING, *matrix(everything), LEGEND, "", "## Correct, and judged, by chapter", ""]
    (_PUBLISHED / "README.md").write_text("\n".join(lines + by_chapter(everything)), "utf-8")
    (_PUBLISHED / "porting.md").write_text(porting_table(_FRAMEWORKS, kept), "utf-8")

    readme = _ROOT / "README.md"
    table = "\n".join(matrix(everything)).strip()
    text = re.sub(
        r"^\| Backend \| Version .*(\n\|.*)*",
        lambda _: table,
        readme.read_text("utf-8"),
        flags=re.M,
    )
    readme.write_text(text, "utf-8")
    write_reports(kept / "frameworks", Comparison(everything.columns[:5]), spec_for_page())
    _picture(kept / "frameworks" / "index.html", _PUBLISHED / "page.png")


if __name__ == "__main__":
    publish(Path(sys.argv[1], key() + digest()))
